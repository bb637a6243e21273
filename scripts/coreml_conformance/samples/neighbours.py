"""Pair a changed op with other ops, as their input and as their consumer."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch

from coreml_conformance.cases import DTYPES, PLAIN, NeighbourCase, Sample
from coreml_conformance.cells import Cell
from coreml_conformance.samples import building, listing
from coreml_conformance.samples.plausibility import NoModel
from coreml_conformance.samples.snippets import Snippet
from coreml_conformance.spread import shuffled

# How the other op meets the data: as in its samples, or beside a number or a tensor of floats.
MEETINGS = (("defaults", PLAIN), ("float-scalar",), ("int-scalar",), ("mixed",))
# How many of an op's calls are tried for a fit.
CHANGED_CALLS, OTHER_CALLS = 3, 8
CONSIDERED_SAMPLES = 32

Tried = tuple[Sample, torch.Tensor]


class Pairing(NamedTuple):
    other: str
    meeting: tuple[str, ...]
    changed_feeds: bool
    dtype: str


class Side(NamedTuple):
    op: str
    variations: tuple[str, ...]
    most_calls: int
    start: int

    def calls(self, dtype: str) -> list[Tried]:
        calls = _ordinary_calls(self.op, self.variations, dtype, self.most_calls)
        return [calls[(self.start + i) % len(calls)] for i in range(len(calls))]


def neighbour_cases(
    ops: Sequence[str], others: Iterable[str], seed: int = 0, *, fed_ints_or_bools: bool = False
) -> Iterator[NeighbourCase]:
    """Each of `ops` feeding, and fed by, each of `others`, in each dtype that torch accepts.

    The order is seeded. It meets every other op once before any twice, and every pairing once
    before any again: then with another of `ops`, other calls and another backend.
    `fed_ints_or_bools` keeps only the pairings in which one of `ops` feeds, on such data.
    """
    # Seeded by the ops too, or the short lists of several ops would all meet the same few others.
    pairings = _pairings(others, (seed, *ops))
    if fed_ints_or_bools:
        pairings = [each for each in pairings if each.changed_feeds and each.dtype != DTYPES[0]]
    for turn in range(max(len(ops), 3) if ops else 0):
        for number, pairing in enumerate(pairings):
            # Staggered, so that the op, its call and the cell keep step with nothing else.
            op = ops[(number + number // 30 + turn) % len(ops)]
            changed = Side(op, (PLAIN,), CHANGED_CALLS, number // 7)
            other = Side(pairing.other, pairing.meeting, OTHER_CALLS, turn)
            sides = (changed, other) if pairing.changed_feeds else (other, changed)
            cell = listing.nth_cell(number // 2 + turn, op, pairing.other, seed)
            if case := _fitting(*sides, pairing.dtype, cell):
                yield case


def _pairings(others: Iterable[str], seed: object) -> list[Pairing]:
    ways = list(itertools.product(DTYPES, (True, False)))
    met = shuffled(itertools.product(sorted(set(others)), MEETINGS), seed)
    return [
        Pairing(other, meeting, changed_feeds, dtype)
        for lap in range(len(ways))
        for number, (other, meeting) in enumerate(met)
        for dtype, changed_feeds in [ways[(number + number // 6 + lap) % len(ways)]]
    ]


def _fitting(first: Side, second: Side, dtype: str, cell: Cell) -> NeighbourCase | None:
    """The first pair of calls that fit, preferring one in which the second does something too."""
    idle = None
    for feeding, fed in first.calls(dtype):
        for consuming, _ in second.calls(building.dtype_for(second.op, fed.dtype)):
            case = NeighbourCase(feeding, consuming, dtype, cell)
            with contextlib.suppress(NoModel):
                snippet = building.build(case)
                if _differ(Snippet.of(snippet.calls[0]).results[0], snippet.results[0]):
                    return case
                idle = idle or case
        if idle:
            break
    return idle


@functools.cache
def _ordinary_calls(op: str, variations: tuple[str, ...], dtype: str, most: int) -> list[Tried]:
    """Calls that differ from each other and change their data, each with its result."""
    active: dict[listing.Features, Tried] = {}
    idle = []
    numbers = listing.simplest_first(op, dtype, CONSIDERED_SAMPLES)[: 3 * most]
    for number, variation in itertools.product(numbers, variations):
        sample = Sample(op, number, variation)
        with contextlib.suppress(NoModel):
            call = building.call_of(sample, dtype)
            if call.subject and (features := listing.call_features(call)) not in active:
                result = building.alone(call).results[0]
                if _differ(call.subject.value, result):
                    active[features] = sample, result
                else:
                    idle.append((sample, result))
        if len(active) == most:
            break
    return list(active.values()) or idle[:1]


def _differ(before: torch.Tensor, after: torch.Tensor) -> bool:
    return before.dtype != after.dtype or not torch.equal(before, after)
