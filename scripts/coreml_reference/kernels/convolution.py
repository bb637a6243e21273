"""Convolution and its transpose, on (batch, channels, *spatial axes)."""

from collections.abc import Sequence
from math import prod

import numpy as np

from coreml_reference.arrays import Array, Pads, last_axes
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.windows import same_pads, spans, windows


def convolve(
    x: Array,
    weight: Array,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Pads | str,
    groups: int,
) -> Array:
    """`weight` is (outputs, inputs / groups, *kernel); `pads` may be "same" or "same_lower"."""
    rank, reach = x.ndim - 2, spans(weight.shape[2:], dilations)
    if x.shape[1] != weight.shape[1] * groups:
        raise ValueError(f"{x.shape[1]} channels for weights {weight.shape} in {groups} groups")
    if isinstance(pads, str):
        pads = same_pads(x.shape[2:], reach, strides, lower=pads == "same_lower")
    patches = windows(pad_constant(x, pads, 0), reach, strides)
    patches = patches[last_axes(slice(None, None, d) for d in dilations)]
    sizes = patches.shape[2 : 2 + rank]
    patches = np.moveaxis(patches, range(2, 2 + rank), range(-rank, 0))
    columns = patches.reshape(len(x), groups, -1, prod(sizes))
    result: Array = weight.reshape(groups, len(weight) // groups, -1) @ columns
    return result.reshape(len(x), len(weight), *sizes)


def convolve_transposed(
    x: Array,
    weight: Array,
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Pads | str,
    groups: int,
    sizes: Sequence[int] = (),
) -> Array:
    """`weight` is (inputs, outputs / groups, *kernel); `sizes` are the result's, if given."""
    kernel, given = weight.shape[2:], x.shape[2:]
    reach = spans(kernel, dilations)
    starts = [(n - 1) * stride + 1 for n, stride in zip(given, strides, strict=True)]
    full = [n + r - 1 for n, r in zip(starts, reach, strict=True)]
    if isinstance(pads, str):
        sizes = sizes or [n * stride for n, stride in zip(given, strides, strict=True)]
        pads = same_pads(sizes, reach, strides, lower=pads == "same_lower")
    sizes = sizes or [n - sum(pair) for n, pair in zip(full, pads, strict=True)]
    kept = [slice(before, before + n) for (before, _), n in zip(pads, sizes, strict=True)]

    grouped = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2)
    taps = grouped @ x.reshape(len(x), groups, -1, prod(given))
    taps = taps.reshape(len(x), -1, *kernel, *given)
    room = [max(n, part.stop) for n, part in zip(full, kept, strict=True)]
    result = np.zeros((*taps.shape[:2], *room), taps.dtype)
    for tap in np.ndindex(*kernel):
        axes = zip(tap, dilations, starts, strides, strict=True)
        target = (slice(t * d, t * d + n, stride) for t, d, n, stride in axes)
        result[last_axes(target)] += taps[(slice(None), slice(None), *tap)]
    return result[last_axes(kept)]
