"""Slicing, joining and rearranging: no value changes."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coreml_reference import limits, risks, rules
from coreml_reference.arrays import Array, Index, Pads, ints, last_axes
from coreml_reference.errors import ModelRefused
from coreml_reference.kernels.shapes import axes_of, axis_of, require, sizes


def slices(
    shape: Sequence[int],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: Sequence[int],
    end_mask: Sequence[int],
    squeeze_mask: Sequence[int],
) -> Index:
    """Index a masked slice. Empty strides are ones, and an empty mask is false."""
    lengths = {len(given) for given in (strides, begin_mask, end_mask, squeeze_mask) if given}
    lengths |= {len(begin), len(end)}
    require(lengths == {len(shape)}, f"{sorted(lengths)} bounds for a tensor of rank {len(shape)}")
    index: list[slice | int] = []
    for axis, size in enumerate(shape):
        start = None if begin_mask and begin_mask[axis] else begin[axis]
        stop = None if end_mask and end_mask[axis] else end[axis]
        step = strides[axis] if strides else 1
        if squeeze_mask and squeeze_mask[axis]:
            start = start or 0
            rules.INDEX_RANGE.require(-size <= start < size, f"{start} is outside size {size}")
            index.append(start)
            continue
        rules.OPERAND_VALUES.require(step, "a slice has a stride of 0")
        risks.EMPTY_SLICE.note(not range(size)[start:stop:step])
        risks.SLICE_BACKWARDS.note(size == 1 and step < 0 and None not in (start, stop))
        index.append(slice(start, stop, step))
    return tuple(index)


def slice_axis(x: Array, axis: int, start: int, stop: int, step: int = 1) -> Array:
    axis = axis_of(axis, x.ndim)
    return x[(slice(None),) * axis + slices([x.shape[axis]], [start], [stop], [step], (), (), ())]


def crop(x: Array, amounts: Pads) -> Array:
    """Remove (before, after) from each of the last axes."""
    axes = list(zip(x.shape[-len(amounts) :], amounts, strict=True))
    require(
        all(min(pair) >= 0 and sum(pair) <= size for size, pair in axes),
        f"cannot crop {list(amounts)} from shape {x.shape}",
    )
    return x[last_axes(slice(before, size - after) for size, (before, after) in axes)]


def concat(values: Sequence[Array], axis: int, *, interleave: bool = False) -> Array:
    values = [np.atleast_1d(value) for value in values]
    shapes = [value.shape for value in values]
    axis = axis_of(axis, len(shapes[0]))
    others = {(len(s), s if interleave else s[:axis] + s[axis + 1 :]) for s in shapes}
    require(len(others) == 1, f"it joins the shapes {shapes} along axis {axis}")
    # Upstream's TestTransformer shows that an empty part of a list of sizes is taken.
    risks.EMPTY_CONCAT.note(any(0 in shape for shape in shapes) and len(shapes[0]) > 1)
    joined = sizes((*shapes[0][:axis], sum(s[axis] for s in shapes), *shapes[0][axis + 1 :]))
    if interleave:
        return np.stack(values, axis + 1).reshape(joined)
    return np.concatenate(values, axis)


class UnequalStack(ModelRefused):
    """This is the one mismatch that Core ML is known to look for at a model's default shapes."""

    detail = ""


def stack(values: Sequence[Array], axis: int) -> Array:
    if len(shapes := {value.shape for value in values}) > 1:
        detail = f"it stacks the shapes {sorted(shapes)}"
        error = UnequalStack(*rules.OPERAND_SHAPES.broken(detail).args)
        error.detail = detail
        raise error
    limits.check_size((len(values), *values[0].shape))
    return np.stack(values, axis_of(axis, values[0].ndim + 1))


def split(x: Array, axis: int, count: int, lengths: Sequence[int]) -> list[Array]:
    size = x.shape[axis_of(axis, x.ndim)]
    if not lengths:
        require(0 < count <= max(size, 1), f"it splits an axis of {size} in {count}")
        return np.array_split(x, count, axis)
    require(
        sum(lengths) == size and min(lengths) >= 0, f"sizes {list(lengths)} do not add up to {size}"
    )
    return np.split(x, np.cumsum(lengths)[:-1], axis)


def transpose(x: Array, order: Sequence[int]) -> Array:
    require(len(order) == x.ndim, f"the order {list(order)} for a tensor of rank {x.ndim}")
    return x.transpose(axes_of(order, x.ndim))


def expand_dims(x: Array, axes: Sequence[int]) -> Array:
    rules.MAX_RANK.require(x.ndim + len(axes) <= 5, f"rank {x.ndim + len(axes)}")
    return np.expand_dims(x, axes_of(axes, x.ndim + len(axes)))


