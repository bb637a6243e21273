"""Ops that make a tensor from sizes and scalars."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array, ints
from coreml_reference.kernels import indexing
from coreml_reference.mil.registry import NUMBER, op

_ZERO = np.float32(0)


@op()
def shape(x: Array) -> Array:
    return np.array(x.shape, np.int32)


@op()
def fill(shape: Array, value: ArrayLike = _ZERO) -> Array:
    return np.full(ints(shape), value)


@op()
def fill_like(ref_tensor: Array, value: ArrayLike = _ZERO) -> Array:
    return np.full(ref_tensor.shape, value)


@op(arithmetic=True, types=NUMBER, alike=("start", "end", "step"))
def range_1d(start: Array, end: Array, step: Array) -> Array:
    return np.asarray(np.arange(start.item(), end.item(), step.item()))


@op(alike=("on_value", "off_value"))
def one_hot(
    indices: Array, one_hot_vector_size: Array, on_value: Array, off_value: Array, axis: int = -1
) -> Array:
    return indexing.one_hot(indices, one_hot_vector_size.item(), int(axis), on_value, off_value)
