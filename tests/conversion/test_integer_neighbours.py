"""A padded mask stays a mask and padded ids stay ids, so what follows has to take them."""

import coremltools as ct
import torch
import torch.nn.functional as F

from harness import Case, Input, cases, cells, check, sampled_cells

IDS = Input((2, 3), torch.int32)
SMALL_INTS = Input((1, 4, 2, 2), torch.int32, values=lambda shape: torch.arange(16).view(shape) - 7)


def after_a_mask(x):
    mask = F.pad(x > 0, (1, 1))
    return (
        ~mask.roll(1, -1),
        ~mask.unfold(-1, 3, 1),
        ~mask.amax(-1),
        ~torch.maximum(mask, mask.flip(0)),
        mask.sort(-1).values,
        mask.cumsum(-1),
        mask.sum(-1),
    )


def after_small_ints(x):
    x = F.pad(x, (1, 1))
    return x.abs().sqrt(), x.sigmoid(), x.exp2(), x.logsumexp(-1), x.relu(), F.pixel_shuffle(x, 2)


@sampled_cells("trace", "export")
@cases(
    {
        "mask": Case(after_a_mask, Input((2, 3))),
        "ints": Case(after_small_ints, SMALL_INTS, exact=False),
    }
)
def test_ops_after_a_pad(case, cell):
    check(case, cell)


def beside_created_tensors(ids):
    created = [torch.zeros(2, 1, dtype=torch.int32), ids.new_ones(2, 1), torch.full((2, 1), 70_001)]
    return torch.cat([*created, ids], 1)


@sampled_cells("trace", "decomposed")
@cases({"cat": Case(beside_created_tensors, IDS)})
def test_ids_stay_exact_beside_created_tensors(case, cell):
    check(case, cell)


def moved_ids(ids):
    index = torch.tensor([2, 0, 1])
    return ids[0][index], torch.gather(ids, 1, index.expand(2, 3)), ids[:1, :1].squeeze()


def flatten_and_pad(x):
    x = x.flatten()
    return F.pad(x, (0, 70_000 - x.size(0)))


@cells("trace", backends=["fp16"])
@cases(
    {
        "data": Case(moved_ids, IDS, target=ct.target.iOS17),
        "product-of-sizes": Case(
            flatten_and_pad, Input((8, 8), flexible={0: (200,), 1: (200,)}), target=ct.target.iOS17
        ),
        "adaptive-indices": Case(
            lambda x: F.adaptive_max_pool2d(x, 3, return_indices=True),
            Input((1, 8, 8), flexible={1: (200,), 2: (200,)}),
            target=ct.target.iOS17,
        ),
    }
)
def test_nothing_large_is_narrowed_to_16_bits(case, cell):
    check(case, cell)


@sampled_cells("trace")
@cases({"spectrum": Case(lambda x: torch.fft.rfft(x)[:, [2, 0]].abs(), Input((2, 6)), exact=False)})
def test_index_of_a_complex_tensor(case, cell):
    check(case, cell)
