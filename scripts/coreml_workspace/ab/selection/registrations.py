"""The names of torch ops that a file translates, read from its `register_torch_op` decorators."""

import ast

from coreml_workspace.ab.code.outline import Outline


def op_names(outline: Outline) -> dict[str, frozenset[str]]:
    """Map each translation function to its own name and its aliases."""
    found = {}
    for name, function in outline.functions.items():
        for decorator in function.node.decorator_list:
            if "register_torch_op" in ast.unparse(decorator):
                texts = (n.value for n in ast.walk(decorator) if isinstance(n, ast.Constant))
                aliases = (text for text in texts if isinstance(text, str))
                found[name] = frozenset([function.node.name, *aliases])
    return found
