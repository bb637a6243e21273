"""Pooling as Core ML computes it, which is not always as torch does."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from coreml_reference import limits, risks
from coreml_reference.arrays import Array, Pads
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.shapes import require
from coreml_reference.kernels.windows import check_geometry, window_counts

Kind = Literal["max", "average", "l2"]


def ceil_mode_pads(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    drops_empty: Sequence[bool],
) -> Pads:
    """Widen `pads` at the end to hold the partial last window.

    torch always drops a last window that starts past the input. Core ML drops it only when there
    is padding, and its two formats differ on which axis that must be: hence `drops_empty`.
    """
    widened = []
    for size, k, stride, (before, after), drops in zip(
        sizes, kernel, strides, pads, drops_empty, strict=True
    ):
        last_start = -(-(size + before + after - k) // stride) * stride
        if drops and last_start >= size + before:
            last_start -= stride
        require(last_start >= 0, f"a kernel of {k} does not fit an axis of {size}")
        widened.append((before, max(last_start + k - size - before, 0)))
    return widened


def pool(
    x: Array,
    kind: Kind,
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    *,
    exclude_padding: bool = False,
) -> Array:
    """Pool the last axes. Padding never wins a max; an average counts ceil_mode's as any other."""
    check_geometry(len(kernel), kernel, strides)
    sizes = x.shape[-len(kernel) :]
    counts = window_counts(sizes, kernel, strides, pads)
    risks.AVG_POOL_7_4_3.note(
        kind == "average"
        and not exclude_padding
        and (*kernel, *strides, *(before for before, _ in pads)) == (7, 7, 4, 4, 3, 3)
    )

    def reduce(values: Array, ufunc: np.ufunc = np.add, identity: float = 0.0) -> Array:
        for axis in range(-len(kernel), 0):
            limits.check_size([values.size // max(sizes[axis], 1), counts[axis]])
            starts = np.arange(counts[axis]) * strides[axis] - pads[axis][0]
            values = _reduce_windows(values, axis, starts, kernel[axis], ufunc, identity)
        return values

    limits.check_size([*x.shape[: -len(kernel)], *counts])
    if kind == "max":
        return reduce(x, np.maximum, -np.inf)
    if kind == "l2":
        return np.asarray(np.sqrt(reduce(x * x)))
    divisor = reduce(np.ones(sizes, x.dtype)) if exclude_padding else math.prod(kernel)
    return np.asarray(reduce(x) / divisor)


def _reduce_windows(
    x: Array, axis: int, starts: Array, length: int, ufunc: np.ufunc, identity: float
) -> Array:
    """Reduce the part of each window that lies inside `x`, so that no padding is ever made.

    A window may be far larger than its input: EfficientNet pools a 7 by 7 image by 1280.
    """
    x = np.moveaxis(x, axis, -1)
    bounds = np.stack([starts, starts + length], axis=1).clip(0, x.shape[-1])
    # reduceat reduces from each index to the next, and no index may lie past the last element.
    reduced = ufunc.reduceat(pad_constant(x, [(0, 1)], identity), bounds.ravel(), axis=-1)[..., ::2]
    is_empty = bounds[:, 0] == bounds[:, 1]
    return np.moveaxis(np.where(is_empty, identity, reduced), -1, axis)
