"""What stays wrong: each is a limit of the format, or upstream's own behaviour.

patches/README.md lists them for users. Each is a strict expected failure, so that a fix is noticed.
"""

from math import inf

import coremltools as ct
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from coreml_conformance.judgement import NotRight
from harness import Case, Input, cases, cells, check

stays_wrong = pytest.mark.xfail(strict=True, raises=NotRight, reason="a known limit")


def holding(*values):
    data = torch.tensor(values)
    return Input(tuple(data.shape), data.dtype, values=lambda shape: data)


def at_ios17(model, inputs):
    return Case(model, inputs, exact=False, target=ct.target.iOS17)


def attend_to_the_first(x):
    mask = torch.tensor([[True, False]])
    return F.scaled_dot_product_attention(x[:1] + 200, x, x, mask)


def convolve_and_divide(x):
    weight = torch.tensor([1.0, -1.0, 1.0, 1.0]).view(2, 2, 1, 1)
    return F.conv2d(x, weight) / torch.tensor([0.0, 1.0]).view(1, 2, 1, 1)


class ComputedLinspace(nn.Module):
    def forward(self, x):
        return torch.linspace(0, x.size(0), 50, dtype=torch.int32)


@stays_wrong
@cells("trace", backends=["fp16"])
@cases(
    {
        "overflow": at_ios17(lambda x: x * x / 1000, holding(300.0)),
        "large-fill": at_ios17(lambda x: F.pad(x, (1, 0), value=-1e9), holding(1.0)),
        "rounding": at_ios17(lambda x: x * 3 > 3, holding(1.00001)),
        "remainder": at_ios17(lambda x: x % 0.7, holding(1000.0)),
        "high-norm": at_ios17(lambda x: torch.linalg.vector_norm(x, 6), holding(30.0, -20.0)),
        "small-expm1": at_ios17(lambda x: x.expm1() / x, holding(2e-4)),
        "guarded-log": at_ios17(lambda x: x.log() + 1, holding(0.0)),
        "guarded-reciprocal": at_ios17(lambda x: 1 / x + 1, holding(1e-3)),
        "guarded-clamp": at_ios17(lambda x: x.clamp(min=0) - 1, holding(inf)),
    }
)
def test_in_fp16(case, cell):
    check(case, cell)


@stays_wrong
@cells("saved", backends=["fp32"])
@cases(
    {
        "no-int64": at_ios17(lambda ids: (ids * 50257).float(), holding(50_000)),
        "large-score": at_ios17(attend_to_the_first, holding([0.0], [200.0])),
        "small-log1p": at_ios17(lambda x: x.log1p() / x, holding(1e-8)),
        "convolution-by-zero": at_ios17(convolve_and_divide, holding([[[1.0]], [[2.0]]])),
        "integer-or-mask": Case(lambda ids: (ids > 2) | ids, holding(6)),
    }
)
def test_in_fp32(case, cell):
    check(case, cell)


@stays_wrong
@cells("trace", backends=["nn"])
@cases({"past-2-to-the-24": Case(lambda ids: ids + 1, holding(2**24))})
def test_in_a_neuralnetwork(case, cell):
    check(case, cell)


@stays_wrong
@cells("script", backends=["fp32"])
@cases({"linspace": Case(ComputedLinspace(), Input((49,), flexible={0: range(2, 40)}))})
def test_in_a_script(case, cell):
    check(case, cell)


@stays_wrong
@cells("trace", backends=["fp32"])
def test_dropout_in_training_mode(cell):
    check(Case(lambda x: F.dropout(x, 1.0, training=True), Input((2, 3))), cell)


@pytest.mark.xfail(strict=True, raises=(NotRight, RuntimeError), reason="a known limit")
@cells("trace", backends=["fp32"])
def test_a_squeeze_of_a_flexible_axis(cell):
    check(Case(lambda x: x.squeeze(), Input((2, 3), flexible={0: (1,)})), cell)
