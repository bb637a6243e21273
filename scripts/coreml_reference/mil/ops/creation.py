"""Ops that make a tensor from sizes and scalars."""

import numpy as np

from coreml_reference.arrays import Array, ints
from coreml_reference.kernels import creation
from coreml_reference.mil.registry import arithmetic_op, op

_ZERO, _ON, _OFF = np.float32(0), np.int32(1), np.int32(0)

op("shape")(lambda x: np.array(x.shape, np.int32))
op("fill")(lambda shape, value=_ZERO: creation.fill(ints(shape), value))
op("fill_like")(lambda ref_tensor, value=_ZERO: creation.fill(ref_tensor.shape, value))
op("one_hot")(
    lambda indices, one_hot_vector_size, axis=-1, on_value=_ON, off_value=_OFF: creation.one_hot(
        indices, int(one_hot_vector_size), int(axis), on_value, off_value
    )
)


@arithmetic_op()
def range_1d(start: Array, end: Array, step: Array) -> Array:
    return creation.arange(start.item(), end.item(), step.item())
