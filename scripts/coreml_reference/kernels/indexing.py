"""Gather and scatter. Negative indices count from the end; none may lie outside its axis."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, Index

_COMBINE: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _checked(indices: Array, sizes: ArrayLike) -> Array:
    indices, limit = indices.astype(np.intp), np.asarray(sizes)
    rules.INDEX_RANGE.require(
        np.all((-limit <= indices) & (indices < limit)), f"an index is outside size {sizes!s}"
    )
    return indices


def on_axis(x: Array, indices: Array, axis: int) -> Index:
    """Selects whole slices of `x` along one axis."""
    return (*[slice(None)] * (axis % x.ndim), _checked(indices, x.shape[axis]))


def along_axis(x: Array, indices: Array, axis: int) -> Index:
    """Selects one element for each index, which replaces that coordinate of its own position."""
    if indices.ndim != x.ndim:
        raise ValueError(f"indices of rank {indices.ndim} for a tensor of rank {x.ndim}")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = _checked(indices, x.shape[axis])
    return tuple(index)


def by_coordinates(x: Array, indices: Array, batch_dims: int = 0) -> Index:
    """The last axis of `indices` holds coordinates into `x`, past the axes that both share."""
    sizes = x.shape[batch_dims : batch_dims + indices.shape[-1]]
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return (*batch, *np.moveaxis(_checked(indices, sizes), -1, 0))


def gather(x: Array, indices: Array, axis: int, batch_dims: int = 0) -> Array:
    if batch_dims == 0:
        return np.asarray(x[on_axis(x, indices, axis)])
    axis %= x.ndim
    rows = zip(x, indices, strict=True)
    return np.stack([gather(row, picks, axis - 1, batch_dims - 1) for row, picks in rows])


def scatter(data: Array, index: Index, updates: Array, mode: str) -> Array:
    result = data.copy()
    updates = updates.reshape(np.shape(data[index]))
    if mode == "update":
        result[index] = updates
    else:
        _COMBINE[mode].at(result, index, updates)
    return result


def one_hot(indices: Array, size: int, axis: int, on: ArrayLike, off: ArrayLike) -> Array:
    return np.moveaxis(np.where(indices[..., None] == np.arange(size), on, off), -1, axis)
