"""Gather and scatter. Negative indices count from the end; none may lie outside its axis."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import limits, risks, rules
from coreml_reference.arrays import Array, Index
from coreml_reference.kernels.shapes import axis_of, require, sizes

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _checked(indices: Array, lengths: ArrayLike) -> Array:
    indices, limit = indices.astype(np.intp), np.asarray(lengths)
    rules.INDEX_RANGE.require(
        np.all((-limit <= indices) & (indices < limit)), f"an index is outside size {lengths!s}"
    )
    return indices


def on_axis(x: Array, indices: Array, axis: int) -> Index:
    """Make an index that selects whole slices of `x` along one axis."""
    axis = axis_of(axis, x.ndim)
    limits.check_size((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))
    return (*[slice(None)] * axis, _checked(indices, x.shape[axis]))


def along_axis(x: Array, indices: Array, axis: int) -> Index:
    """Make an index in which each of `indices` replaces one coordinate of its own position."""
    axis = axis_of(axis, x.ndim)
    require(
        indices.ndim == x.ndim
        and all(indices.shape[i] <= size for i, size in enumerate(x.shape) if i != axis),
        f"indices {indices.shape} along axis {axis} of {x.shape}",
    )
    risks.ALONG_AXIS_SIZES.note(
        any(indices.shape[i] != size for i, size in enumerate(x.shape) if i != axis)
    )
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = _checked(indices, x.shape[axis])
    return tuple(index)


def coordinate_axes(x: Array, indices: Array, batch_dims: int) -> list[int]:
    """The last axis of `indices` holds coordinates into `x`, past the axes that both share."""
    require(
        0 <= batch_dims < indices.ndim
        and 0 < indices.shape[-1] <= x.ndim - batch_dims
        and indices.shape[:batch_dims] == x.shape[:batch_dims],
        f"coordinates {indices.shape} into {x.shape}, past {batch_dims} batch axes",
    )
    return list(range(batch_dims, batch_dims + indices.shape[-1]))


def by_coordinates(x: Array, indices: Array, batch_dims: int = 0) -> Index:
    axes = coordinate_axes(x, indices, batch_dims)
    limits.check_size((*indices.shape[:-1], *x.shape[axes[-1] + 1 :]))
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return (*batch, *np.moveaxis(_checked(indices, [x.shape[axis] for axis in axes]), -1, 0))


def gather(x: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    if batch_dims == 0:
        return np.asarray(x[on_axis(x, indices, axis)])
    axis = axis_of(axis, x.ndim)
    require(
        0 < batch_dims <= axis and indices.shape[:batch_dims] == x.shape[:batch_dims],
        f"indices {indices.shape} into axis {axis} of {x.shape}, past {batch_dims} batch axes",
    )
    result = np.empty(
        sizes((*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])), x.dtype
    )
    for row in np.ndindex(*x.shape[:batch_dims]):
        result[row] = gather(x[row], np.asarray(indices[row]), axis - batch_dims)
    return result


def scatter(data: Array, index: Index, updates: Array, mode: str) -> Array:
    result, shape = data.copy(), np.shape(data[index])
    require(updates.size == prod(shape), f"updates {updates.shape} for places {shape}")
    if mode == "update":
        result[index] = updates.reshape(shape)
    else:
        _COMBINE[mode].at(result, index, updates.reshape(shape))
    return result
