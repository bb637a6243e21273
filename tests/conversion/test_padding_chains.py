"""Random chains of pads, transposes, slices, convolutions and pools, against eager torch."""

from dataclasses import dataclass

import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional

from harness import Case, Input, both_formats, check, is_exportable, sweep_settings, targets

MODES = ("constant", "reflect", "replicate", "circular")
MAX_ELEMENTS = 4000


@dataclass(frozen=True)
class ToLength:
    """An amount that is computed at run time: `length` minus the size of its axis."""

    length: int


@dataclass(frozen=True)
class Pad:
    mode: str
    amounts: tuple
    value: float | None = None

    def resolve(self, x):
        return [
            amount.length - x.size(-1 - i // 2) if isinstance(amount, ToLength) else amount
            for i, amount in enumerate(self.amounts)
        ]

    def __call__(self, x):
        return functional.pad(x, self.resolve(x), self.mode, self.value)


@dataclass(frozen=True)
class Permute:
    order: tuple

    def __call__(self, x):
        return x.permute(self.order)


@dataclass(frozen=True)
class Slice:
    axis: int
    start: int
    step: int

    def __call__(self, x):
        return x[(slice(None),) * self.axis + (slice(self.start, None, self.step),)]


@dataclass(frozen=True)
class Conv:
    """Adds up the channels of two neighbours, with different weights."""

    channels: int

    def __call__(self, x):
        weights = [[0.5, 0.25 / (channel + 1)] for channel in range(self.channels)]
        weight = torch.tensor(weights).reshape(1, self.channels, *[1] * (x.dim() - 3), 2)
        return getattr(functional, f"conv{x.dim() - 2}d")(x, weight)


@dataclass(frozen=True)
class MaxPool:
    def __call__(self, x):
        rank = x.dim() - 2
        return getattr(functional, f"max_pool{rank}d")(x, [2] * rank, [1] * rank)


@dataclass(frozen=True)
class Chain:
    """Returns the last step's result, and that of step `tap` too if there is one."""

    steps: tuple
    tap: int | None

    def __call__(self, x):
        results = []
        for step in self.steps:
            x = step(x)
            results.append(x)
        return (x,) if self.tap is None else (results[self.tap], x)


def torch_accepts(mode, size, before, after):
    """Whether torch defines this pad of one axis, with a result that is not empty."""
    kept = size + min(before, 0) + min(after, 0)
    widest = max(before, after)
    limit = {
        "constant": kept >= 0,
        "reflect": widest < size,
        "replicate": True,
        "circular": kept > 0 and widest <= kept,
    }
    return limit[mode] and size + before + after > 0


@st.composite
def axis_amounts(draw, mode, sizes):
    """Amounts for one axis, valid for each of the sizes that it has at run time."""

    def at(amount, size):
        return amount.length - size if isinstance(amount, ToLength) else amount

    fixed = [0, 1, 2, 3, 5, -1, -2, -3]
    computed = [ToLength(n) for n in (3, 5, 8)] if len(set(sizes)) > 1 else []
    options = [
        (before, after)
        for before in fixed + computed
        for after in fixed + computed
        if all(torch_accepts(mode, n, at(before, n), at(after, n)) for n in sizes)
    ]
    return draw(st.just((0, 0)) | st.sampled_from(options) | st.sampled_from(options[::-1]))


@st.composite
def pad_step(draw, tensors):
    rank = tensors[0].dim()
    mode = draw(st.sampled_from(MODES if rank > 1 else MODES[:1]))
    if mode == "constant":
        axes = draw(st.integers(1, rank))
    else:
        axes = draw(st.integers(max(1, rank - 2), min(3, rank - 1)))
    amounts = ()
    for axis in range(-1, -1 - axes, -1):
        amounts += draw(axis_amounts(mode, [x.size(axis) for x in tensors]))
    fills = [None, 3, -2.5] if tensors[0].is_floating_point() else [None, 50257, -2.5]
    return Pad(mode, amounts, draw(st.sampled_from(fills)) if mode == "constant" else None)


@st.composite
def any_step(draw, tensors):
    x = tensors[0]
    smallest = [min(each.size(axis) for each in tensors) for axis in range(x.dim())]
    axis = draw(st.integers(0, x.dim() - 1))
    options = [
        pad_step(tensors),
        st.builds(Permute, st.permutations(range(x.dim())).map(tuple)),
        st.builds(Slice, st.just(axis), st.integers(0, smallest[axis] - 1), st.integers(1, 2)),
    ]
    if x.is_floating_point() and x.dim() >= 3:
        if smallest[-1] > 1 and {each.size(1) for each in tensors} == {x.size(1)}:
            options.append(st.just(Conv(x.size(1))))
        if min(smallest[2:]) > 1:
            options.append(st.just(MaxPool()))
    return draw(st.one_of(options))


@st.composite
def chains(draw):
    shape = tuple(draw(st.lists(st.integers(1, 5), min_size=1, max_size=5)))
    # torch.export treats an example size of 1 as fixed.
    candidates = [axis for axis, size in enumerate(shape) if size > 1]
    axis = draw(st.none() | st.sampled_from(candidates)) if candidates else None
    flexible = {} if axis is None else {axis: (shape[axis] + draw(st.integers(1, 4)),)}
    spec = Input(shape, draw(st.sampled_from([torch.float32] * 3 + [torch.int32])), flexible)

    tensors = [spec.tensor(run) for run in range(len(spec.shapes()))]
    steps = []
    length = draw(st.integers(1, 5))
    surely_a_pad = draw(st.integers(0, length - 1))
    for position in range(length):
        steps.append(draw(pad_step(tensors) if position == surely_a_pad else any_step(tensors)))
        tensors = [steps[-1](x) for x in tensors]
        if tensors[-1].numel() > MAX_ELEMENTS:
            break
    tap = draw(st.none() | st.integers(0, len(steps) - 2)) if len(steps) > 1 else None
    return Case(
        Chain(tuple(steps), tap),
        spec,
        exact=not any(isinstance(step, Conv) for step in steps),
        target=draw(targets),
    )


@both_formats("trace", "export", "decomposed")
@sweep_settings(examples=3)
@given(case=chains())
def test_chain(case, cell):
    assume(is_exportable(case, cell))
    check(case, cell)
