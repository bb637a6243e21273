"""Record which statements of the tree run, by compiling a note in front of each.

A tracer such as coverage.py's triples the time of a conversion, which is mostly tiny calls, and a
debugger would displace it. The tests check these notes against coverage.py's.
"""

import ast
import contextlib
import hashlib
import marshal
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from coreml_workspace.ab.code.changes import is_test_name
from coreml_workspace.ab.code.footprints import IMPORTED, Footprint
from coreml_workspace.ab.code.outline import FunctionNode, blocks, is_docstring
from coreml_workspace.ab.worker.messages import Setup

NOTES = "__executed__"
_DIGITS = bytes.maketrans(b"\0\1", b"01")


class Recorder:
    """An import hook for the tree's modules."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.prefix = f"{setup.tree}{os.sep}"
        # For each file, a flag for each line. Nothing is cheaper to set than an item of a list.
        self.notes: dict[str, list[bool]] = {}
        # Whether a file was not what the tree's id says: edited meanwhile, or behind a link.
        self.loaded_unknown_source = False

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            in_tree = spec.origin.removeprefix(self.prefix)
            if in_tree != spec.origin and in_tree not in self.setup.native_files:
                spec.loader = _Loader(name, spec.origin, in_tree, self)
        return spec

    def take(self) -> Footprint:
        """Return what has run since the last call."""
        taken = {}
        for path, notes in self.notes.items():
            if any(notes):
                taken[path] = int(bytes(notes)[::-1].translate(_DIGITS), 2)
                notes[:] = [False] * len(notes)
        return taken

    def imported(self) -> Footprint:
        return dict.fromkeys(self.notes, IMPORTED)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, in_tree: str, recorder: Recorder) -> None:
        super().__init__(name, file)
        self.in_tree, self.recorder = in_tree, recorder

    def exec_module(self, module: ModuleType) -> None:
        vars(module)[NOTES] = self.recorder.notes.setdefault(self.in_tree, [])
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        """Cache by content, since an edit can leave a file's size and date as they were."""
        setup, source = self.recorder.setup, self.get_data(self.path)
        notes = self.recorder.notes.setdefault(self.in_tree, [])
        notes += [False] * (len(source.splitlines()) + 1 - len(notes))
        blob = hashlib.sha1(b"blob %d\0%b" % (len(source), source)).hexdigest()
        self.recorder.loaded_unknown_source |= blob != setup.blobs.get(self.in_tree)
        tests_only = self.in_tree in setup.test_files
        cached = setup.bytecode / f"{blob}-{tests_only:d}"
        with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
            data = cached.read_bytes()
            if data[:20] == hashlib.sha1(data[20:]).digest():
                cached.touch()
                return _located(marshal.loads(data[20:]), self.path)
        code = compile_with_notes(source, self.path, tests_only=tests_only)
        with contextlib.suppress(OSError):
            data = marshal.dumps(code)
            cached.write_bytes(hashlib.sha1(data).digest() + data)
        return code


def compile_with_notes(source: bytes, file: str | Path, *, tests_only: bool = False) -> CodeType:
    """With `tests_only`, the models that tests define stay as they are, for torch to capture."""
    module = ast.parse(source, file)
    _add_notes(module, in_function=False, tests_only=tests_only)
    return compile(module, file, "exec", dont_inherit=True)


def _add_notes(parent: ast.AST, *, in_function: bool, tests_only: bool) -> None:
    for _, body in blocks(parent):
        for node in body:
            if not isinstance(node, FunctionNode | ast.ClassDef):
                _add_notes(node, in_function=in_function, tests_only=tests_only)
            elif not (tests_only and in_function):
                enters = isinstance(node, FunctionNode)
                if not (enters and tests_only) or is_test_name(node.name):
                    _add_notes(node, in_function=in_function or enters, tests_only=tests_only)
        if in_function and isinstance(body[0], ast.stmt):
            noted = [each for node in body for each in _with_note(node)]
            only_docstring = len(noted) == 1 and isinstance(parent, FunctionNode)
            body[:] = [*noted, _note(parent)] if only_docstring else noted


def _with_note(node: ast.AST) -> list[ast.stmt]:
    assert isinstance(node, ast.stmt)
    return [node] if is_docstring(node) else [_note(node), node]


def _note(node: ast.AST) -> ast.stmt:
    """Build the statement `__executed__[LINE] = True`, placed on that line."""
    assert isinstance(node, ast.stmt)
    line = node.lineno
    place = {"lineno": line, "end_lineno": line, "col_offset": 0, "end_col_offset": 0}
    notes, key = ast.Name(NOTES, ast.Load(), **place), ast.Constant(line, None, **place)
    target = ast.Subscript(notes, key, ast.Store(), **place)
    return ast.Assign([target], ast.Constant(True, None, **place), None, **place)


def _located(code: CodeType, file: str) -> CodeType:
    inner = (_located(c, file) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))
