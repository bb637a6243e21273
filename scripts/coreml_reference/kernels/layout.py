"""Slicing, joining and rearranging: no value changes."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coreml_reference.arrays import Array, Pads, last_axes


def slices(
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: Sequence[int],
    end_mask: Sequence[int],
    squeeze_mask: Sequence[int],
) -> tuple[slice | int, ...]:
    """The NumPy index of a masked slice. Empty strides are ones, and an empty mask is all false."""
    index: list[slice | int] = []
    for axis, (start, stop) in enumerate(zip(begin, end, strict=True)):
        from_start = begin_mask and begin_mask[axis]
        to_end = end_mask and end_mask[axis]
        if squeeze_mask and squeeze_mask[axis]:
            index.append(0 if from_start else start)
        else:
            step = strides[axis] if strides else 1
            index.append(slice(None if from_start else start, None if to_end else stop, step))
    return tuple(index)


def crop(x: Array, amounts: Pads) -> Array:
    """Remove (before, after) from each of the last axes."""
    axes = list(zip(x.shape[-len(amounts) :], amounts, strict=True))
    if any(min(pair) < 0 or sum(pair) > size for size, pair in axes):
        raise ValueError(f"cannot crop {list(amounts)} from shape {x.shape}")
    return x[last_axes(slice(before, size - after) for size, (before, after) in axes)]


def concat(values: Sequence[Array], axis: int, *, interleave: bool = False) -> Array:
    if not interleave:
        return np.concatenate([np.atleast_1d(value) for value in values], axis)
    shape = list(values[0].shape)
    shape[axis] *= len(values)
    return np.stack(values, axis % len(shape) + 1).reshape(shape)


class UnequalStack(ValueError):
    """The one mismatch that Core ML is known to look for at a model's default shapes."""


def stack(values: Sequence[Array], axis: int) -> Array:
    if len(shapes := {value.shape for value in values}) > 1:
        raise UnequalStack(f"it stacks the shapes {sorted(shapes)}")
    return np.stack(values, axis)


def split(x: Array, axis: int, count: int, sizes: Sequence[int]) -> list[Array]:
    if not sizes:
        return np.array_split(x, count, axis)
    if sum(sizes) != x.shape[axis]:
        raise ValueError(f"sizes {list(sizes)} do not add up to {x.shape[axis]}")
    return np.split(x, np.cumsum(sizes)[:-1], axis)


def squeeze(x: Array, axes: Iterable[int]) -> Array:
    """As in torch, an axis whose size is not 1 stays."""
    return x.squeeze(tuple(axis for axis in axes if x.shape[axis] == 1))


def reshape(x: Array, shape: Sequence[int]) -> Array:
    """A 0 takes the size of the matching axis of `x`, counted from the right."""
    inherited = ((1,) * len(shape) + x.shape)[x.ndim :]
    if x.size:
        shape = [size or old for size, old in zip(shape, inherited, strict=True)]
    return x.reshape(shape)


def flatten_to_2d(x: Array, axis: int) -> Array:
    return x.reshape(int(np.prod(x.shape[:axis])), -1)


def sliding_windows(x: Array, axis: int, size: int, step: int) -> Array:
    axis %= x.ndim
    view = np.moveaxis(sliding_window_view(x, size, axis), -1, axis + 1)
    return view[(slice(None),) * axis + (slice(None, None, step),)]


def reverse_sequence(x: Array, lengths: Array, seq_axis: int, batch_axis: int) -> Array:
    moved = np.moveaxis(x, (batch_axis, seq_axis), (0, 1))
    steps, ends = np.arange(moved.shape[1]), lengths.astype(np.intp)[:, None]
    source = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(
        moved[np.arange(len(moved))[:, None], source], (0, 1), (batch_axis, seq_axis)
    )


def band_part(x: Array, lower: int, upper: int) -> Array:
    """Keep `lower` diagonals below the main one and `upper` above; all of them where negative."""
    rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
    kept = ((lower < 0) | (rows - columns <= lower)) & ((upper < 0) | (columns - rows <= upper))
    return np.where(kept, x, x.dtype.type(0))


def depth_to_space(x: Array, block: int, *, channels_first: bool) -> Array:
    """`channels_first` is pixel shuffle: the channel varies slowest along the input's depth."""
    *batch, _, height, width = x.shape
    if channels_first:
        cells = np.einsum("...cijhw->...chiwj", x.reshape(*batch, -1, block, block, height, width))
    else:
        cells = np.einsum("...ijchw->...chiwj", x.reshape(*batch, block, block, -1, height, width))
    return np.reshape(cells, (*batch, -1, height * block, width * block))


def space_to_depth(x: Array, block: int, *, channels_first: bool) -> Array:
    *batch, channels, height, width = x.shape
    cells = x.reshape(*batch, channels, height // block, block, width // block, block)
    cells = np.einsum("...chiwj->...cijhw" if channels_first else "...chiwj->...ijchw", cells)
    return np.reshape(cells, (*batch, -1, height // block, width // block))
