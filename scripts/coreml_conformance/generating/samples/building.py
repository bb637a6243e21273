"""Build a case's model. Only eager torch runs here, so an invalid id costs little."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import torch

from coreml_conformance.cases import DTYPES, NeighbourCase, Sample, SampleCase
from coreml_conformance.cells import Cell
from coreml_conformance.generating.samples import catalogue, plausibility, variations, writes
from coreml_conformance.generating.samples.calls import Call
from coreml_conformance.generating.samples.entries import entry
from coreml_conformance.generating.samples.operands import Operand, dtype_name
from coreml_conformance.generating.samples.plausibility import InvalidSample
from coreml_conformance.generating.samples.snippets import Snippet
from coreml_conformance.judging import Tolerance
from coreml_reference.tolerances import SINGLE_OP


def build(case: SampleCase | NeighbourCase) -> Snippet:
    """Raise InvalidSample if the case makes no model."""
    if isinstance(case, NeighbourCase):
        pair = _checked_for_cell(_pair(case), case.cell)
        return _part(pair, case.only) if case.only else pair
    return sample_snippet(case, call_of(case.sample, case.dtype))


def sample_snippet(case: SampleCase, call: Call) -> Snippet:
    snippet = single_call(call)
    return _checked_for_cell(with_flexible_axes(snippet) if case.flexible else snippet, case.cell)


def _checked_for_cell(snippet: Snippet, cell: Cell) -> Snippet:
    if problem := plausibility.range_problem(cell, snippet.tensors()):
        raise InvalidSample(problem)
    if snippet.has_buffers and cell.frontend != "torchscript":
        raise InvalidSample("an exported buffer becomes a state, which the judge does not fill")
    return snippet


def tolerance_of(case: SampleCase | NeighbourCase) -> Tolerance:
    samples = [case.sample] if isinstance(case, SampleCase) else [case.first, case.second]
    default = SINGLE_OP[case.cell.precision]
    own = sum(entry(sample.op).tolerance.get(case.cell.precision, 0) for sample in samples)
    absolute, relative = default.absolute * len(samples) + own, default.relative * len(samples)
    return replace(default, absolute=absolute, relative=relative)


def call_of(sample: Sample, dtype: str) -> Call:
    if not catalogue.has_op(sample.op):
        raise InvalidSample(f"torch {torch.__version__} has no samples for {sample.op}")
    if sample.number >= (count := catalogue.count(sample.op, dtype)):
        raise InvalidSample(f"{sample.op} has {count} samples in {dtype}")
    call = catalogue.sample_call(sample.op, dtype, sample.number)
    plausibility.check_call(call)
    return variations.vary(call, sample.variation)


def single_call(call: Call) -> Snippet:
    if call.primary and not call.primary.is_parameter:
        return _in_domain(call)
    # A model needs an input, so what a factory or a call on constants makes is added to one.
    made = Operand(torch.ones(1), is_primary=True)
    return _in_domain(call, Call("torch.add", (Operand(torch.tensor([0.5])), made), {}))


def dtype_for(op: str, data: torch.dtype) -> str:
    """Choose the samples to use on such data. An embedding takes ints, but has float samples."""
    wanted = dtype_name(data)
    return next((dtype for dtype in (wanted, *DTYPES) if catalogue.count(op, dtype)), wanted)


def with_flexible_axes(snippet: Snippet) -> Snippet:
    """Let the batch and the last axes of the first input grow, as far as the calls allow."""
    shape = snippet.inputs[0].shape
    rank, grown = len(shape), snippet.inputs
    if reason := entry(snippet.calls[0].function).fixed_size:
        raise InvalidSample(reason)
    for axis in sorted({0, rank - 1, *([rank - 2] if rank >= 4 else [])}):
        # torch.export takes a size of 1 for fixed.
        for candidate in _grown_inputs(grown, axis) if shape[axis] > 1 else ():
            with contextlib.suppress(InvalidSample):
                plausibility.check_results(snippet.results_for(candidate))
                grown = candidate
                break
    if grown is snippet.inputs:
        raise InvalidSample("no axis can take another size")
    return replace(snippet, resized_inputs=tuple(grown))


def with_size(operand: Operand, axes: list[int], size: int) -> Operand:
    return operand.resized(tuple(size if i in axes else n for i, n in enumerate(operand.shape)))


def _grown_inputs(inputs: list[Operand], axis: int) -> Iterator[list[Operand]]:
    """Grow the axis alone, and then together with the other inputs' axes that may have to match."""
    first, *others = inputs
    old, from_end = first.shape[axis], axis - len(first.shape)
    for size in (old + 3, old * 2):
        grown = with_size(first, [axis], size)
        yield [grown, *others]
        for partner in (from_end, axis, 0, -2) if others else ():
            yield [grown, *(_grown_to_match(other, partner, old, size) for other in others)]


