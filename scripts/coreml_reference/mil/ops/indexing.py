"""Gather and scatter.

`validate_indices` only chooses between an error and an undefined result for a bad index. Here
both are refused.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array
from coreml_reference.kernels import indexing
from coreml_reference.mil.registry import NUMBER, op

_GATHERED = (*NUMBER, "int8", "uint8", "int16", "uint16")


def _allowed(indices: Array, opset: int) -> Array:
    rules.OPERAND_TYPES.require(indices.dtype.kind in "iu", f"indices are {indices.dtype}")
    rules.INDEX_RANGE.require(opset < 17 or np.all(indices >= 0), "an index is negative")
    return indices


@op(types=_GATHERED)
def gather(
    x: Array,
    indices: Array,
    opset: int,
    axis: int = 0,
    batch_dims: int = 0,
    validate_indices: bool = False,
) -> Array:
    return indexing.gather(x, _allowed(indices, opset), int(axis), int(batch_dims))


@op(types=_GATHERED)
def gather_along_axis(
    x: Array, indices: Array, opset: int, axis: int = 0, validate_indices: bool = False
) -> Array:
    return x[indexing.along_axis(x, _allowed(indices, opset), int(axis))]


@op(types=_GATHERED)
def gather_nd(
    x: Array, indices: Array, opset: int, batch_dims: int = 0, validate_indices: bool = False
) -> Array:
    return x[indexing.by_coordinates(x, _allowed(indices, opset), int(batch_dims))]


def _scatter(
    select: Callable[[Array, Array, int], indexing.Index],
    data: Array,
    indices: Array,
    updates: Array,
    opset: int,
    axis: int = 0,
    mode: str = "add",
    validate_indices: bool = False,
) -> Array:
    return indexing.scatter(data, select(data, _allowed(indices, opset), int(axis)), updates, mode)


for _name, _select in {
    "scatter": indexing.on_axis,
    "scatter_along_axis": indexing.along_axis,
    "scatter_nd": indexing.by_coordinates,
}.items():
    op(_name, arithmetic=True, types=NUMBER, alike=("data", "updates"))(partial(_scatter, _select))

op("non_zero")(lambda x: np.argwhere(x).astype(np.int32))
