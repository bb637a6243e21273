"""One-line faults, drawn by seed from a Python file. Pure."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass

from coreml_workspace.ab.code import outline

_OPERATORS = {
    ast.Add: "-", ast.Sub: "+", ast.Mult: "+", ast.FloorDiv: "*",
    ast.Eq: "!=", ast.NotEq: "==", ast.Lt: ">=", ast.GtE: "<", ast.Gt: "<=", ast.LtE: ">",
    ast.Is: "is not", ast.IsNot: "is", ast.In: "not in", ast.NotIn: "in",
}  # fmt: skip
_OTHER_OPS = {"add": "sub", "sub": "add", "mul": "add", "real_div": "mul", "maximum": "minimum"}
_OTHER_OPS |= {"minimum": "maximum", "less": "greater", "greater": "less", "equal": "not_equal"}


@dataclass(frozen=True)
class Fault:
    path: str
    line: int
    # The function or class that it lies in, or the name that its statement defines.
    owner: str
    at_import: bool
    before: str
    after: str
    # The first line of its statement.
    statement: int

    def applied_to(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line - 1] = self.after
        return "\n".join(lines)


def draw(sources: dict[str, str], number: int, seed: int, *, at_import: bool) -> list[Fault]:
    """Each in another function or table, any of which is as likely as the next."""
    by_owner: dict[tuple[str, str], list[Fault]] = {}
    for path, source in sources.items():
        for fault in _all_faults(path, source):
            if fault.at_import == at_import:
                by_owner.setdefault((path, fault.owner), []).append(fault)
    generator = random.Random(f"{seed} {sorted(sources)} {at_import}")
    owners = generator.sample(sorted(by_owner), min(number, len(by_owner)))
    return [generator.choice(by_owner[owner]) for owner in owners]


def guards(sources: dict[str, str], seed: int) -> Iterator[Fault]:
    """Drop or weaken guards: each an `if` that only gives up. No two are in one class."""
    by_owner: dict[tuple[str, str], list[Fault]] = {}
    for path, source in sources.items():
        lines = source.split("\n")
        for name, function in outline.parse(source.encode()).functions.items():
            for guard in (n for n in ast.walk(function.node) if isinstance(n, ast.If)):
                for line, after in _weakened(guard, lines):
                    fault = Fault(path, line, name, False, lines[line - 1], after, guard.lineno)
                    by_owner.setdefault((path, name.partition(".")[0]), []).append(fault)
    generator = random.Random(f"{seed} guards")
    for owner in generator.sample(sorted(by_owner), len(by_owner)):
        yield generator.choice(by_owner[owner])


def _weakened(guard: ast.If, lines: list[str]) -> Iterator[tuple[int, str]]:
    """Make its whole test false, or one alternative of it."""
    if ast.unparse(guard.body[-1]) not in ("return", "return False", "return None", "continue"):
        return
    if guard.body[1:] or guard.orelse:
        return
    test = guard.test
    for node in test.values if isinstance(test, ast.BoolOp) and type(test.op) is ast.Or else [test]:
        text = lines[node.lineno - 1]
        if node.lineno == node.end_lineno:
            yield node.lineno, text[: node.col_offset] + "False" + text[node.end_col_offset :]
        elif not isinstance(node, ast.BoolOp) or isinstance(node.op, ast.And):
            yield node.lineno, text[: node.col_offset] + "False and " + text[node.col_offset :]


def _all_faults(path: str, source: str) -> Iterator[Fault]:
    parsed, lines = outline.parse(source.encode()), source.split("\n")

    def faults(statement: ast.AST, owner: str, at_import: bool) -> Iterator[Fault]:
        # A fault in an error's text changes no result.
        if isinstance(statement, ast.Raise | ast.Assert) or outline.is_docstring(statement):
            return
        for node in outline.head_nodes(statement):
            if isinstance(node, ast.expr) and node.lineno == node.end_lineno:
                text = lines[node.lineno - 1]
                if text.isascii() and not re.search(r"logger\.|warn|f[\"']|\.format\(", text):
                    for new in _replacements(node, at_import):
                        after = text[: node.col_offset] + new + text[node.end_col_offset :]
                        first = getattr(statement, "lineno", node.lineno)
                        yield Fault(path, node.lineno, owner, at_import, text, after, first)

    for name, function in parsed.functions.items():
        for node in ast.walk(function.node):
            if isinstance(node, ast.stmt) and node is not function.node:
                yield from faults(node, name, False)
    for step in parsed.steps:
        if step.binds:
            yield from faults(step.node, outline.qualified(step.scope, min(step.binds)), True)


def _replacements(node: ast.expr, at_import: bool) -> Iterator[str]:
    match node:
        case ast.Constant(value=bool(value)):
            yield str(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield str(value + 1)
        case ast.Constant(value=str(value)) if at_import:
            yield repr(f"{value}_x")
        case (
            ast.BinOp(left=left, op=op, right=right)
            | ast.Compare(left=left, ops=[op], comparators=[right])
        ) if type(op) in _OPERATORS:
            yield f"(({ast.unparse(left)}) {_OPERATORS[type(op)]} ({ast.unparse(right)}))"
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield f"({ast.unparse(operand)})"
        case ast.Attribute(value=ast.Name(id="mb"), attr=name) if name in _OTHER_OPS:
            yield f"mb.{_OTHER_OPS[name]}"
