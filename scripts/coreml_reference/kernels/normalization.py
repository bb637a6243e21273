"""Normalisations."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array
from coreml_reference.kernels.layout import sliding_windows
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.shapes import axis_of, require


def softmax(x: Array, axis: int) -> Array:
    axis = axis_of(axis, x.ndim)
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(axis, keepdims=True))


def standardize(x: Array, axes: tuple[int, ...], epsilon: ArrayLike) -> Array:
    if not x.size:
        return x
    centred = x - x.mean(axes, keepdims=True)
    return np.asarray(centred / np.sqrt(np.mean(centred**2, axes, keepdims=True) + epsilon))


def l2_normalize(x: Array, epsilon: float) -> Array:
    """Normalise over the last three axes together."""
    return np.asarray(x / np.sqrt(np.sum(x * x, (-3, -2, -1), keepdims=True) + epsilon))


def local_response(x: Array, axis: int, size: int, alpha: float, beta: float, k: float) -> Array:
    require(size > 0, "it normalises over no channel")
    if not x.size:
        return x
    squares = pad_constant(np.moveaxis(x * x, axis, -1), [(size // 2, (size - 1) // 2)], 0)
    means = np.moveaxis(sliding_windows(squares, -1, size, 1).mean(-1), -1, axis)
    return np.asarray(x / (k + alpha * means) ** beta)