def _grown_to_match(operand: Operand, axis: int, old: int, new: int) -> Operand:
    rank = len(operand.shape)
    follows = -rank <= axis < rank and operand.shape[axis] == old
    return with_size(operand, [axis % rank], new) if follows else operand


def _pair(case: NeighbourCase) -> Snippet:
    if case.first.op in writes.KEYS or case.second.op in writes.KEYS:
        raise InvalidSample("a write has no neighbours")
    first = call_of(case.first, case.dtype)
    fed = _result_of(first)
    second = call_of(case.second, dtype_for(case.second.op, fed.dtype))
    if second.primary is None:
        raise InvalidSample(f"{case.second.op} takes no data")
    try:
        snippet = _in_domain(first, second.fitted(tuple(fed.shape)))
    except InvalidSample:
        # The second call may insist on its own rank or channels, as a convolution does.
        first = first.fitted(second.primary.shape)
        fed = _result_of(first)
        snippet = _in_domain(first, second.fitted(tuple(fed.shape)))
    if plausibility.has_open_ties(snippet.calls[1], fed, snippet.results[0]):
        raise InvalidSample("torch does not say in which order equal values come")
    if plausibility.scatters_into_overlap(snippet.calls[1], snippet.results[0]):
        raise InvalidSample("torch scatters into windows that overlap, so its values clash")
    if _overflows_int32(snippet):
        raise InvalidSample("an integer overflows int32, where Core ML's result is not defined")
    return snippet


def _part(pair: Snippet, only: str) -> Snippet:
    first, second = pair.calls
    if only == "first":
        return Snippet.of(first)
    assert second.primary
    fed = Operand(Snippet.of(first).results[0].contiguous(), is_primary=True)
    return Snippet.of(second.replacing(second.primary, fed))


def _overflows_int32(snippet: Snippet) -> bool:
    """Whether torch gives other results when the int32 inputs are int64."""
    if all(each.value.dtype != torch.int32 for each in snippet.inputs):
        return False
    wide = [
        each.with_value(each.value.long()) if each.value.dtype == torch.int32 else each
        for each in snippet.inputs
    ]
    try:
        results = snippet.results_for(wide)
    except InvalidSample:  # The calls insist on int32, for example beside an int32 weight.
        return False
    return any(
        narrow.dtype == torch.int32 and not torch.equal(narrow.long(), result.long())
        for narrow, result in zip(snippet.results, results, strict=True)
    )


def _result_of(call: Call) -> torch.Tensor:
    if call.primary is None:
        raise InvalidSample(f"{call.function} takes no data")
    snippet = _in_domain(call)
    if snippet.complex_parts:
        raise InvalidSample(f"{call.function} gives complex numbers")
    return snippet.results[0]


def _in_domain(first: Call, *later: Call) -> Snippet:
    """Use the sample's own data, or else its absolute values, as a root or an index needs."""
    try:
        return Snippet.of(first, *later)
    except InvalidSample:
        primary = first.primary
        if primary is None or primary.value.dtype == torch.bool or not (primary.value < 0).any():
            raise
        return Snippet.of(first.replacing(primary, primary.with_value(primary.value.abs())), *later)
