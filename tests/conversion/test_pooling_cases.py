"""Chosen pooling models against eager torch: one for each kind of fault, and their neighbours."""

import coremltools as ct
import torch
import torch.nn.functional as F
from torch import nn

from harness import (
    Case,
    Input,
    cases,
    cells,
    check,
    check_refused,
    sampled_cells,
)

# The patches' own tests cover these kinds under export without decompositions.
traced_and_decomposed = sampled_cells("trace", "decomposed")
IMAGE = Input((1, 2, 6, 7))
FLEXIBLE_IMAGE = Input((1, 2, 6, 7), flexible={2: (9, 4), 3: (8, 5)})


def avg_case(model, inputs, **options):
    return Case(model, inputs, exact=False, **options)


def ascending(shape):
    return torch.arange(torch.Size(shape).numel()).reshape(shape) % 1000


UNBATCHED = Case(
    lambda a, b, c: (F.max_pool1d(a, 2), F.max_pool2d(b, 2), F.max_pool3d(c, 2)),
    (Input((3, 6)), Input((3, 6, 6)), Input((2, 4, 4, 6))),
)


@traced_and_decomposed
def test_unbatched(cell):
    check(UNBATCHED, cell)


def max_spellings(x):
    return (
        F.max_pool2d(x, 2),
        F.max_pool2d(x, (2,)),
        F.max_pool2d(x, 3, 2, (1,)),
        F.max_pool2d(x, 3, [], dilation=(2,)),
        F.max_pool2d(input=x, ceil_mode=True, kernel_size=4),
        torch.max_pool2d(x, padding=1, kernel_size=[2, 3]),
        torch.ops.aten.max_pool2d.default(x, kernel_size=[3], dilation=[1]),
    )


def avg_spellings(x):
    return (
        F.avg_pool2d(x, (2,)),
        F.avg_pool2d(x, 3, 2, (1,)),
        F.avg_pool2d(x, count_include_pad=False, padding=1, kernel_size=3),
    )


@sampled_cells("trace", "export")
@cases(
    {
        "max": Case(max_spellings, Input((3, 6, 6))),
        "avg": avg_case(avg_spellings, Input((3, 6, 6))),
    }
)
def test_argument_spellings(case, cell):
    check(case, cell)


@traced_and_decomposed
@cases(
    {
        "unpadded-axes": Case(
            lambda x: (
                F.max_pool2d(x, 1, 2, ceil_mode=True),
                F.max_pool2d(x, (3, 1), 2, (1, 0), ceil_mode=True),
            ),
            Input((1, 1, 8, 8)),
        ),
        "flexible-3d": Case(
            nn.MaxPool3d(2, 2, 1, ceil_mode=True), Input((1, 1, 4, 4, 7), flexible={-1: (8, 9)})
        ),
    }
)
def test_ceil_mode_last_window(case, cell):
    check(case, cell)


@traced_and_decomposed
@cases(
    {
        "ceil-2d": avg_case(nn.AvgPool2d(2, 2, ceil_mode=True), Input((1, 1, 3, 3))),
        "ceil-padded-flexible-3d": avg_case(
            nn.AvgPool3d(3, 2, 1, ceil_mode=True), Input((1, 2, 4, 5, 6), flexible={2: (5, 7)})
        ),
        "override": avg_case(nn.AvgPool2d(2, divisor_override=3), IMAGE),
    }
)
def test_average_divisor(case, cell):
    check(case, cell)


@traced_and_decomposed
@cases({"2d": Case(nn.MaxPool2d(3, dilation=2), Input((1, 2, 9, 9)))})
def test_dilation(case, cell):
    check(case, cell)


@traced_and_decomposed
@cases(
    {
        "only-indices-flexible": Case(
            lambda x: F.max_pool2d(x, 2, return_indices=True)[1], FLEXIBLE_IMAGE
        ),
        "past-2048": Case(nn.MaxPool2d(3, 1, 1, return_indices=True), Input((1, 1, 50, 60))),
    }
)
def test_indices(case, cell):
    check(case, cell)


@traced_and_decomposed
@cases(
    {
        "max": Case(nn.MaxPool2d(2, 2), Input((1, 2, 4, 6), torch.int32)),
        "avg": Case(
            lambda x: F.avg_pool2d(x.long(), 3, 2, 1, ceil_mode=True, count_include_pad=False),
            Input((2, 4, 6), torch.int32),
        ),
    }
)
def test_integers(case, cell):
    check(case, cell)


@cells("decomposed", backends=["fp16"])
@cases(
    {
        "long-signal": Case(
            nn.MaxPool1d(3, 2, 1, return_indices=True),
            Input((1, 1, 70_000), flexible={-1: (40_001,)}),
            target=ct.target.iOS17,
        ),
        "unbatched-ints-past-fp32": Case(
            nn.MaxPool1d(3, 2, 1, return_indices=True),
            Input((2, 9), torch.int64, values=lambda shape: ascending(shape) - 2**30),
            target=ct.target.iOS18,
        ),
    }
)
def test_ints_survive_16_bit_casts(case, cell):
    check(case, cell)


