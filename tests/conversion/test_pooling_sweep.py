"""Max, average and adaptive pooling against eager torch, over drawn and enumerated windows."""

import itertools
from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, note
from hypothesis import strategies as st

from harness import Case, Input, both_formats, check, sampled_cells, sweep_settings, targets


class Axis(NamedTuple):
    kernel: int
    stride: int
    padding: int
    dilation: int

    def smallest_size(self, ceil_mode):
        span = (self.kernel - 1) * self.dilation + 1
        return max(1, span - 2 * self.padding - (self.stride - 1 if ceil_mode else 0))


@st.composite
def axes(draw, dilated):
    kernel = draw(st.sampled_from([3, 2, 1, 4, 5]))
    return Axis(
        kernel,
        stride=draw(st.sampled_from([2, 1, 3, 4])),
        padding=draw(st.integers(0, kernel // 2)),
        dilation=draw(st.integers(1, 3)) if dilated else 1,
    )


@st.composite
def inputs(draw, smallest_sizes, fixed=False, **options):
    """Batched or not, with any of the axes flexible."""
    leading = draw(st.sampled_from([(2, 3), (2,), (1, 1), (1,)]))
    shape, flexible = list(leading), {}
    if not fixed and leading[0] > 1 and draw(st.booleans()):
        flexible[0] = (3, 2)
    for smallest in smallest_sizes:
        size = smallest + draw(st.integers(0, 6))
        if not fixed and draw(st.booleans()):
            # torch.export fixes an axis whose size, before or after pooling, is 1.
            size = smallest + draw(st.integers(8, 11))
            flexible[len(shape)] = (size + 1, smallest + draw(st.integers(0, 10)))
        shape.append(size)
    return Input(tuple(shape), flexible=flexible, **options)


def drawn_from(*values):
    def fill(shape):
        picks = torch.randint(len(values), shape, generator=torch.Generator().manual_seed(0))
        return torch.tensor(values)[picks]

    return fill


MAX_POOL_DATA = {
    "distinct": {},
    "negative ties": {"values": drawn_from(-3.0, -2.0, -1.0)},
    "mostly -inf": {"values": drawn_from(-torch.inf, -torch.inf, -torch.inf, -65504.0)},
    "ints": {"dtype": torch.int32},
    "lowest ints": {"dtype": torch.int32, "values": drawn_from(-(2**31), -(2**31), -70_001)},
}


@st.composite
def max_pools(draw, exported=False):
    rank = draw(st.sampled_from([2, 1, 3]))
    window = draw(st.lists(axes(draw(st.booleans())), min_size=rank, max_size=rank))
    ceil_mode, return_indices = draw(st.booleans()), draw(st.booleans())
    data = draw(st.sampled_from(list(MAX_POOL_DATA)))
    # torch pools ints in 1-D only on its way to the indices.
    return_indices |= rank == 1 and "ints" in data
    pool = getattr(torch.nn, f"MaxPool{rank}d")(
        *zip(*window, strict=True), return_indices=return_indices, ceil_mode=ceil_mode
    )
    smallest_sizes = [axis.smallest_size(ceil_mode) for axis in window]
    note(f"{data=} {return_indices=}")
    # torch.export cannot keep an axis of max_pool1d flexible, unless it returns indices.
    fixed = exported and rank == 1 and not return_indices
    x = draw(inputs(smallest_sizes, fixed, **MAX_POOL_DATA[data]))
    return Case(pool, x, target=draw(targets))


@st.composite
def avg_pools(draw):
    rank = draw(st.sampled_from([2, 1, 3]))
    window = draw(st.lists(axes(dilated=False), min_size=rank, max_size=rank))
    options = {"ceil_mode": draw(st.booleans()), "count_include_pad": not draw(st.booleans())}
    if rank > 1:
        options["divisor_override"] = draw(st.sampled_from([None, None, 1, 7, -2]))
    kernel, stride, padding, _ = zip(*window, strict=True)
    pool = getattr(torch.nn, f"AvgPool{rank}d")(kernel, stride, padding, **options)
    # In 3-D torch refuses an input smaller than the kernel, however it is padded.
    smallest_sizes = [
        axis.kernel if rank == 3 else axis.smallest_size(options["ceil_mode"]) for axis in window
    ]
    note(f"{options=}")
    return Case(pool, draw(inputs(smallest_sizes)), exact=False, target=draw(targets))


@st.composite
def adaptive_pools(draw):
    rank = draw(st.sampled_from([2, 1, 3]))
    sizes = draw(st.lists(st.integers(1, 5), min_size=rank, max_size=rank))
    if draw(st.booleans()):
        pool, data = getattr(torch.nn, f"AdaptiveAvgPool{rank}d")(sizes), None
    else:
        pool = getattr(torch.nn, f"AdaptiveMaxPool{rank}d")(sizes, draw(st.booleans()))
        data = draw(st.sampled_from(["distinct", "negative ties", "mostly -inf"]))
    note(f"{data=}")
    x = draw(inputs([1] * rank, **MAX_POOL_DATA.get(data, {})))
    return Case(pool, x, exact=data is not None, target=draw(targets))


@both_formats("trace")
@sweep_settings(examples=4)
@given(case=adaptive_pools())
def test_drawn_adaptive_pooling(case, cell):
    check(case, cell)


@both_formats("trace")
@sweep_settings(examples=8)
@given(case=max_pools() | avg_pools())
def test_drawn_traced_pooling(case, cell):
    check(case, cell)


@sampled_cells("export", "decomposed")
@sweep_settings(examples=2)
@given(case=max_pools(exported=True) | avg_pools())
def test_drawn_exported_pooling(case, cell):
    check(case, cell)


@both_formats("trace")
@pytest.mark.parametrize("pool", [F.max_pool1d, F.avg_pool1d], ids=["max", "avg"])
def test_every_small_ceil_mode_window(pool, cell):
    """One flexible model, at four sizes in a row: every remainder that these strides can leave."""
    windows = [
        (kernel, stride, padding)
        for kernel, stride in itertools.product(range(1, 5), range(2, 5))
        for padding in range(kernel // 2 + 1)
    ]
    case = Case(
        lambda x: torch.cat([pool(x, *window, ceil_mode=True) for window in windows], dim=-1),
        Input((1, 2, 4), flexible={-1: (5, 6, 7)}),
        exact=pool is F.max_pool1d,
    )
    check(case, cell)
