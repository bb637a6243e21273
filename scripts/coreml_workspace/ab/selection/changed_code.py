"""The pieces of source that a change alters, and which lines stand for each on both trees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.code.changes import FileChange, StepChange
from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.code.outline import Kind, qualified
from coreml_workspace.ab.code.users import Definition, Tracer, definitions_of
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.sources import Sources
from coreml_workspace.ab.selection import registrations
from coreml_workspace.series.trees import is_test_path
from coreml_workspace.upstream.native_sources import is_native_source

# Where torch's ops are translated.
TRANSLATIONS = "coremltools/converters/mil/frontend/torch/"
_DOCUMENTS = (".md", ".rst")


@dataclass(frozen=True)
class Piece:
    """A function, what an import-time statement defines, a data file or a C++ file."""

    path: str
    name: str
    # The function itself or, for the others, the functions that use them.
    on_main: Footprint = field(default_factory=dict)
    patched: Footprint = field(default_factory=dict)
    # Of `on_main`, the statements at the very change.
    nearest: Footprint = field(default_factory=dict)
    # The changed statements of the patched tree. Some case must execute a part of each run.
    hunks: tuple[tuple[int, ...], ...] = ()
    at_import: bool = False
    # The torch ops that it starts or ceases to translate, and those that nothing translates now.
    op_names: frozenset[str] = frozenset()
    lost_ops: frozenset[str] = frozenset()


def between(sources: Sources, old: str, new: str) -> list[Piece]:
    key = conditions.digest(["pieces", conditions.tool_id(), old])
    pieces: list[Piece] | None = sources.store.get(key, new)
    if pieces is None:
        pieces = []
        for path, blobs in sources.changed_files(old, new).items():
            if is_native_source(path):
                pieces.append(Piece(path, path.rpartition("/")[2], at_import=True))
            elif not path.startswith("coremltools/") or is_test_path(path):
                continue
            elif path.endswith(".py"):
                change = sources.file_change(path, *blobs)
                pieces += _functions(path, change)
                pieces += _import_time(sources, old, new, path, change)
            elif not path.endswith(_DOCUMENTS):
                pieces.append(Piece(path, path.rpartition("/")[2], at_import=True))
        pieces = _with_op_names(sources, old, new, pieces)
        sources.store.put(key, new, pieces)
    return pieces


def _with_op_names(sources: Sources, old: str, new: str, pieces: list[Piece]) -> list[Piece]:
    """Executing a translation under one of its names says nothing of the others."""
    files = {p.path for p in pieces if p.path.startswith(TRANSLATIONS) and p.path.endswith(".py")}
    before, after = (
        {
            (path, name): ops
            for path in files.intersection(sources.files(tree))
            for name, ops in registrations.op_names(sources.outline(tree, path)).items()
        }
        for tree in (old, new)
    )
    kept = frozenset[str]().union(*after.values())

    def named(piece: Piece) -> Piece:
        was, now = (side.get((piece.path, piece.name), frozenset()) for side in (before, after))
        return replace(piece, op_names=was ^ now, lost_ops=was - kept)

    return list(map(named, pieces))


def located(sources: Sources, pieces: list[Piece], pin: str, new: str) -> list[Piece]:
    """The pieces of a change that has another base, in the pin's lines, which the survey has."""
    since_pin = {(piece.path, piece.name): piece for piece in between(sources, pin, new)}
    on_pin = set(sources.files(pin))
    found: dict[tuple[str, str], Piece] = {}
    for piece in pieces:
        path, name = key = piece.path, piece.name
        functions = (
            sources.outline(pin, path).functions if path in on_pin and not piece.at_import else {}
        )
        if key in since_pin and (since_pin[key].on_main or not piece.on_main):
            found[key] = since_pin[key]
        elif name in functions:
            lines = {path: functions[name].span}
            found[key] = replace(piece, on_main=lines, nearest=lines)
        else:
            found[key] = replace(piece, on_main={}, nearest={})
            # The pin lacks it, so what has changed round it since must lead there.
            found |= {k: other for k, other in since_pin.items() if k[0] == path and other.on_main}
    return list(found.values())


def _functions(path: str, change: FileChange) -> Iterator[Piece]:
    for function in change.functions:
        on_main = {path: function.old_span} if function.old_span else {}
        name, nearest = function.name.partition("#")[0], {path: function.old_lines}
        yield Piece(path, name, on_main, {path: function.new_span}, nearest, function.hunks)


def _import_time(
    sources: Sources, old: str, new: str, path: str, change: FileChange
) -> Iterator[Piece]:
    had = {function.name for function in change.functions if function.old_span}
    by_name: dict[str, list[StepChange]] = {}
    for step in change.steps:
        name = qualified(step.scope, ", ".join(sorted(step.binds)) or f"line {step.line}")
        is_covered = step.in_new_class or (step.kind == Kind.FUNCTION and name in had)
        if not (is_covered or step.harmless) and step.kind not in (Kind.DOCSTRING, Kind.BLOCK):
            by_name.setdefault(name, []).append(step)
    for name, steps in by_name.items():
        defined = [d for s in steps for d in definitions_of(path, s.kind, s.scope, s.binds)]
        is_new = all(step.added and not step.replaces for step in steps)
        # A new function has lines of its own to be judged by.
        is_function = all(step.kind == Kind.FUNCTION for step in steps)
        on_main = _users(sources, old, defined)
        patched = {} if is_function else _users(sources, new, defined)
        # An import is judged by being carried out.
        lines = [s.line for s in steps if s.added and s.kind not in (Kind.FUNCTION, Kind.IMPORT)]
        if patched and not on_main and is_new and not lines:
            continue  # only changed functions use it
        hunks = (tuple(lines),) if lines else ()
        patched = patched or {path: footprints.IMPORTED}
        yield Piece(path, name, on_main, patched, on_main, hunks, at_import=True)


def tracer(sources: Sources, tree: str) -> Tracer:
    return Tracer(partial(sources.with_word, tree), partial(sources.outline, tree))


def _users(sources: Sources, tree: str, definitions: list[Definition]) -> Footprint:
    spans = (
        {path: sources.outline(tree, path).functions[name].span}
        for path, name in tracer(sources, tree).users(definitions)
    )
    return footprints.union(*spans)
