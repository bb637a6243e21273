"""Elementwise functions that NumPy lacks, and their operands' broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks
from coreml_reference.arrays import Array
from coreml_reference.kernels.shapes import broadcast

# Up to here fp32 holds every integer.
_EXACT = 2**24
# Abramowitz and Stegun, formula 7.1.26: the absolute error is below 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)


def erf(x: Array) -> Array:
    size = np.abs(x, dtype=np.float64)
    tail = np.polyval(_ERF_POLYNOMIAL, 1 / (1 + _ERF_SCALE * size)) * np.exp(-size * size)
    return np.asarray(np.sign(x) * (1 - tail), x.dtype)


def round_to_even(x: Array) -> Array:
    rounded: Array = np.rint(x)
    risks.ROUND_HALVES.note(np.any(np.abs(x - rounded) == 0.5))
    return rounded


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def leaky_relu(x: Array, alpha: ArrayLike) -> Array:
    return np.where(x >= 0, x, np.multiply(alpha, x))


def elu(x: Array, alpha: ArrayLike) -> Array:
    return np.where(x > 0, x, np.multiply(alpha, np.expm1(x)))


def gelu(x: Array, mode: str = "exact") -> Array:
    if mode == "tanh_approximation":
        return np.asarray(x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))))
    if mode == "sigmoid_approximation":
        return np.asarray(x * sigmoid(1.702 * x))
    return np.asarray(x / 2 * (1 + erf(x / 2**0.5)))


def elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    broadcast(*map(np.shape, operands))
    return function(*operands)


def note_large_integers(result: Array, *operands: Array) -> Array:
    """Return `result` exact, as the types promise, and note that Macs were seen to round it."""
    values = [np.asarray(value) for value in (*operands, result)]
    if values[0].dtype == np.int32:
        risks.LARGE_INTEGERS.note(any(np.any((v > _EXACT) | (v < -_EXACT)) for v in values))
    return result
