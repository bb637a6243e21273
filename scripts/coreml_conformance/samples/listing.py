"""Which of an op's samples to run. Every case that is listed makes a model."""

import contextlib
import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch

from coreml_conformance.cases import DTYPES, PLAIN, Sample, SampleCase
from coreml_conformance.cells import BACKENDS, Cell, draw_cell
from coreml_conformance.samples import building, catalogue, plausibility, variations
from coreml_conformance.samples.calls import Call, leaves_of
from coreml_conformance.samples.operands import Operand
from coreml_conformance.samples.plausibility import NoModel
from coreml_conformance.samples.snippets import Snippet
from coreml_conformance.spread import Spread, in_turns, shuffled

Features = frozenset[Hashable]
# An export costs several traces.
CASES_PER_EXPORT = 7
MOST_MISSES = 6
SURVEYED_SAMPLES = 100


def nth_cell(number: int, *seed: object) -> Cell:
    """Take the backends in turn, and export seldom. The seed draws `saved` and the target."""
    capture = "export" if number % CASES_PER_EXPORT == 3 else "trace"
    return draw_cell(Cell(capture, list(BACKENDS)[number % len(BACKENDS)]), number, *seed)


def survey_cases(op: str) -> list[SampleCase]:
    """A few cheap cases which, between them, reach each ATen op and mode that the samples do."""
    for dtypes in (DTYPES[:1], DTYPES[1:]):
        if cases := [case for dtype in dtypes for case in _survey(op, dtype)]:
            break
    return cases


@functools.cache
def _survey(op: str, dtype: str) -> list[SampleCase]:
    cases = []
    reached: set[str] = set()
    outlines: set[Features] = set()
    for number in simplest_first(op, dtype, SURVEYED_SAMPLES):
        if (outline := _outline(catalogue.sample_call(op, dtype, number))) in outlines:
            continue
        # The barest call has the best chance to show that the op converts at all.
        for variation in (PLAIN,) if outlines else ("defaults", PLAIN):
            case = SampleCase(Sample(op, number, variation), dtype)
            with contextlib.suppress(NoModel):
                snippet = building.build(case)
                reaches = _traced_kinds(snippet) | _modes(snippet.calls[0])
                if not outlines or reaches - reached:
                    reached |= reaches
                    cases.append(replace(case, cell=draw_cell(case.cell, str(case))))
                outlines.add(outline)
    return cases


def sample_cases(ops: Iterable[str], seed: int = 0) -> Iterator[SampleCase]:
    """Every sample of these ops in each dtype, fixed and flexible, and each variation.

    The order is seeded, and every prefix is a spread over ops, arguments, dtypes and cells.
    """
    return in_turns(op_cases(op, seed) for op in ops)


def op_cases(
    op: str,
    seed: int = 0,
    most_samples: int | None = None,
    is_wanted: Callable[[SampleCase], bool] = lambda case: True,
) -> Iterator[SampleCase]:
    features = dict(shuffled(_candidates(op, most_samples), op, seed))
    spread = Spread()
    misses: Counter[Hashable] = Counter()
    put_off = []
    cells = (nth_cell(n, op, seed) for n in itertools.count(len(op) % 3 * CASES_PER_EXPORT))
    for candidate in spread.order(features):
        # What applies to no sample stays novel, and would be tried on all of them at once.
        way = candidate.sample.variation, candidate.dtype, candidate.flexible
        if misses[way] >= MOST_MISSES and way != (PLAIN, DTYPES[0], False):
            put_off.append(candidate)
        elif case := _placed(candidate, cells, is_wanted):
            spread.note(features[candidate])
            yield case
        else:
            misses[way] += 1
    yield from filter(None, (_placed(candidate, cells, is_wanted) for candidate in put_off))


def _placed(
    case: SampleCase, cells: Iterator[Cell], is_wanted: Callable[[SampleCase], bool]
) -> SampleCase | None:
    """In the next cell, if it makes a model."""
    try:
        snippet = building.build(case)
    except NoModel:
        return None
    if not is_wanted(case):
        return None
    cell = next(cells)
    if cell.precision == "fp16" and not plausibility.fits_fp16(snippet.tensors()):
        cell = replace(cell, backend="fp32")
    return replace(case, cell=cell)


@functools.cache
def simplest_first(op: str, dtype: str, most: int | None = None) -> list[int]:
    """The numbers of the plausible samples, those most like a model's calls first.

    `most` looks at that many only: pooling has over a thousand.
    """
    oddness = {}
    for number in sorted(shuffled(range(catalogue.count(op, dtype)), op)[:most]):
        call = catalogue.sample_call(op, dtype, number)
        with contextlib.suppress(NoModel):
            plausibility.check_call(call)
            shape = call.subject.shape if call.subject else ()
            negatives = sum(type(leaf) is int and leaf < -1 for leaf in call.leaves)
            empties = sum(not operand.shape for operand in call.operands)
            empties += sum(value in ((), []) for _, value in call.arguments())
            size = call.subject.value.numel() if call.subject else 0
            oddness[number] = (size < 4, negatives + empties, len(shape) < 2, len(call.leaves))
    return sorted(oddness, key=oddness.__getitem__)


def call_features(call: Call) -> Features:
    """What may lead a translation down another branch."""
    found: set[Hashable] = {("arguments", len(call.args), *call.kwargs)}
    for slot, value in call.arguments():
        found.add((slot, type(value).__name__))
        found.update((slot, _sort(leaf)) for leaf in leaves_of(value))
    return frozenset(found)


def _candidates(op: str, most_samples: int | None) -> Iterator[tuple[SampleCase, Features]]:
    for dtype in DTYPES:
        # Floats are what models mostly hold, so only there does each argument count on its own.
        for number in simplest_first(op, dtype, most_samples):
            call = catalogue.sample_call(op, dtype, number)
            of_call = call_features(call)
            of_call |= {(dtype, each) for each in of_call if dtype == DTYPES[0]}
            sample = Sample(op, number)
            yield SampleCase(sample, dtype), of_call | {dtype, (dtype, PLAIN), PLAIN}
            yield SampleCase(sample, dtype, flexible=True), of_call | {dtype, "flexible"}
            for variation in variations.names(call)[1:]:
                varied = SampleCase(Sample(op, number, variation), dtype)
                yield varied, of_call | {dtype, variation}


def _sort(leaf: Any) -> Hashable:
    if isinstance(leaf, Operand):
        return "rank", len(leaf.shape)
    if type(leaf) in (int, float):
        return type(leaf).__name__, (leaf > 0) - (leaf < 0), (abs(leaf) > 1) - (abs(leaf) < 1)
    return repr(leaf)


def _outline(call: Call) -> Features:
    """What may lead torch's Python code to another ATen op: less than `call_features`."""
    return frozenset(
        (slot, type(value).__name__, len(leaves := leaves_of(value)), *map(_choice, leaves[:1]))
        for slot, value in call.arguments()
    )


def _choice(leaf: Any) -> Hashable:
    if isinstance(leaf, Operand):
        return len(leaf.shape) if leaf.is_subject else None
    return leaf if isinstance(leaf, str | bool) else None


def _modes(call: Call) -> set[str]:
    return {value for slot, value in call.arguments() if "mode" in call.names(slot)}


def _traced_kinds(snippet: Snippet) -> set[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            # Much cheaper than torch.jit.trace, which also builds a module.
            graph, _ = torch.jit._get_trace_graph(snippet.model(), snippet.runs()[0])
    except Exception:  # the judge will say why torch cannot trace it
        return set()
    return {node.kind() for node in graph.nodes() if "aten::" in node.kind()}
