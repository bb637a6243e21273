"""Zeros, infinities, NaN, empty axes and what fp16 cannot hold, around a pad or a pool."""

from math import inf, nan

import coremltools as ct
import torch
import torch.nn.functional as F
from torch import nn

from harness import Case, Input, both_formats, cases, cells, check

X = Input((2, 4))
COUNTS = Input((2, 4), torch.int32, values=lambda shape: torch.arange(8).view(shape) % 3)


def planting(shape, *values):
    """An input that holds these values among ordinary ones."""

    def planted(shape):
        data = torch.arange(torch.Size(shape).numel()) % 5 / 4
        data[1 : 2 * len(values) : 2] = torch.tensor(values)
        return data.view(shape)

    return Input(shape, values=planted)


def poles(x):
    return x.log(), x.rsqrt(), x.reciprocal()


@both_formats("trace", "export")
@cases(
    {
        "ints": Case(poles, COUNTS, exact=False),
        "mask": Case(lambda x: poles(F.pad(x > 0, (1, 0))), X),
        "floats": Case(lambda x: poles(F.pad(x.abs(), (1, 0))), X, exact=False),
    }
)
def test_a_pole_at_zero_is_infinite(case, cell):
    check(case, cell)


@both_formats("trace", "export")
@cases(
    {
        "fill": Case(lambda x: F.pad(x, (1, 2), value=-inf), X),
        "fill-compared": Case(lambda x: F.pad(x, (1, 2), value=-inf) == -inf, X),
        "unfold": Case(nn.Unfold(2, padding=1), planting((1, 2, 3, 3), inf, -inf)),
        "fold": Case(nn.Fold((3, 4), 2), planting((1, 4, 6), -inf)),
    }
)
def test_an_infinity_stays_one_in_its_place(case, cell):
    check(case, cell)


# From iOS16 on, an fp16 model's outputs are fp16 too, and cannot hold such a fill.
@cells("saved", "export", backends=["fp16"])
@cases({"cropped": Case(lambda x: F.pad(0 * x, (1, -1), value=-1e9), X, target=ct.target.iOS15)})
def test_a_fill_beyond_fp16(case, cell):
    check(case, cell)


SHRINKING = Input((2, 7), flexible={-1: (4,)})


@both_formats("trace")
@cases(
    {
        "empty": Case(lambda x: torch.cat([x, F.pad(x, (-2, -2))], -1), SHRINKING),
        "only-fill": Case(lambda x: F.pad(x, (-4, 2), value=3.0), SHRINKING),
    }
)
def test_a_crop_of_a_whole_flexible_axis(case, cell):
    check(case, cell)


def indices(x):
    return (
        F.max_pool2d(x, 2, return_indices=True)[1],
        F.adaptive_max_pool2d(x, (1, 3), return_indices=True)[1],
    )


@both_formats("trace", "export")
@cases(
    {
        "equal-in-fp16": Case(
            indices,
            Input((1, 1, 2, 4), values=lambda shape: 1 + 1e-5 * torch.arange(8).view(shape)),
        ),
        "nan": Case(indices, planting((1, 1, 2, 4), nan, 9.0, nan)),
    }
)
def test_the_index_of_a_maximum(case, cell):
    check(case, cell)
