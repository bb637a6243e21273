"""Resize or resample a tensor's last axes."""

from collections.abc import Sequence

import numpy as np

from coreml_reference import limits, risks
from coreml_reference.arrays import Array, ints
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.shapes import per_channel, require


def scaled_sizes(x: Array, factors: Sequence[float]) -> list[int]:
    """Compute floor(size * factor) for the last two axes, in fp32 as the factors are stored."""
    return list(ints(np.multiply(factors, x.shape[-2:], dtype=np.float32)))


def _check_sizes(x: Array, sizes: Sequence[int]) -> None:
    old = x.shape[x.ndim - len(sizes) :]
    require(
        len(sizes) <= x.ndim and min(*old, *sizes, 1, 1) > 0, f"it resizes {x.shape} to {sizes}"
    )
    limits.check_size((*x.shape[: x.ndim - len(sizes)], *map(max, old, sizes)))


def _grid(old: int, new: int, mode: str) -> Array:
    """Find where each new element samples the old axis. `mode` is one of MIL's sampling modes."""
    steps = np.arange(new, dtype=np.float64)
    if mode == "align_corners" and new == 1:
        points = steps + (old - 1) / 2
    elif mode in ("align_corners", "strict_align_corners"):
        points = steps * (old - 1) / max(new - 1, 1)
    elif mode == "default":
        points = steps * old / new
    elif mode == "offset_corners":
        points = (steps + 0.5) * max(old - 1, 1) / new
    else:
        points = (steps + 0.5) * old / new - 0.5
    return np.clip(points, 0, old - 1)


def linear(x: Array, sizes: Sequence[int], mode: str) -> Array:
    _check_sizes(x, sizes)
    risks.INTERPOLATED_INFINITY.note(np.isinf(x).any())
    for axis, size in enumerate(sizes, -len(sizes)):
        points = _grid(x.shape[axis], size, mode)
        low, high = (x.take(edge(points).astype(np.intp), axis) for edge in (np.floor, np.ceil))
        share = per_channel((points % 1).astype(np.float32), low, axis)
        # A point that lies on an element is that element, even if it is infinite.
        x = np.where(low == high, low, low * (1 - share) + high * share)
    return x


def nearest(x: Array, sizes: Sequence[int]) -> Array:
    _check_sizes(x, sizes)
    for axis, size in enumerate(sizes, -len(sizes)):
        x = x.take(np.arange(size) * x.shape[axis] // size, axis)
    return x


def nearest_centred(x: Array, sizes: Sequence[int]) -> Array:
    """Upstream's TestResize shows that `resize` does not round down, and two rules fit it.

    One takes the element under each new element's centre, the other rounds the default grid.
    """
    _check_sizes(x, sizes)
    for axis, size in enumerate(sizes, -len(sizes)):
        centres = (2 * np.arange(size) + 1) * x.shape[axis] // (2 * size)
        if np.any(centres != np.ceil(_grid(x.shape[axis], size, "default") - 0.5)):
            raise UnsupportedOp("resize (nearest neighbour to these sizes)")
        x = x.take(centres, axis)
    return x


def _folded(index: Array, size: int, padding: str) -> Array:
    """Find the pixel that stands in for one outside the image."""
    if padding == "reflection":
        index = index % max(2 * size - 2, 1)
        return np.asarray(np.minimum(index, 2 * size - 2 - index))
    if padding == "symmetric":
        index = index % (2 * size)
        return np.asarray(np.minimum(index, 2 * size - 1 - index))
    return np.clip(index, 0, size - 1)


def sample(x: Array, points: Array, mode: str, padding: str, fill: float) -> Array:
    """Sample images (batch, channels, height, width) at `points` (batch, *grid, (column, row))."""
    height, width = x.shape[2:]
    require(height and width, f"it samples an image of {height} by {width}")
    limits.check_size((*points.shape[:-1], x.shape[1]))

    def pixels(at: Array) -> Array:
        columns, rows = np.moveaxis(at.astype(np.intp), -1, 0)
        batch = np.arange(len(x))[:, None, None]
        found = x[batch, :, _folded(rows, height, padding), _folded(columns, width, padding)]
        inside = np.all((at >= 0) & (at < (width, height)), -1, keepdims=True)
        return np.where(inside | (padding != "constant"), found, fill)

    if mode == "nearest":
        # Halves round away from zero, unlike in torch.
        return np.moveaxis(pixels(np.trunc(points + np.copysign(0.5, points))), -1, 1)
    risks.INTERPOLATED_INFINITY.note(np.isinf(x).any())
    corners = [np.floor(points) + offset for offset in np.ndindex(2, 2)]
    blended = sum(pixels(c) * np.prod(1 - abs(points - c), -1, keepdims=True) for c in corners)
    return np.moveaxis(np.asarray(blended), -1, 1)
