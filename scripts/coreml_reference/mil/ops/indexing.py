"""Gather and scatter.

From iOS 17 an index that is negative or too large is an error with `validate_indices`, and gives
an undefined result without. Undefined is NaN here, or an integer type's lowest value, so that no
comparison with the right answer can pass.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks, rules
from coreml_reference.arrays import Array
from coreml_reference.kernels import indexing
from coreml_reference.kernels.shapes import axis_of
from coreml_reference.mil.registry import Call, arithmetic_op, load_check, op


def _invalid_indices(indices: Array, sizes: ArrayLike, opset: int, validate: bool) -> Array:
    """Mark the indices that give an undefined result."""
    invalid = np.asarray(((indices < 0) | (indices >= np.asarray(sizes))) & (opset >= 17))
    if invalid.any():
        rules.INDEX_RANGE.require(not validate, f"an index is outside size {sizes!s}")
        risks.UNDEFINED_INDEX.note()
    return invalid


def _undefined(x: Array) -> float:
    return np.nan if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _redirected(
    x: Array, indices: Array, axes: list[int], opset: int, validate: bool
) -> tuple[Array, Array]:
    """Point invalid indices at an undefined element that is added to the end of each axis."""
    sizes = np.squeeze([x.shape[axis_of(axis, x.ndim)] for axis in axes])
    invalid = _invalid_indices(indices, sizes, opset, validate)
    if not invalid.any():
        return x, indices
    widths = np.zeros((x.ndim, 2), int)
    widths[axes, 1] = 1
    return np.pad(x, widths, constant_values=_undefined(x)), np.where(invalid, sizes, indices)


@op()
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


@op()
def gather_along_axis(
    x: Array, indices: Array, opset: int, axis: int = 0, validate_indices: bool = False
) -> Array:
    x, indices = _redirected(x, indices, [int(axis)], opset, validate_indices)
    return x[indexing.along_axis(x, indices, int(axis))]


@load_check("gather_nd")
def _check_gather_nd(call: Call) -> None:
    risks.MASK_GATHER.note(call.operand("indices").origin == "non_zero")


@op()
def gather_nd(
    x: Array, indices: Array, opset: int, batch_dims: int = 0, validate_indices: bool = False
) -> Array:
    axes = indexing.coordinate_axes(x, indices, int(batch_dims))
    x, indices = _redirected(x, indices, axes, opset, validate_indices)
    return x[indexing.by_coordinates(x, indices, int(batch_dims))]


@load_check("scatter")
def _check_scatter(call: Call) -> None:
    updates = call.operand("updates")
    risks.SCATTER_ONE_CONSTANT.note(
        updates.constant and updates.type.shape == (1,) and not call.operand("indices").constant
    )


@load_check("scatter_nd")
def _check_scatter_nd(call: Call) -> None:
    indices = call.operand("indices")
    coordinates = (indices.type.shape or (0,))[-1] or 0
    # The test that fails has negative indices, which a mask never gives.
    may_be_negative = not indices.constant and indices.origin != "non_zero"
    if call.opset >= 17 and may_be_negative and coordinates > 1:
        writes_slices = coordinates < len(call.shape("data"))
        risks.SCATTER_ND_COMPUTED.note(writes_slices or call.text("mode", "add") == "add")


_SELECTORS = {
    "scatter": indexing.on_axis,
    "scatter_along_axis": indexing.along_axis,
    "scatter_nd": indexing.by_coordinates,
}


def _scatter(
    name: str,
    data: Array,
    indices: Array,
    updates: Array,
    opset: int,
    axis: int = 0,
    mode: str = "add",
    validate_indices: bool = False,
) -> Array:
    axes = indexing.coordinate_axes(data, indices, 0) if name == "scatter_nd" else [int(axis)]
    sizes = np.squeeze([data.shape[axis_of(at, data.ndim)] for at in axes])
    if validate_indices and opset >= 18 and np.any(indices < 0) and np.all(indices < sizes):
        risks.SCATTER_VALIDATION.note()
        validate_indices = False
    if _invalid_indices(indices, sizes, opset, validate_indices).any():
        return np.full_like(data, _undefined(data))
    return indexing.scatter(data, _SELECTORS[name](data, indices, int(axis)), updates, mode)


for _name in _SELECTORS:
    arithmetic_op(_name)(partial(_scatter, _name))

op("non_zero")(lambda x: np.argwhere(x).astype(np.int32))
