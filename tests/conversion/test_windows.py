"""Adaptive pooling, unpooling, folding and other ops that lay out windows, against eager torch."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from harness import Case, Input, both_formats, cases, check, sampled_cells

IMAGE = Input((2, 2, 5, 7))
FLEXIBLE_IMAGE = Input((2, 2, 6, 8), flexible={0: (3, 2), 2: (9, 4), 3: (5, 12)})


def seeded(kind, *args, **kwargs):
    torch.manual_seed(0)
    return kind(*args, **kwargs)


@sampled_cells("trace", "decomposed")
@cases(
    {
        "global-3d": Case(nn.AdaptiveAvgPool3d(1), Input((1, 2, 3, 4, 5)), exact=False),
        "indices": Case(nn.AdaptiveMaxPool2d(2, return_indices=True), IMAGE),
        "flexible": Case(nn.AdaptiveAvgPool2d((2, 2)), FLEXIBLE_IMAGE, exact=False),
    }
)
def test_adaptive_pooling(case, cell):
    check(case, cell)


@both_formats("trace")
@cases(
    {
        "from-another-input": Case(
            lambda x, y: F.adaptive_max_pool2d(x, y.shape[1:], return_indices=True),
            (IMAGE, Input((1, 2, 3), flexible={1: (4, 8), 2: (7, 1)})),
        ),
        "one-axis-kept": Case(nn.AdaptiveAvgPool2d((None, 3)), FLEXIBLE_IMAGE, exact=False),
    }
)
def test_flexible_adaptive_output_size(case, cell):
    check(case, cell)


def unpool(x):
    pooled = F.max_pool2d(x, 2, 2, return_indices=True)
    rows = F.max_pool1d(x[0], 3, 2, 1, return_indices=True)
    return F.max_unpool2d(*pooled, 2, 2), F.max_unpool1d(*rows, 3, 2, 1, [x.size(-1)])


# torch cannot trace the functional max_unpool.
@sampled_cells("export", "decomposed")
@cases({"1d-and-2d": Case(unpool, Input((1, 2, 4, 6)))})
def test_unpool(case, cell):
    check(case, cell)


@sampled_cells("trace", "export")
@cases(
    {
        "no-padding": Case(
            seeded(nn.ConvTranspose2d, 2, 2, 3, stride=2, output_padding=1), IMAGE, exact=False
        ),
        "flexible-3d": Case(
            seeded(nn.ConvTranspose3d, 2, 2, 2, 3, (0, 1, 1), output_padding=(2, 2, 1), groups=2),
            Input((1, 2, 2, 3, 4), flexible={-1: (6,)}),
            exact=False,
        ),
    }
)
def test_output_padding(case, cell):
    check(case, cell)


def unfold_and_fold(x):
    window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (0, 1), "stride": (3, 2)}
    return F.fold(F.unfold(x, **window), x.shape[2:], **window)


@both_formats("trace")
@cases(
    {
        "flexible-batch": Case(nn.Unfold((2, 3)), Input((2, 5, 3, 4), flexible={0: (1, 3)})),
        "overlap": Case(nn.Fold((4, 4), 3, padding=1), Input((2, 18, 16)), exact=False),
        "gaps": Case(nn.Fold((6, 6), 2, stride=3), Input((1, 4, 4))),
        "there-and-back": Case(unfold_and_fold, FLEXIBLE_IMAGE, exact=False),
    }
)
def test_fold_and_unfold(case, cell):
    check(case, cell)


@sampled_cells("trace", "export", "decomposed")
@cases(
    {"ids": Case(lambda x: pad_sequence([x[:2], x], padding_value=50257), Input((4,), torch.int32))}
)
def test_pad_sequence(case, cell):
    check(case, cell)
