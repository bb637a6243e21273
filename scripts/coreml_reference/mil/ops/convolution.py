"""Convolutions and matrix products."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array, Pads, along, ints, pairs
from coreml_reference.kernels.convolution import convolve, convolve_transposed
from coreml_reference.mil.registry import NUMBER, float_op, op


def _geometry(
    x: Array, strides: ArrayLike, dilations: ArrayLike, pad_type: str, pad: ArrayLike
) -> tuple[tuple[int, ...], tuple[int, ...], Pads | str]:
    ones, zeros = (1,) * (x.ndim - 2), [(0, 0)] * (x.ndim - 2)
    explicit = {"valid": zeros, "custom": pairs(ints(pad)) or zeros}
    return ints(strides) or ones, ints(dilations) or ones, explicit.get(pad_type, pad_type)


def _biased(result: Array, bias: Array | None) -> Array:
    return result if bias is None else result + along(bias, 1, result.ndim)


@float_op()
def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    strides: ArrayLike = (),
    pad_type: str = "valid",
    pad: ArrayLike = (),
    dilations: ArrayLike = (),
    groups: int = 1,
) -> Array:
    geometry = _geometry(x, strides, dilations, pad_type, pad)
    return _biased(convolve(x, weight, *geometry, int(groups)), bias)


@float_op()
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    strides: ArrayLike = (),
    pad_type: str = "valid",
    pad: ArrayLike = (),
    dilations: ArrayLike = (),
    groups: int = 1,
    output_shape: ArrayLike = (),
) -> Array:
    geometry = _geometry(x, strides, dilations, pad_type, pad)
    sizes = ints(output_shape)[2:]
    return _biased(convolve_transposed(x, weight, *geometry, int(groups), sizes), bias)


@op(arithmetic=True, types=NUMBER)
def linear(x: Array, weight: Array, bias: ArrayLike = 0) -> Array:
    return np.asarray(x @ weight.T + bias)


@op(arithmetic=True, types=NUMBER)
def matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    y = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    return np.asarray(x @ y)


@op(arithmetic=True, alike=("values",))
def einsum(values: list[Array], equation: str) -> Array:
    return np.asarray(np.einsum(equation, *values))
