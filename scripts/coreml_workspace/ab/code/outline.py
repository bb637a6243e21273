"""A Python file as its functions, and the steps that run when it is imported.

A function is one that lies in the module or in a class. What is nested in it is part of it.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from coreml_workspace.ab.code.footprints import Lines, span

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
Clause = ast.stmt | ast.ExceptHandler | ast.match_case
# These decorators do nothing beyond the function that they are on.
_INERT_DECORATOR = re.compile(r"staticmethod$|classmethod$|pytest\.mark\.")


class Kind(Enum):
    FUNCTION = auto()
    CLASS = auto()
    IMPORT = auto()
    ASSIGNMENT = auto()
    DOCSTRING = auto()
    BLOCK = auto()  # the head of an `if`, a `try` and the like
    OTHER = auto()


@dataclass(frozen=True)
class Statement:
    """A statement in a function, without those that it holds."""

    line: int
    # The blocks that it lies in, such as "body.orelse".
    place: str
    code: str


@dataclass
class Step:
    """A statement that runs at import, without those that it holds."""

    node: Clause
    # The class that it lies in, such as "Outer.Inner".
    scope: str
    # The heads of the other blocks that it lies in.
    conditions: str
    source: bytes

    @cached_property
    def code(self) -> str:
        return _head(self.node)

    @property
    def line(self) -> int:
        return _line(self.node)

    @property
    def kind(self) -> Kind:
        match self.node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return Kind.FUNCTION
            case ast.ClassDef():
                return Kind.CLASS
            case ast.Import() | ast.ImportFrom():
                return Kind.IMPORT
            case ast.Assign(targets=[ast.Name()]) | ast.AnnAssign(target=ast.Name()):
                return Kind.ASSIGNMENT
        if is_docstring(self.node):
            return Kind.DOCSTRING
        return Kind.BLOCK if any(blocks(self.node)) else Kind.OTHER

    @cached_property
    def binds(self) -> frozenset[str]:
        """The names that it defines, or whose objects it may change."""
        match self.node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return frozenset([self.node.name])
            case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
                return frozenset([alias.asname or alias.name.partition(".")[0]])
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=changed))):
                return _roots([changed])
        stored = [
            node
            for node in head_nodes(self.node)
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        ]
        return _roots(stored)

    @cached_property
    def mentions(self) -> frozenset[str]:
        return _mentions(head_nodes(self.node))

    @property
    def is_inert(self) -> bool:
        """Whether it does nothing but bind its name."""
        if isinstance(self.node, FunctionNode | ast.ClassDef):
            return all(_INERT_DECORATOR.match(ast.unparse(d)) for d in self.node.decorator_list)
        calls = any(isinstance(node, ast.Call) for node in head_nodes(self.node))
        return self.kind != Kind.OTHER and not calls

    @property
    def is_fixture(self) -> bool:
        decorators = getattr(self.node, "decorator_list", [])
        return [ast.unparse(d).partition("(")[0] for d in decorators] == ["pytest.fixture"]


@dataclass
class Function:
    node: FunctionNode
    definition: Step
    source: bytes

    @property
    def first_line(self) -> int:
        return _first_line(self.node)

    @property
    def last_line(self) -> int:
        return self.node.end_lineno or self.node.lineno

    @property
    def span(self) -> Lines:
        return span(self.first_line, self.last_line)

    @cached_property
    def statements(self) -> list[Statement]:
        return list(_statements(self.node, "")) or [Statement(self.node.lineno, "", "")]

    @cached_property
    def mentions(self) -> frozenset[str]:
        return _mentions(ast.walk(self.node))

    @property
    def is_generator(self) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(self.node))


@dataclass
class Outline:
    # By names such as "Class.method". A second definition of a name is "name#2".
    functions: dict[str, Function] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def uses(self, name: str) -> bool:
        """Tell whether any of its code mentions this name."""
        word, spellings = name.encode(), {name, f".{name}"}
        return any(
            name in step.binds or spellings & step.mentions
            for step in self.steps
            if word in step.source
        ) or any(spellings & f.mentions for f in self.functions.values() if word in f.source)


def parse(source: bytes) -> Outline:
    """Raises SyntaxError if it is not Python."""
    outline = Outline()
    with warnings.catch_warnings(action="ignore"):  # upstream has invalid escapes in its strings
        module = ast.parse(source)
    _add(outline, module, source.splitlines(keepends=True), "", "")
    return outline


def _add(outline: Outline, parent: ast.AST, text: list[bytes], scope: str, inside: str) -> None:
    for label, body in blocks(parent):
        conditions = inside
        if not isinstance(parent, ast.Module | ast.ClassDef):
            conditions += f"{_head(parent)} {label} "
        for node in _one_name_each(body):
            first, inner = _first_line(node), next(blocks(node), None)
            last = _line(inner[1][0]) if inner else getattr(node, "end_lineno", first)
            step = Step(node, scope, conditions, b"".join(text[first - 1 : last]))
            outline.steps.append(step)
            if isinstance(node, FunctionNode):
                name = unique = qualified(scope, node.name)
                number = 1
                while unique in outline.functions:
                    number += 1
                    unique = f"{name}#{number}"
                whole = b"".join(text[first - 1 : node.end_lineno])
                outline.functions[unique] = Function(node, step, whole)
            elif isinstance(node, ast.ClassDef):
                _add(outline, node, text, qualified(scope, node.name), conditions)
            else:
                _add(outline, node, text, scope, conditions)


def _one_name_each(body: list[Clause]) -> Iterator[Clause]:
    """Split imports up, so that one more name in a list is an addition and not an edit."""
    for node in body:
        if isinstance(node, ast.Import):
            yield from (ast.copy_location(ast.Import([alias]), node) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node)
        elif not isinstance(node, ast.Pass):
            yield node


def qualified(scope: str, name: str) -> str:
    return f"{scope}.{name}" if scope else name


def blocks(node: ast.AST) -> Iterator[tuple[str, list[Clause]]]:
    """Yield the lists of statements that a node holds, each with the name of its field."""
    for label in ("body", "handlers", "orelse", "finalbody", "cases"):
        if body := getattr(node, label, None):
            yield label, body


def is_docstring(node: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant(value=str())):
            return True
    return False


def _statements(parent: ast.AST, place: str) -> Iterator[Statement]:
    for label, body in blocks(parent):
        for node in body:
            if not is_docstring(node):
                yield Statement(_line(node), f"{place}.{label}", _head(node))
                yield from _statements(node, f"{place}.{label}")


def _line(node: Clause) -> int:
    """Return the line that is recorded. For an `except` or a `case`, that is its body's first."""
    return node.lineno if isinstance(node, ast.stmt) else node.body[0].lineno


