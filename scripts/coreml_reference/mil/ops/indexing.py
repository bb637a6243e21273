"""Gather and scatter.

From iOS 17 an index that is negative or too large is an error with `validate_indices`, and gives
an undefined result without. Undefined is NaN here, or an integer type's lowest value, so that no
comparison with the right answer can pass.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, Index
from coreml_reference.kernels import indexing
from coreml_reference.mil.registry import NUMBER, op

_GATHERED = (*NUMBER, "int8", "uint8", "int16", "uint16")


def _strays(indices: Array, sizes: ArrayLike, opset: int, validate: bool) -> Array:
    """Where an index gives an undefined result."""
    rules.OPERAND_TYPES.require(indices.dtype.kind in "iu", f"indices are {indices.dtype}")
    strays = np.asarray(((indices < 0) | (indices >= np.asarray(sizes))) & (opset >= 17))
    rules.INDEX_RANGE.require(
        not (validate and strays.any()), f"an index is outside size {sizes!s}"
    )
    return strays


def _undefined(x: Array) -> float:
    return np.nan if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _redirected(
    x: Array, indices: Array, axes: list[int], opset: int, validate: bool
) -> tuple[Array, Array]:
    """Stray indices, pointed at an undefined element that is added to the end of each axis."""
    sizes = np.squeeze([x.shape[axis] for axis in axes])
    strays = _strays(indices, sizes, opset, validate)
    if not strays.any():
        return x, indices
    widths = np.zeros((x.ndim, 2), int)
    widths[axes, 1] = 1
    return np.pad(x, widths, constant_values=_undefined(x)), np.where(strays, sizes, indices)


@op(types=_GATHERED)
def gather(
    x: Array,
    indices: Array,
    opset: int,
    axis: int = 0,
    batch_dims: int = 0,
    validate_indices: bool = False,
) -> Array:
    x, indices = _redirected(x, indices, [int(axis)], opset, validate_indices)
    return indexing.gather(x, indices, int(axis), int(batch_dims))


@op(types=_GATHERED)
def gather_along_axis(
    x: Array, indices: Array, opset: int, axis: int = 0, validate_indices: bool = False
) -> Array:
    x, indices = _redirected(x, indices, [int(axis)], opset, validate_indices)
    return x[indexing.along_axis(x, indices, int(axis))]


@op(types=_GATHERED)
def gather_nd(
    x: Array, indices: Array, opset: int, batch_dims: int = 0, validate_indices: bool = False
) -> Array:
    axes = list(range(batch_dims, batch_dims + indices.shape[-1]))
    x, indices = _redirected(x, indices, axes, opset, validate_indices)
    return x[indexing.by_coordinates(x, indices, int(batch_dims))]


def _scatter(
    select: Callable[[Array, Array, int], Index],
    data: Array,
    indices: Array,
    updates: Array,
    opset: int,
    axis: int = 0,
    mode: str = "add",
    validate_indices: bool = False,
) -> Array:
    by_coordinates = select is indexing.by_coordinates
    sizes = data.shape[: indices.shape[-1]] if by_coordinates else data.shape[axis]
    if _strays(indices, sizes, opset, validate_indices).any():
        return np.full_like(data, _undefined(data))
    return indexing.scatter(data, select(data, indices, int(axis)), updates, mode)


for _name, _select in {
    "scatter": indexing.on_axis,
    "scatter_along_axis": indexing.along_axis,
    "scatter_nd": indexing.by_coordinates,
}.items():
    op(_name, arithmetic=True, types=NUMBER, alike=("data", "updates"))(partial(_scatter, _select))

op("non_zero")(lambda x: np.argwhere(x).astype(np.int32))