def squeeze(x: Array, axes: Iterable[int] | None) -> Array:
    """Without `axes`, every axis of size 1 goes. As in torch, an axis of another size stays."""
    if axes is None:
        return x.squeeze()
    chosen = axes_of(axes, x.ndim)
    risks.SQUEEZE_SIZE.note(any(x.shape[axis] != 1 for axis in chosen))
    return x.squeeze(tuple(axis for axis in chosen if x.shape[axis] == 1))


def reshape(x: Array, shape: Sequence[int]) -> Array:
    """A -1 takes what is left."""
    known = prod(size for size in shape if size != -1)
    target = [x.size // max(known, 1) if size == -1 else size for size in shape]
    require(
        list(shape).count(-1) < 2 and prod(target) == x.size,
        f"cannot reshape {x.shape} to {list(shape)}",
    )
    return x.reshape(sizes(target))


def reshape_inheriting(x: Array, shape: Sequence[int]) -> Array:
    """A 0 takes the size of the matching axis of `x`, counted from the right."""
    inherited = ((1,) * len(shape) + x.shape)[x.ndim :]
    if x.size:
        shape = [size or old for size, old in zip(shape, inherited, strict=True)]
    return reshape(x, shape)


def flatten_to_2d(x: Array, axis: int) -> Array:
    require(-x.ndim <= axis <= x.ndim, f"there is no axis {axis} in a tensor of rank {x.ndim}")
    return x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))


def tile(x: Array, reps: Sequence[int]) -> Array:
    """Whichever of `x` and `reps` has fewer axes gets ones in front."""
    rank = max(x.ndim, len(sizes(reps)))
    padded = (((1,) * rank + tuple(given))[len(given) :] for given in (x.shape, reps))
    sizes(size * count for size, count in zip(*padded, strict=True))
    return np.tile(x, tuple(reps))


def flip(x: Array, axes: Iterable[int] | None) -> Array:
    return np.flip(x, None if axes is None else axes_of(axes, x.ndim))


def sliding_windows(x: Array, axis: int, size: int, step: int) -> Array:
    axis = axis_of(axis, x.ndim)
    require(0 < size <= x.shape[axis] and step > 0, f"windows of {size} by {step} on {x.shape}")
    view = np.moveaxis(sliding_window_view(x, size, axis), -1, axis + 1)
    view = view[(slice(None),) * axis + (slice(None, None, step),)]
    limits.check_size(view.shape)
    return view


def reverse_sequence(x: Array, lengths: Array, seq_axis: int, batch_axis: int) -> Array:
    axes = axes_of((batch_axis, seq_axis), x.ndim)
    moved, ends = np.moveaxis(x, axes, (0, 1)), np.array(ints(lengths), np.intp)[:, None]
    require(
        len(ends) == len(moved) and np.all((ends >= 0) & (ends <= moved.shape[1])),
        f"the lengths do not fit {len(moved)} sequences of {moved.shape[1]}",
    )
    steps = np.arange(moved.shape[1])
    source = np.where(steps < ends, ends - 1 - steps, steps)
    return np.moveaxis(moved[np.arange(len(moved))[:, None], source], (0, 1), axes)


def band_part(x: Array, lower: int, upper: int) -> Array:
    """Keep `lower` diagonals below the main one and `upper` above; all of them where negative."""
    require(x.ndim >= 2, f"a tensor of rank {x.ndim} has no diagonals")
    rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
    kept = ((lower < 0) | (rows - columns <= lower)) & ((upper < 0) | (columns - rows <= upper))
    return np.where(kept, x, x.dtype.type(0))


def depth_to_space(x: Array, block: int, *, channels_first: bool) -> Array:
    """`channels_first` is pixel shuffle: the channel varies slowest along the input's depth."""
    *batch, depth, height, width = x.shape
    channels, rest = divmod(depth, block * block)
    require(rest == 0, f"a depth of {depth} does not make blocks of {block} by {block}")
    order, parts = ("ijc", (block, block, channels))
    if channels_first:
        order, parts = ("cij", (channels, block, block))
    cells = np.einsum(f"...{order}hw->...chiwj", x.reshape(*batch, *parts, height, width))
    return np.reshape(cells, (*batch, channels, height * block, width * block))


def space_to_depth(x: Array, block: int, *, channels_first: bool) -> Array:
    *batch, channels, height, width = x.shape
    require(height % block == width % block == 0, f"{block} does not divide {height} by {width}")
    cells = x.reshape(*batch, channels, height // block, block, width // block, block)
    cells = np.einsum("...chiwj->...cijhw" if channels_first else "...chiwj->...ijchw", cells)
    return np.reshape(cells, (*batch, channels * block * block, height // block, width // block))
