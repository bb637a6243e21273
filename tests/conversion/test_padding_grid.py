"""Padding against eager torch: modes, axes, amounts, dtypes, shapes and entry points.

A model returns several pads of its input, because each conversion has a fixed cost.
"""

import coremltools as ct
import pytest
import torch
from torch import nn
from torch.nn.functional import pad

from harness import (
    Case,
    Input,
    cases,
    cells,
    check,
    check_refused,
    convert,
    sampled_cells,
)

MODES = ("constant", "reflect", "replicate", "circular")
aten = torch.ops.aten


def pads(mode, *amounts, value=None):
    return lambda x: tuple(pad(x, each, mode, value) for each in amounts)


def in_every_mode(amounts):
    return lambda x: tuple(pad(x, amounts(x), mode) for mode in MODES)


def conv(kind, mode, padding=1):
    torch.manual_seed(0)
    return kind(2, 2, 3, padding=padding, padding_mode=mode)


class Branches(nn.Module):
    def __init__(self, *branches):
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, x):
        return tuple(branch(x) for branch in self.branches)


@sampled_cells("trace", "export", "decomposed")
@cases(
    {
        mode: Case(
            pads(mode, (0, 0, 0, 0, 0, 2), (-1, 2, 1, -2, 2, 1)),
            Input((1, 2, 4, 5, 6)),
        )
        for mode in MODES
    }
)
def test_three_axes(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases(
    {
        "lowest-rank": Case(
            lambda x: (pad(x[0], (2, -1), value=3), *in_every_mode(lambda _: (2, -1))(x)),
            Input((2, 4)),
        ),
        "unbatched-3d": Case(in_every_mode(lambda _: (0, 0, 1, 2, 2, 1)), Input((1, 3, 5, 6))),
        "every-axis": Case(
            pads("constant", (1, 0, 0, 1, -1, 2, 1, -1, 2, 1), value=-2.5), Input((1, 2, 3, 2, 3))
        ),
        "zero-amounts": Case(
            lambda x: (*in_every_mode(lambda _: (0, 0))(x), aten.constant_pad_nd(x, [0] * 6)),
            Input((2, 3, 4)),
        ),
        "only-negative": Case(in_every_mode(lambda _: (-1, -2)), Input((2, 5, 6))),
        "input-cropped-away": Case(
            lambda x: (
                pad(x, (-4, 2), value=1.5),
                pad(x, (-5, 3), "reflect"),
                pad(x, (3, -5), "replicate"),
            ),
            Input((1, 2, 4)),
        ),
        "widest": Case(
            lambda x: (pad(x, (2, 2), "reflect"), pad(x, (3, 3), "circular")), Input((1, 2, 3))
        ),
        "wider": Case(pads("replicate", (3, 3), (5, 5), (0, 0, 7, 0)), Input((1, 2, 3))),
        "aten-ops": Case(
            lambda x: (
                aten.reflection_pad3d(x, [1, 2, 0, 1, 2, 1]),
                aten.replication_pad3d(x, [1, 2, 0, 1, 2, 1]),
                aten.reflection_pad2d(x, [-1, 2, 1, 0]),
                aten.replication_pad1d(x[0], [7, -1]),
                aten.constant_pad_nd(x, [1, -1], 2),
            ),
            Input((2, 4, 5, 6)),
        ),
        "empty-input": Case(lambda x: pad(x[:, :0], (1, 2), value=2.0), Input((2, 3))),
        "empty-int-input": Case(
            lambda x: pad(x[:, :0], (1, 200), value=2), Input((2, 3), torch.int32)
        ),
        "constant-input": Case(
            lambda x: tuple(
                x + pad(torch.arange(6.0).reshape(1, 2, 3), (2, -1), mode) for mode in MODES
            ),
            Input((1, 2, 4)),
        ),
    }
)
def test_amounts(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases(
    {
        kind.__name__: Case(
            Branches(*(conv(kind, mode) for mode in MODES[1:]), conv(kind, "circular", 0)),
            Input((1, 2, 4, 5, 6)[: rank + 2]),
            exact=False,
        )
        for rank, kind in enumerate((nn.Conv1d, nn.Conv2d, nn.Conv3d), start=1)
    }
)
def test_conv_padding_mode(case, cell):
    check(case, cell)


def pad_ids(ids):
    return (
        pad(ids, (1, 0), value=50257),
        pad(ids, (-1, 2, 1, 0), value=-2.7),
        *(pad(ids, (2, 1, 1, 0), mode) for mode in MODES[1:]),
    )


def pad_mask(x):
    mask = x > 0
    return ~pad(mask, (1, 0)), ~pad(mask, (-4, 2), value=0.5), ~pad(mask, (2, 1), "circular")


def pad_complex(x):
    z = torch.complex(x, -2 * x)
    padded = [pad(z, (1, 2), value=2.0), *(pad(z, (-1, 2), mode) for mode in MODES[1:])]
    return tuple(part(each) for each in padded for part in (torch.real, torch.imag))


@sampled_cells("trace", "export", "decomposed")
@cases(
    {
        "int32": Case(pad_ids, Input((1, 3, 4), torch.int32)),
        "bool": Case(pad_mask, Input((1, 2, 4))),
    }
)
def test_dtypes(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases({"complex": Case(pad_complex, Input((1, 2, 4), flexible={-1: (6,)}))})
def test_complex(case, cell):
    check(case, cell)


@cells("decomposed", backends=["fp16"])
@pytest.mark.parametrize("mode", MODES)
def test_decomposed_complex(mode, cell):
    case = Case(lambda x: torch.imag(pad(torch.complex(x, -x), (1, 2), mode)), Input((2, 4)))
    if mode != "circular":
        check(case, cell)
    else:
        check_refused(case, cell, match="complex.*run_decompositions")


@cells("trace", "decomposed", backends=["fp16"])
@cases(
    {
        "int32-iOS17": Case(pad_ids, Input((1, 3, 4), torch.int32), target=ct.target.iOS17),
        "int64-iOS18": Case(
            pads("circular", (2, 1)),
            Input((3, 4), torch.int64, flexible={-1: (7,)}),
            target=ct.target.iOS18,
        ),
        "bool-iOS18": Case(pad_mask, Input((1, 2, 4)), target=ct.target.iOS18),
        "fp16-input": Case(
            pads("reflect", (2, -1, 0, 0, 1, 0)),
            Input((1, 2, 3, 4), torch.float16),
            target=ct.target.iOS16,
        ),
        "uint8-iOS17": Case(
            lambda x: pad((x > 0).to(torch.uint8), (1, 2), value=255).to(torch.int32),
            Input((2, 3)),
            target=ct.target.iOS17,
        ),
        "fill-beyond-fp32": Case(
            lambda ids: (pad(ids, (1, 0), value=2**24 + 1), pad(ids, (0, 1), value=2**31 - 1)),
            Input((3,), torch.int32),
        ),
        # From iOS16 on, the output itself has the type fp16.
        "fill-beyond-fp16": Case(
            pads("constant", (1, 2), value=-1e9), Input((2, 3)), target=ct.target.iOS15
        ),
        "axis-beyond-int16": Case(
            lambda x: pad(x, (0, 40_000 - x.size(-1))),
            Input((1, 33_000), flexible={-1: (70_000,)}),
            target=ct.target.iOS17,
        ),
    }
)
def test_mlprogram_precision(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases({"nan": Case(pads("constant", (1, 2), (2, -1), value=float("nan")), Input((2, 3)))})
def test_nan_fill(case, cell):
    check(case, cell)


@cells("saved", "export")
@cases({"-inf": Case(pads("constant", (1, 2), (2, -1), value=-float("inf")), Input((2, 3)))})
def test_infinite_fill(case, cell):
    check(case, cell)


@sampled_cells("trace", "export", "decomposed")
@cases(
    {
        "fixed-amounts": Case(
            in_every_mode(lambda _: (2, -1, 1, 2)),
            Input((2, 4, 5), flexible={1: (3, 6), 2: (9, 3)}),
        ),
        "to-a-length": Case(
            in_every_mode(lambda x: (1, 8 - x.size(-1))), Input((2, 6), flexible={-1: (5, 7)})
        ),
    }
)
def test_flexible_shapes(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases(
    {
        "to-a-multiple": Case(
            lambda x: (pad(x, (0, -x.size(0) % 4)), pad(x, (-x.size(0) % 3, 0), value=2.0)),
            Input((5,), flexible={0: (1, 4, 6)}),
        ),
        "turns-negative": Case(
            in_every_mode(lambda x: (1, 8 - x.size(-1))), Input((2, 6), flexible={-1: (8, 11)})
        ),
        "rank-1-turns-negative": Case(
            lambda x: pad(pad(x, (0, 6 - x.size(0))), (1, 1)), Input((4,), flexible={0: (6, 9)})
        ),
        "ids-to-a-length": Case(
            lambda ids: pad(ids, (40 - ids.size(-1), 0), value=50257),
            Input((4, 6), torch.int32, flexible={0: (1, 2), 1: (40, 45)}),
        ),
        "centred-on-an-early-axis": Case(
            in_every_mode(lambda x: (0, 0, 0, 0, (12 - x.size(2)) // 2, (13 - x.size(2)) // 2)),
            Input((1, 2, 8, 2, 3), flexible={2: (7, 15)}),
        ),
        "replicate-on-a-short-axis": Case(
            pads("replicate", (3, 2)), Input((1, 2, 4), flexible={-1: (1, 2)})
        ),
        "reflect-on-an-axis-of-one": Case(
            lambda x: pad(x, (0, x.size(-1) - 1), "reflect"), Input((2, 3), flexible={-1: (1,)})
        ),
        "enumerated": Case(
            lambda x: (pad(x, (0, 5 - x.size(-1))), pad(x, (4, 0), "replicate")),
            Input((2, 4), flexible={-1: (2, 7)}, enumerated=True),
        ),
        "amount-from-another-input": Case(
            lambda x, y: pad(x, (0, y.size(-1) - x.size(-1))),
            (Input((2, 5)), Input((2, 7), flexible={-1: (3, 5)})),
        ),
        "size-as-fill": Case(
            lambda x: torch.constant_pad_nd(x, (1, -1, 0, 1), x.size(-1)),
            Input((2, 4), flexible={-1: (7,)}),
        ),
    }
)
def test_run_time_amounts(case, cell):
    check(case, cell)


class Scripted(nn.Module):
    def forward(self, x):
        return (
            pad(x, [0, 6 - x.size(-1)], value=1.0),
            pad(x, [2, -1, 1, 0], mode="circular"),
            pad(x, [-x.size(-1) % 2, 1], mode="reflect"),
        )


@cells("script")
@cases({"scripted": Case(Scripted(), Input((2, 3, 4), flexible={-1: (7,)}))})
def test_scripted(case, cell):
    check(case, cell)


@sampled_cells("trace", "export", "decomposed")
@cases(
    {
        "2d": Case(
            lambda x: (pad(x, (1, 2, 0, 1), value=3.5), pad(x, (1, 2, 0, 1), "reflect").flatten(1)),
            Input((1, 3, 5, 6), memory_format=torch.channels_last),
        )
    }
)
def test_channels_last(case, cell):
    check(case, cell)


@cells("export", backends=["fp16"])
def test_channels_last_is_refused_where_strides_are_read(cell):
    case = Case(
        lambda x: pad(x, (1, 1)).as_strided((2, 2), (1, 2)),
        Input((1, 3, 5, 6), memory_format=torch.channels_last),
    )
    check_refused(case, cell, match="non-contiguous dim order.*contiguous example")


@cells("trace", "export", backends=["fp16"])
@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case(pads("constant", (-2, -2)), Input((3, 4))), "removes all of axis 1.*empty"),
        (Case(pads("circular", (-4, 0)), Input((3, 4))), "removes all of axis 1.*empty"),
        (Case(pads("constant", (1, 0), value=2**40), Input((3,), torch.int64)), "fits in int32"),
    ],
    ids=["empty-result", "empty-circular", "fill-beyond-int32"],
)
def test_refusals(case, message, cell):
    check_refused(case, cell, match=message)


class ReflectByThree(nn.Module):
    def forward(self, x):
        return pad(x, [3, 0], mode="reflect")


@cells("script", backends=["fp16"])
def test_reflection_that_torch_rejects_is_refused(cell):
    # Scripting never runs the model, so torch has no chance to object.
    case = Case(ReflectByThree(), Input((2, 3)))
    with pytest.raises(ValueError, match="Cannot pad axis 1 of size 3 by 3 in reflect mode"):
        convert(case, cell)
