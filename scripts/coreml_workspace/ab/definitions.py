"""Which tests an edit to a test file adds, and which existing code it changes.

Both sides run the edited tests, so an A/B cannot see a test that was weakened. This can.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

# A top-level class without a decorator, where the text can be cut without parsing it.
CLASS_START = re.compile(r"(?<=\n\n)(?=class \w)")
# New code with these names acts on the tests round it although nothing calls it.
IMPLICIT = re.compile(
    r"pytestmark|(pytest_|collect_ignore|run_compare|(?i:setup|teardown))\w*|__\w+__|<code>"
)


@dataclass
class Edit:
    """Names are `Class::function`, `Class`, `function`, or "" for the module's own code."""

    # Tests that are new or differ, and classes whose shared code differs.
    to_run: set[str] = field(default_factory=set)
    # What existed before, and is now different or gone.
    changed: set[str] = field(default_factory=set)


def compare(before: str, after: str) -> Edit:
    """Raises SyntaxError if the new text is not Python."""
    try:
        old, new = (_index(text) for text in _without_common_classes(before, after))
    except SyntaxError:  # the cut may have fallen inside a string
        old, new = _index(before), _index(after)
    edit = Edit()
    for name in old.keys() | new.keys():
        was, now = old.get(name, []), new.get(name, [])
        owner, _, member = name.rpartition("::")
        if was == now:
            continue
        if member.startswith("import "):
            # An import that goes breaks its users loudly; one that rebinds a name does not.
            if was and now and not set(now) <= set(was):
                edit.changed.add(owner)
        elif was:
            edit.changed.add(owner if member in ("", "<code>") else name)
            edit.to_run.update(_tests_affected(name, now) if now else ())
        elif _is_test(name, now):
            edit.to_run.add(name)
        elif _acts_unasked(member, now) and (not owner or f"{owner}::" in old):
            edit.changed.add(owner)
            edit.to_run.update(_tests_affected(name, now))
    return edit


def _without_common_classes(before: str, after: str) -> list[str]:
    """Parsing all of test_torch_ops.py would cost more than running a test."""
    versions = [CLASS_START.split(text) for text in (before, after)]
    names = [Counter(_heading(part) for part in parts) for parts in versions]
    common = {
        part
        for part in set(versions[0][1:]) & set(versions[1][1:])
        # A second class of the same name hides the first.
        if names[1][_heading(part)] == 1 and after.count(f"class {_heading(part)}(") <= 1
    }
    return [
        "".join(f"class {_heading(part)}: ...\n" if part in common else part for part in parts)
        for parts in versions
    ]


def _heading(part: str) -> str:
    match = re.match(r"class (\w+)", part)
    return match[1] if match else ""


def _index(text: str) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for name, code in _definitions(ast.parse(text).body, ""):
        index.setdefault(name, []).append(code)
    # A name that is both imported and defined has been rebound.
    for name in [name for name in index if f"import {name}" in index]:
        index[f"import {name}"] += index[name]
    for name in [name for name in index if name.endswith("::") and name[:-2] in index]:
        index[name] += index[name[:-2]]
    return index


def _definitions(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, str]]:
    for node in body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield prefix + node.name, ast.dump(node)
            case ast.ClassDef():
                heading = [*node.decorator_list, *node.bases, *node.keywords]
                yield f"{prefix}{node.name}::", str([ast.dump(part) for part in heading])
                yield from _definitions(node.body, f"{prefix}{node.name}::")
            case ast.Import() | ast.ImportFrom():
                source = getattr(node, "module", None)
                for alias in node.names:
                    yield f"{prefix}import {alias.asname or alias.name}", f"{source} {alias.name}"
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield prefix + name, ast.dump(node)
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case _:
                yield f"{prefix}<code>", ast.dump(node)


def _is_test(name: str, code: list[str]) -> bool:
    return name.rpartition("::")[2].startswith("test") and code[-1].startswith("FunctionDef")


def _acts_unasked(member: str, code: list[str]) -> bool:
    return bool(IMPLICIT.fullmatch(member)) or any("arg='autouse'" in text for text in code)


def _tests_affected(name: str, code: list[str]) -> list[str]:
    owner = name.rpartition("::")[0]
    if _is_test(name, code):
        return [name]
    return [owner] if owner.startswith("Test") else []
