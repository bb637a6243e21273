"""Pooling as Core ML computes it, which is not always as torch does."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array, Pads
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.shapes import require
from coreml_reference.kernels.windows import check_geometry, window_counts, windows

Kind = Literal["max", "average", "l2"]


def ceil_mode_pads(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    pads: Pads,
    drops_empty: Sequence[bool],
) -> Pads:
    """`pads`, widened at the end to hold the partial last window.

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
    axes = tuple(range(-len(kernel), 0))
    check_geometry(len(kernel), kernel, strides)
    window_counts(x.shape[-len(kernel) :], kernel, strides, pads)
    risks.AVG_POOL_7_4_3.note(
        kind == "average"
        and not exclude_padding
        and (*kernel, *strides, *(before for before, _ in pads)) == (7, 7, 4, 4, 3, 3)
    )

    def padded_windows(values: Array, fill: float = 0.0) -> Array:
        return windows(pad_constant(values, pads, fill), kernel, strides)

    if kind == "max":
        return np.asarray(padded_windows(x, -np.inf).max(axes))
    if kind == "l2":
        return np.asarray(np.sqrt(padded_windows(x * x).sum(axes)))
    if exclude_padding:
        counts = padded_windows(np.ones(x.shape[-len(kernel) :], x.dtype)).sum(axes)
        return np.asarray(padded_windows(x).sum(axes) / counts)
    return np.asarray(padded_windows(x).mean(axes))
