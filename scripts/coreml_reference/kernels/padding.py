"""Padding, within Core ML's limits."""

import numpy as np

from coreml_reference import limits, risks, rules
from coreml_reference.arrays import Array, Pads, Shape, last_axes
from coreml_reference.errors import UnsupportedOp


def check_pad(shape: Shape, pads: Pads, mode: str) -> None:
    """`pads` covers the last axes of `shape`."""
    detail = f"{mode} by {list(pads)} on shape {shape}"
    rules.PAD_ARGUMENTS.require(
        mode in ("constant", "reflect", "replicate")
        and len(pads) <= len(shape)
        and all(min(pair) >= 0 for pair in pads),
        detail,
    )
    if mode == "constant":
        return
    rules.PAD_AXES.require(not any(map(any, pads[:-2])), detail)
    for size, pair in zip(reversed(shape), reversed(pads), strict=False):
        if size is not None and any(pair):
            risks.PAD_SIZE.note(max(pair) > _widest(size, mode))


def _widest(size: int, mode: str) -> int:
    return max(size - (mode == "reflect"), 0)


def check_dynamic_pad(rank: int, mode: str) -> None:
    """Nobody says what reflect or replicate do with amounts that are computed at run time."""
    if mode != "constant":
        raise UnsupportedOp(f"pad ({mode} with dynamic amounts)")
    risks.PAD_DYNAMIC.note(rank > 1)


def pad(x: Array, pads: Pads, mode: str, value: float = 0.0) -> Array:
    check_pad(x.shape, pads, mode)
    if mode == "constant":
        return pad_constant(x, pads, value)
    if not x.ndim:
        return x
    limits.check_size(map(sum, pads))
    widths = np.array([(0, 0)] * (x.ndim - len(pads)) + list(pads))
    defined = np.minimum(widths, [[_widest(size, mode)] for size in x.shape])
    padded = np.pad(x, defined, "reflect" if mode == "reflect" else "edge")
    # Nothing says what lies further out, so it is NaN, which equals no right answer.
    return pad_constant(padded, (widths - defined).tolist(), np.nan)


def pad_constant(x: Array, pads: Pads, value: float) -> Array:
    """Pad the last axes. This is several times faster than np.pad on small tensors."""
    lead = x.ndim - len(pads)
    axes = list(zip(x.shape[lead:], pads, strict=True))
    shape = x.shape[:lead] + tuple(n + sum(pair) for n, pair in axes)
    limits.check_size(shape)
    padded = np.full(shape, value, x.dtype)
    padded[last_axes(slice(before, before + n) for n, (before, _) in axes)] = x
    return padded
