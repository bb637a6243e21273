"""Quantized activations and weights."""

import numpy as np

from coreml_reference.arrays import Array, along
from coreml_reference.mil.registry import FLOAT, op

_ZERO = np.zeros((), np.float32)


def _per_axis(values: Array, axis: int, rank: int) -> Array:
    return along(values.astype(np.float32), int(axis), rank)


@op(types=FLOAT)
def quantize(
    input: Array, scale: Array, output_dtype: str, zero_point: Array = _ZERO, axis: int = 0
) -> Array:
    steps = np.rint(input / _per_axis(scale, axis, input.ndim))
    limits = np.iinfo(output_dtype)
    shifted = np.clip(steps + _per_axis(zero_point, axis, input.ndim), limits.min, limits.max)
    return np.asarray(shifted, output_dtype)


@op()
def dequantize(input: Array, scale: Array, zero_point: Array = _ZERO, axis: int = 0) -> Array:
    steps = input - _per_axis(zero_point, axis, input.ndim)
    return np.asarray(steps * _per_axis(scale, axis, input.ndim), scale.dtype)


@op()
def constexpr_affine_dequantize(
    quantized_data: Array, zero_point: Array, scale: Array, axis: int
) -> Array:
    return dequantize(quantized_data, scale, zero_point, axis)


@op()
def constexpr_blockwise_shift_scale(data: Array, scale: Array, offset: Array = _ZERO) -> Array:
    block = np.ix_(*(np.arange(n) * m // n for n, m in zip(data.shape, scale.shape, strict=True)))
    offsets = np.broadcast_to(offset.astype(np.float32), scale.shape)
    return np.asarray(scale[block] * (data - offsets[block]), scale.dtype)