@cells("trace", backends=["fp16"])
@cases(
    {
        "int8": Case(
            lambda x: F.max_pool2d(x.to(torch.int8), 2, 1, 1, 3).int(),
            Input((1, 2, 4), torch.int32, values=lambda shape: -ascending(shape)),
            target=ct.target.iOS17,
        ),
        "uint8": Case(
            lambda x: F.max_pool2d(x.to(torch.uint8), 3, 2, 1).int(),
            Input((1, 2, 9, 9), torch.int32, values=ascending),
            target=ct.target.iOS17,
        ),
        "half-max": Case(
            nn.MaxPool2d(3, 2, 1, 2, return_indices=True),
            Input((1, 2, 6, 7), torch.float16),
            target=ct.target.iOS16,
        ),
        "half-avg": avg_case(
            lambda x: (
                F.avg_pool2d(x.half(), 3, 2, 1, ceil_mode=True),
                F.avg_pool2d(x.half(), 2, divisor_override=1),
            ),
            Input((1, 2, 6, 7), values=lambda shape: 36 * (ascending(shape) % 7)),
            target=ct.target.iOS16,
        ),
    }
)
def test_narrow_dtypes(case, cell):
    check(case, cell)


class Scripted(nn.Module):
    def forward(self, x):
        values, indices = F.max_pool2d_with_indices(x, 2, ceil_mode=True)
        return values, indices, F.max_pool2d(x, 2, dilation=2), F.max_pool1d(x[0], 2)


class ScriptedAdaptive(nn.Module):
    def __init__(self):
        super().__init__()
        self.average, self.largest = nn.AdaptiveAvgPool2d(2), nn.AdaptiveMaxPool2d((3, 1))

    def forward(self, x):
        return self.average(x), self.largest(x)


def pad_then_average(x):
    padded = F.pad(x, (1, 2))
    return padded, F.avg_pool2d(padded, 3, 2, 1, ceil_mode=True)


def channels_last(pool):
    return lambda x: pool(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


@sampled_cells("script")
@cases({"max": Case(Scripted(), IMAGE), "adaptive": avg_case(ScriptedAdaptive(), IMAGE)})
def test_scripted(case, cell):
    check(case, cell)


@sampled_cells("trace")
@cases(
    {
        "enumerated-shapes": Case(
            nn.MaxPool2d(2, 2, 1, 2, return_indices=True, ceil_mode=True),
            Input((1, 2, 6, 7), flexible={2: (9,), 3: (8,)}, enumerated=True),
        ),
        "after-zero-pad": Case(lambda x: F.max_pool2d(F.pad(x, (1, 2)), 3, 1, 1, 2), IMAGE),
        "avg-of-a-padded-output": avg_case(pad_then_average, IMAGE),
        "between-transposes": Case(channels_last(nn.MaxPool2d(2, 1, 1, 2)), Input((1, 5, 6, 2))),
        "ints-between-transposes": Case(
            channels_last(nn.MaxPool2d(3, 1, 1)), Input((1, 5, 6, 2), torch.int32)
        ),
        "unbatched-twice": Case(
            nn.Sequential(nn.MaxPool2d(2), nn.MaxPool2d(2, 1)), Input((2, 6, 8))
        ),
        "window-of-padding-only": Case(
            nn.MaxPool2d(2, 1, 1, dilation=3, return_indices=True), Input((1, 2, 4))
        ),
        "kernel-of-one": Case(nn.MaxPool2d(1, dilation=2, return_indices=True), IMAGE),
        "gather-by-indices": Case(
            lambda x: x.flatten(2).gather(2, F.max_pool2d_with_indices(x, 2)[1].flatten(2)), IMAGE
        ),
    }
)
def test_unusual_models(case, cell):
    check(case, cell)


@sampled_cells("trace")
@cases(
    {
        "max1d": Case(lambda x: F.max_pool1d(x, x.shape[1:]), Input((2, 5), flexible={1: (8, 2)})),
        "max-one-axis": Case(lambda x: F.max_pool2d(x, (x.size(2), 1), 1), FLEXIBLE_IMAGE),
        "avg2d": avg_case(lambda x: F.avg_pool2d(x, x.shape[2:]), FLEXIBLE_IMAGE),
    }
)
def test_global_pooling_of_a_flexible_axis(case, cell):
    check(case, cell)


@sampled_cells("trace")
@cases(
    {
        "half-an-axis": Case(lambda x: F.max_pool2d(x, (x.size(2) // 2, 1)), FLEXIBLE_IMAGE),
        "global-dilated": Case(
            lambda x: F.max_pool2d(x, x.shape[2:], dilation=2, ceil_mode=True), FLEXIBLE_IMAGE
        ),
        "global-with-indices": Case(
            lambda x: F.max_pool2d(x, x.shape[2:], return_indices=True), FLEXIBLE_IMAGE
        ),
    }
)
def test_run_time_kernel_is_refused(case, cell):
    check_refused(case, cell, match="max_pool2d.*run time.*fixed input")
