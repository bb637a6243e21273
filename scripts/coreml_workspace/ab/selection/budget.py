"""Which cases to take of the tests that reach a change. Pure, and seeded by the ids."""

import itertools
import re
import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.worker.messages import ListedCase, Record

# In cases: for each changed piece, for all together, and the least that a piece gets.
FOR_A_PIECE, FOR_ALL_PIECES, LEAST = 100, 800, 12
# For the class of an added test, and for the old version of an edited one.
FOR_A_CLASS = 300
# Covering every parameter value may take this many times a budget.
OVERDRAFT = 2

Item = TypeVar("Item")
Functions = Mapping[str, list[ListedCase]]


@dataclass(frozen=True)
class Sample:
    cases: list[ListedCase]
    # The tests that it was drawn from.
    functions: list[str]
    covers_every_value: bool


def share(pieces: int) -> int:
    return max(LEAST, min(FOR_A_PIECE, FOR_ALL_PIECES // max(pieces, 1)))


def of_tests(functions: Functions, budget: int | None) -> list[ListedCase]:
    """All cases if the budget allows. Else every parameter value, and then some of each test."""
    few = [case for cases in functions.values() for case in cases if case.covers]
    rest = in_turns(_shuffled(c for c in cases if not c.covers) for cases in functions.values())
    return [*few, *(rest if budget is None else rest[: max(0, budget - len(few))])]


def reaching(piece: Piece, records: Mapping[str, Record]) -> list[str]:
    return [
        i for i, record in records.items() if footprints.overlap(record.executed, piece.on_main)
    ]


def ranked_tests(piece: Piece, hits: list[str], records: Mapping[str, Record]) -> list[str]:
    """The tests of these cases, those that are most about the piece first."""
    near = set(map(ids.function_of, _at_the_change(piece, hits, records)))
    return sorted(
        set(map(ids.function_of, hits)),
        key=lambda name: (not is_named_after(name, piece), name not in near, _seed(name)),
    )


def _at_the_change(piece: Piece, hits: list[str], records: Mapping[str, Record]) -> set[str]:
    return {i for i in hits if footprints.overlap(records[i].executed, piece.nearest)}


def for_piece(
    piece: Piece,
    hits: list[str],
    functions: Functions,
    records: Mapping[str, Record],
    budget: int | None,
) -> Sample:
    """`hits` are the surveyed cases that reach it."""
    near, names = _at_the_change(piece, hits, records), ranked_tests(piece, hits, records)
    reached = {name: functions[name] for name in names}
    few = {case.id: case for cases in reached.values() for case in cases if case.covers}
    if budget is None or len(few) <= OVERDRAFT * budget:
        return Sample(of_tests(reached, budget), names, True)

    # Those that can show a fault come first: they pass on main, at the change, and are small.
    def promise(case_id: str) -> tuple[bool, bool, bool, int]:
        trial = records[case_id].trial
        is_large = sum(size.ops for size in trial.sizes) > 100
        return not trial.first.passed, case_id not in near, is_large, _seed(case_id)

    def way_through(case_id: str) -> Hashable:
        executed = records[case_id].executed
        return tuple(executed.get(path, 0) & lines for path, lines in piece.on_main.items())

    ranked = sorted(hits, key=promise)
    best = [case_id for case_id in ranked if promise(case_id)[:3] == promise(ranked[0])[:3]]
    named = {name for name in names if is_named_after(name, piece)}
    own = [case_id for case_id in ranked if ids.function_of(case_id) in named]
    # In turns: the tests named after it, each way through it, and each test that reaches it.
    order = in_turns(
        [
            in_turns(_grouped(own, ids.function_of)),
            in_turns(_grouped(best, way_through)),
            in_turns(_grouped(best, ids.function_of)),
        ]
    )
    chosen = list(dict.fromkeys([*order, *ranked]))[:budget]
    return Sample([few[case_id] for case_id in chosen], names, False)


def is_named_after(name: str, piece: Piece) -> bool:
    """As TestCumSum is after `cumsum`, and TestFusePadConv after `fuse_pad_conv.apply`."""
    wanted = {"".join(_words(each.partition(".")[0])) for each in (piece.name, *piece.op_names)}
    words = _words(name.partition("::")[2] or name)
    runs = itertools.combinations(range(len(words) + 1), 2)
    return any("".join(words[start:end]) in wanted for start, end in runs)


def in_turns(lists: Iterable[list[Item]]) -> list[Item]:
    return [item for turn in itertools.zip_longest(*lists) for item in turn if item is not None]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _grouped(case_ids: list[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    groups: dict[Hashable, list[str]] = {}
    for case_id in case_ids:
        groups.setdefault(key(case_id), []).append(case_id)
    return list(groups.values())


def _shuffled(cases: Iterable[ListedCase]) -> list[ListedCase]:
    """Families stay together, as they share an export."""
    return sorted(cases, key=lambda case: _seed(ids.family(case.id)))


def _seed(name: str) -> int:
    return zlib.crc32(name.encode())
