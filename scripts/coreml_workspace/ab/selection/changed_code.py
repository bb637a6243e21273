"""The symbols of source that a change alters, and which lines stand for each on both trees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.code.changes import FileChange, StepChange
from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.code.outline import Kind, qualified
from coreml_workspace.ab.code.users import Definition, UsageFinder, definitions_of
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.sources import Sources
from coreml_workspace.ab.selection import registrations
from coreml_workspace.series.trees import is_test_path
from coreml_workspace.upstream.native_sources import is_native_source

# Where torch's ops are translated.
TRANSLATIONS = "coremltools/converters/mil/frontend/torch/"
_DOCUMENTS = (".md", ".rst")


@dataclass(frozen=True)
class ChangedSymbol:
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


def between(sources: Sources, old: str, new: str) -> list[ChangedSymbol]:
    """List the changed symbols. Tests have no part in them, so editing one costs no new search."""
    changed = sources.changed_files(old, new)
    files = {path: blobs for path, blobs in changed.items() if not is_test_path(path)}
    inputs = ["symbols", conditions.tool_id(), old, files]
    return sources.store.memo(inputs, lambda: _between(sources, old, new, files))


def _between(
    sources: Sources, old: str, new: str, files: dict[str, tuple[str, str]]
) -> list[ChangedSymbol]:
    symbols = []
    for path, blobs in files.items():
        in_package = path.startswith("coremltools/")
        if in_package and path.endswith(".py"):
            change = sources.file_change(path, *blobs)
            symbols += [*_functions(path, change), *_import_time(sources, old, new, path, change)]
        elif is_native_source(path) or (in_package and not path.endswith(_DOCUMENTS)):
            symbols.append(ChangedSymbol(path, path.rpartition("/")[2], at_import=True))
    return _with_op_names(sources, old, new, symbols)


def _with_op_names(
    sources: Sources, old: str, new: str, symbols: list[ChangedSymbol]
) -> list[ChangedSymbol]:
    """Executing a translation under one of its names says nothing of the others."""
    files = {p.path for p in symbols if p.path.startswith(TRANSLATIONS) and p.path.endswith(".py")}
    before, after = (
        {
            (path, name): ops
            for path in files.intersection(sources.files(tree))
            for name, ops in registrations.op_names(sources.outline(tree, path)).items()
        }
        for tree in (old, new)
    )
    kept = frozenset[str]().union(*after.values())

    def named(symbol: ChangedSymbol) -> ChangedSymbol:
        was, now = (side.get((symbol.path, symbol.name), frozenset()) for side in (before, after))
        return replace(symbol, op_names=was ^ now, lost_ops=was - kept)

    return list(map(named, symbols))


def located(
    sources: Sources, symbols: list[ChangedSymbol], pin: str, new: str
) -> list[ChangedSymbol]:
    """Find the symbols of a change with another base in the pin's lines, which the survey uses."""
    since_pin = {(symbol.path, symbol.name): symbol for symbol in between(sources, pin, new)}
    on_pin = set(sources.files(pin))
    found: dict[tuple[str, str], ChangedSymbol] = {}
    for symbol in symbols:
        path, name = key = symbol.path, symbol.name
        functions = (
            sources.outline(pin, path).functions if path in on_pin and not symbol.at_import else {}
        )
        if key in since_pin and (since_pin[key].on_main or not symbol.on_main):
            found[key] = since_pin[key]
        elif name in functions:
            lines = {path: functions[name].span}
            found[key] = replace(symbol, on_main=lines, nearest=lines)
        else:
            found[key] = replace(symbol, on_main={}, nearest={})
            # The pin lacks it, so what has changed round it since must lead there.
            found |= {k: other for k, other in since_pin.items() if k[0] == path and other.on_main}
    return list(found.values())


def _functions(path: str, change: FileChange) -> Iterator[ChangedSymbol]:
    for function in change.functions:
        on_main = {path: function.old_span} if function.old_span else {}
        name, nearest = function.name.partition("#")[0], {path: function.old_lines}
        yield ChangedSymbol(path, name, on_main, {path: function.new_span}, nearest, function.hunks)


def _import_time(
    sources: Sources, old: str, new: str, path: str, change: FileChange
) -> Iterator[ChangedSymbol]:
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
        on_main = _users(usage_finder(sources, old), defined)
        patched = {} if is_function else _users(usage_finder(sources, new, in_tests=False), defined)
        # An import is judged by being carried out.
        lines = [s.line for s in steps if s.added and s.kind not in (Kind.FUNCTION, Kind.IMPORT)]
        if patched and not on_main and is_new and not lines:
            continue  # only changed functions use it
        hunks = (tuple(lines),) if lines else ()
        patched = patched or {path: footprints.IMPORTED}
        yield ChangedSymbol(path, name, on_main, patched, on_main, hunks, at_import=True)


def usage_finder(sources: Sources, tree: str, *, in_tests: bool = True) -> UsageFinder:
    def files_with(word: str) -> list[str]:
        return [f for f in sources.with_word(tree, word) if in_tests or not is_test_path(f)]

    return UsageFinder(files_with, partial(sources.outline, tree))


def _users(finder: UsageFinder, definitions: list[Definition]) -> Footprint:
    users = finder.users(definitions)
    return footprints.union(*({p: finder.outline_of(p).functions[name].span} for p, name in users))