def _first_line(node: Clause) -> int:
    start = node.pattern if isinstance(node, ast.match_case) else node
    return min(part.lineno for part in (start, *getattr(node, "decorator_list", ())))


def _head_fields(node: ast.AST) -> list[object]:
    held = dict(blocks(node))
    parts: list[object] = []
    for label, value in ast.iter_fields(node):
        if label not in held:
            parts += value if isinstance(value, list) else [value]
    return parts


def _head(node: ast.AST) -> str:
    parts = (ast.dump(p) if isinstance(p, ast.AST) else repr(p) for p in _head_fields(node))
    return f"{type(node).__name__}({', '.join(parts)})"


def head_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for part in _head_fields(node):
        if isinstance(part, ast.AST):
            yield from ast.walk(part)


def _mentions(nodes: Iterator[ast.AST]) -> frozenset[str]:
    """Collect each variable as "name", and each attribute as ".name"."""
    return frozenset(
        node.id if isinstance(node, ast.Name) else f".{node.attr}"
        for node in nodes
        if isinstance(node, ast.Name | ast.Attribute)
    )


def _roots(targets: list[ast.AST]) -> frozenset[str]:
    """Find the variable that each target starts from: `table` for `table["key"].field`."""
    found = set()
    for target in targets:
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            found.add(target.id)
    return frozenset(found)
