"""Which cases to take of the tests that reach a change. Pure, and seeded by the ids."""

import functools
import itertools
import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.results.cases import CaseRun, ListedCase
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.ab.selection.changed_code import ChangedSymbol

# In cases: for each changed symbol, for all together, and the least that a symbol gets.
FOR_A_SYMBOL, FOR_ALL_SYMBOLS, LEAST = 100, 800, 12
# For the old version of an edited test.
FOR_AN_OLD_VERSION = 300
# For a class that gains a test, and for all such classes. Cases that reach the change come on top.
FOR_A_CLASS, FOR_ALL_CLASSES = 40, 400
# A series that changes more symbols than this is long. Each saved one then gets only a few cases.
LONG_SERIES, FOR_A_SAVED_SYMBOL = FOR_ALL_SYMBOLS // LEAST, 4
# A case that makes more ops than this takes long, and shows no more than a small one.
LARGE_OPS = 100
# Covering every parameter value may take this many times a budget.
MOST_TIMES_OVER = 2

Item = TypeVar("Item")
Functions = Mapping[NodeId, list[ListedCase]]


@dataclass(frozen=True)
class Drawn:
    cases: list[ListedCase]
    # The tests that it was drawn from.
    functions: list[NodeId]
    covers_every_value: bool


def share(symbols: int) -> int:
    return max(LEAST, min(FOR_A_SYMBOL, FOR_ALL_SYMBOLS // max(symbols, 1)))


def is_large(run: CaseRun) -> bool:
    return sum(size.ops for size in run.sizes) > LARGE_OPS


def by_test(cases: Iterable[ListedCase]) -> dict[NodeId, list[ListedCase]]:
    functions: dict[NodeId, list[ListedCase]] = {}
    for case in cases:
        functions.setdefault(case.id.function, []).append(case)
    return functions


def one_of_each_test(cases: Iterable[ListedCase]) -> list[ListedCase]:
    return [min(each, key=lambda case: _seed(case.id)) for each in by_test(cases).values()]


def of_tests(functions: Functions, budget: int | None) -> list[ListedCase]:
    """Take enough cases to cover every parameter value, then fill the budget from each test."""
    few = [case for cases in functions.values() for case in cases if case.covers]
    rest = round_robin(_shuffled(c for c in cases if not c.covers) for cases in functions.values())
    return [*few, *(rest if budget is None else rest[: max(0, budget - len(few))])]


def ranked_tests(
    symbol: ChangedSymbol, hits: list[NodeId], runs: Mapping[NodeId, CaseRun]
) -> list[NodeId]:
    """List the tests of these cases, starting with those that are most about the symbol."""
    near = {case_id.function for case_id in _at_the_change(symbol, hits, runs)}
    return sorted(
        {case_id.function for case_id in hits},
        key=lambda name: (not is_named_after(name, symbol), name not in near, _seed(name)),
    )


def _at_the_change(
    symbol: ChangedSymbol, hits: list[NodeId], runs: Mapping[NodeId, CaseRun]
) -> set[NodeId]:
    return {i for i in hits if footprints.overlap(runs[i].executed, symbol.nearest)}


def for_symbol(
    symbol: ChangedSymbol,
    hits: list[NodeId],
    functions: Functions,
    runs: Mapping[NodeId, CaseRun],
    budget: int | None,
) -> Drawn:
    """Sample the tests that reach a symbol. `hits` are the surveyed cases that executed it."""
    near, names = _at_the_change(symbol, hits, runs), ranked_tests(symbol, hits, runs)
    reached = {name: functions[name] for name in names}
    few = {case.id: case for cases in reached.values() for case in cases if case.covers}
    if budget is None or len(few) <= MOST_TIMES_OVER * budget:
        return Drawn(of_tests(reached, budget), names, True)

    # Those that can show a fault come first: they pass on main, at the change, and are small.
    def priority(case_id: NodeId) -> tuple[bool, bool, bool, int]:
        run = runs[case_id]
        return not run.first.passed, case_id not in near, is_large(run), _seed(case_id)

    def code_path(case_id: NodeId) -> Hashable:
        executed = runs[case_id].executed
        return tuple(executed.get(path, 0) & lines for path, lines in symbol.on_main.items())

    ranked = sorted(hits, key=priority)
    best = list(next(itertools.groupby(ranked, lambda case_id: priority(case_id)[:3]))[1])
    named = {name for name in names if is_named_after(name, symbol)}
    own = [case_id for case_id in ranked if case_id.function in named]
    # In turns: the tests named after it, each way through it, and each test that reaches it.
    order = round_robin(
        [
            round_robin(_grouped(own, attrgetter("function"))),
            round_robin(_grouped(best, code_path)),
            round_robin(_grouped(best, attrgetter("function"))),
        ]
    )
    chosen = list(dict.fromkeys([*order, *ranked]))[:budget]
    return Drawn([few[case_id] for case_id in chosen], names, False)


def is_named_after(name: str, symbol: ChangedSymbol) -> bool:
    """Match TestCumSum with `cumsum`, or TestFusePadConv with `fuse_pad_conv.apply`."""
    wanted = ("".join(_words(each.partition(".")[0])) for each in (symbol.name, *symbol.op_names))
    return not _phrases(name).isdisjoint(wanted)


@functools.cache
def _phrases(test: str) -> set[str]:
    words = _words(test.partition("::")[2] or test)
    return {"".join(words[i:j]) for i, j in itertools.combinations(range(len(words) + 1), 2)}


def round_robin(lists: Iterable[list[Item]]) -> list[Item]:
    return [item for turn in itertools.zip_longest(*lists) for item in turn if item is not None]


@functools.cache
def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _grouped(case_ids: list[NodeId], key: Callable[[NodeId], Hashable]) -> list[list[NodeId]]:
    groups: dict[Hashable, list[NodeId]] = {}
    for case_id in case_ids:
        groups.setdefault(key(case_id), []).append(case_id)
    return list(groups.values())


def _shuffled(cases: Iterable[ListedCase]) -> list[ListedCase]:
    """Families stay together, as they share an export."""
    return sorted(cases, key=lambda case: _seed(case.id.family))


def _seed(name: str) -> int:
    return zlib.crc32(name.encode())
