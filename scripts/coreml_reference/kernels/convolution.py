"""Convolution and its transpose, on (batch, channels, *spatial axes).

`pads` may be "same" or "same_lower". Both compute in fp32, and round once to the type of `x`.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from coreml_reference import limits
from coreml_reference.arrays import Array, Pads, last_axes
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.shapes import per_channel, require
from coreml_reference.kernels.windows import (
    check_geometry,
    same_pads,
    spans,
    window_counts,
    windows,
)

# Windows are copied out for a matrix product, in bands of about this many elements.
BAND_ELEMENTS = 2**22


class Geometry(NamedTuple):
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Pads | str
    groups: int


def _reach(x: Array, weight: Array, geometry: Geometry, channels: int) -> list[int]:
    strides, dilations, pads, groups = geometry
    require(
        x.ndim == weight.ndim > 2 and x.shape[1] == channels and len(weight) % groups == 0,
        f"an input {x.shape} for weights {weight.shape} in {groups} groups",
    )
    check_geometry(x.ndim - 2, weight.shape[2:], strides, dilations)
    require(isinstance(pads, str) or len(pads) == x.ndim - 2, f"padding {pads} for {x.shape}")
    return spans(weight.shape[2:], dilations)


def convolve(x: Array, weight: Array, bias: Array | None, geometry: Geometry) -> Array:
    """`weight` is (outputs, inputs / groups, *kernel)."""
    strides, dilations, pads, groups = geometry
    rank, reach = x.ndim - 2, _reach(x, weight, geometry, weight.shape[1] * groups)
    if isinstance(pads, str):
        pads = same_pads(x.shape[2:], reach, strides, lower=pads == "same_lower")
    sizes = window_counts(x.shape[2:], reach, strides, pads)
    limits.check_size((len(x), len(weight), *sizes))
    result = np.empty((len(x), len(weight), *sizes), x.dtype)
    depth = prod(weight.shape[1:])
    matrix = weight.astype(np.float32, copy=False).reshape(groups, len(weight) // groups, depth)
    row_elements = len(x) * max(groups * depth, len(weight)) * prod(sizes[1:])
    limits.check_size([row_elements])
    rows = max(BAND_ELEMENTS // max(row_elements, 1), 1)
    for first in range(0, sizes[0], rows):
        target = result[:, :, first : first + rows]
        start = first * strides[0] - pads[0][0]
        height = (target.shape[2] - 1) * strides[0] + reach[0]
        band = x[:, :, max(start, 0) : max(start + height, 0)].astype(np.float32, copy=False)
        above = min(max(-start, 0), height)
        band = pad_constant(band, [(above, height - above - band.shape[2]), *pads[1:]], 0)
        patches = windows(band, reach, strides)[last_axes(slice(None, None, d) for d in dilations)]
        patches = np.moveaxis(patches, range(2, 2 + rank), range(-rank, 0))
        columns = patches.reshape(len(x), groups, depth, prod(target.shape[2:]))
        target[...] = _biased((matrix @ columns).reshape(target.shape), bias)
    return result


def convolve_transposed(
    x: Array, weight: Array, bias: Array | None, geometry: Geometry, sizes: Sequence[int] = ()
) -> Array:
    """`weight` is (inputs, outputs / groups, *kernel); `sizes` are the result's, if given."""
    strides, dilations, pads, groups = geometry
    given, reach = x.shape[2:], _reach(x, weight, geometry, len(weight))
    check_geometry(len(given), given, sizes or given)
    starts = [(n - 1) * stride + 1 for n, stride in zip(given, strides, strict=True)]
    full = [n + r - 1 for n, r in zip(starts, reach, strict=True)]
    if isinstance(pads, str):
        sizes = sizes or [n * stride for n, stride in zip(given, strides, strict=True)]
        pads = same_pads(sizes, reach, strides, lower=pads == "same_lower")
    sizes = sizes or [n - sum(pair) for n, pair in zip(full, pads, strict=True)]
    require(min(sizes) > 0, f"the padding {pads} leaves nothing of {full}")
    kept = [slice(before, before + n) for (before, _), n in zip(pads, sizes, strict=True)]

    inputs, outputs = len(weight) // groups, weight.shape[1] * groups
    room = [max(n, part.stop) for n, part in zip(full, kept, strict=True)]
    limits.check_size((len(x), outputs, *room))
    result = np.zeros((len(x), outputs, *room), np.float32)
    columns = x.astype(np.float32, copy=False).reshape(len(x), groups, inputs, prod(given))
    for tap in np.ndindex(*weight.shape[2:]):
        matrix = weight[(..., *tap)].astype(np.float32).reshape(groups, inputs, weight.shape[1])
        axes = zip(tap, dilations, starts, strides, strict=True)
        target = last_axes(slice(t * d, t * d + n, stride) for t, d, n, stride in axes)
        result[target] += (matrix.swapaxes(1, 2) @ columns).reshape(len(x), outputs, *given)
    return _biased(result[last_axes(kept)], bias).astype(x.dtype, copy=False)


def _biased(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        result += per_channel(bias, result, 1)
    return result
