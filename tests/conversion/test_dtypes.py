"""Every tensor has torch's kind of dtype, also where a capture records none."""

import torch
import torch.nn.functional as F
from torch import nn

from harness import Case, Input, cases, cells, check, sampled_cells

X = Input((2, 4))
IDS = Input((2, 4), torch.int32, values=lambda shape: 49_997 + torch.arange(8).view(shape))
PIXELS = Input((2, 4), values=lambda shape: 37.0 * torch.arange(8).view(shape) - 40)


class TopKFilter(nn.Module):
    def forward(self, x):
        values, indices = x.topk(2)
        return torch.full_like(x, -100).scatter(1, indices, values)


class ClippedPositions(nn.Module):
    def forward(self, x):
        return F.hardtanh(torch.arange(x.size(1), dtype=x.dtype), 0.5, 2.5) + x


class ZerosLikeOnes(nn.Module):
    def forward(self, x):
        return torch.full_like(x, 1).new_zeros([2, 4]).masked_fill(x > 0, 0.5)


class AverageOfPaddedOnes(nn.Module):
    def forward(self, x):
        return F.avg_pool1d(F.pad(torch.full_like(x, 1), (1, 1)), 3, 1) * x


@cells("trace", "saved", "script", "frozen", "export", "decomposed", backends=["fp16"])
@cases(
    {
        "scatter": Case(TopKFilter(), X),
        "hardtanh": Case(ClippedPositions(), X),
        "new-zeros": Case(ZerosLikeOnes(), X),
        "average": Case(AverageOfPaddedOnes(), Input((1, 1, 4)), exact=False),
    }
)
def test_a_float_made_of_whole_numbers_stays_a_float(case, cell):
    check(case, cell)


@cells("saved", "export")
@cases(
    {
        "mask-or-integer": Case(lambda ids: F.pad(ids > 50_000, (1, 0)) | 4, IDS),
        "fractional-fill": Case(lambda ids: F.pad(ids, (1, 0), value=0.5), IDS),
        "uint8": Case(lambda x: F.pad(x.to(torch.uint8), (1, 0)) * 100, PIXELS),
    }
)
def test_an_integer_stays_the_integer_that_torch_has(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases(
    {
        "plain": Case(
            lambda ids: F.conv1d(ids[None].long(), torch.tensor([[[2, 1], [3, -1]]])), IDS
        ),
        "padded": Case(
            lambda ids: F.conv1d(F.pad(ids.long(), (1, 0)), torch.tensor([[[2], [3]]])), IDS
        ),
    }
)
def test_a_convolution_of_ids_is_exact(case, cell):
    check(case, cell)


def bigram_hash(ids):
    return (F.pad(ids, (1, 0))[:, :-1] * 50257 + ids).float()


@cells("saved", backends=["fp32"])
@cases({"bigram-hash": Case(bigram_hash, IDS)})
def test_padded_ids_overflow_as_int32_does(case, cell):
    """Core ML has no int64, so the most that a model can give is torch's result for int32 ids."""
    (ids,) = case.judged_inputs[0].tensors
    assert not torch.equal(bigram_hash(ids), bigram_hash(ids.long()))
    check(case, cell)
