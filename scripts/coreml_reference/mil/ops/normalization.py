"""Normalisations, softmax and attention."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array, along, ints
from coreml_reference.kernels.normalization import (
    l2_normalize,
    local_response,
    softmax,
    standardize,
)
from coreml_reference.mil.registry import float_op

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)

float_op("softmax")(lambda x, axis=-1: softmax(x, int(axis)))
float_op("l2_norm")(lambda x, epsilon=1e-6: l2_normalize(x, epsilon))
float_op("local_response_norm")(
    lambda x, size, alpha=1e-4, beta=0.75, k=1.0: local_response(x, 1, int(size), alpha, beta, k)
)


def _per_channel(x: Array, gamma: Array, beta: Array) -> Array:
    return np.asarray(x * along(gamma, 1, x.ndim) + along(beta, 1, x.ndim))


@float_op()
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    gamma: Array = _ONE,
    beta: Array = _ZERO,
    epsilon: float = 1e-5,
) -> Array:
    return _per_channel(x - along(mean, 1, x.ndim), gamma / np.sqrt(variance + epsilon), beta)


@float_op()
def instance_norm(
    x: Array, gamma: Array = _ONE, beta: Array = _ZERO, epsilon: float = 1e-5
) -> Array:
    return _per_channel(standardize(x, tuple(range(2, x.ndim)), epsilon), gamma, beta)


@float_op()
def layer_norm(
    x: Array,
    axes: ArrayLike = (),
    gamma: Array | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-5,
) -> Array:
    over = tuple(axis % x.ndim for axis in ints(axes) or range(x.ndim))
    shape = [size if axis in over else 1 for axis, size in enumerate(x.shape)]
    result = standardize(x, over, epsilon)
    result = result if gamma is None else result * gamma.reshape(shape)
    return result if beta is None else result + beta.reshape(shape)


@float_op()
def scaled_dot_product_attention(
    query: Array, key: Array, value: Array, attn_mask: Array = _ZERO
) -> Array:
    mask = np.where(attn_mask, 0, -np.inf) if attn_mask.dtype == bool else attn_mask
    scores = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
    return np.asarray(softmax(scores + mask, -1) @ value)
