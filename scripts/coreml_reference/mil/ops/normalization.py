"""Normalisations, softmax and attention."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks
from coreml_reference.arrays import Array, ints
from coreml_reference.kernels.normalization import (
    l2_normalize,
    local_response,
    softmax,
    standardize,
)
from coreml_reference.kernels.products import matmul
from coreml_reference.kernels.shapes import axes_of, broadcast, per_channel, require
from coreml_reference.mil.registry import Call, arithmetic_op, load_check

_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)

arithmetic_op("softmax")(lambda x, axis=-1: softmax(x, int(axis)))
arithmetic_op("l2_norm")(lambda x, epsilon=1e-6: l2_normalize(x, epsilon))
arithmetic_op("local_response_norm")(
    lambda x, size, alpha=1e-4, beta=0.75, k=1.0: local_response(x, 1, int(size), alpha, beta, k)
)


def _scaled(x: Array, gamma: Array, beta: Array) -> Array:
    return np.asarray(x * per_channel(gamma, x, 1) + per_channel(beta, x, 1))


@load_check("batch_norm")
def _check_batch_norm(call: Call) -> None:
    x = call.operand("x").type
    risks.BATCH_NORM_3D.note(x.dtype == "fp16" and len(x.shape) == 5)


@arithmetic_op()
def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    gamma: Array = _ONE,
    beta: Array = _ZERO,
    epsilon: float = 1e-5,
) -> Array:
    return _scaled(x - per_channel(mean, x, 1), gamma / np.sqrt(variance + epsilon), beta)


@arithmetic_op()
def instance_norm(
    x: Array, gamma: Array = _ONE, beta: Array = _ZERO, epsilon: float = 1e-5
) -> Array:
    return _scaled(standardize(x, tuple(range(2, x.ndim)), epsilon), gamma, beta)


@arithmetic_op()
def layer_norm(
    x: Array,
    axes: ArrayLike = (),
    gamma: Array | None = None,
    beta: Array | None = None,
    epsilon: float = 1e-5,
) -> Array:
    over = axes_of(ints(axes) or range(x.ndim), x.ndim)
    shape = [size if axis in over else 1 for axis, size in enumerate(x.shape)]
    for given in gamma, beta:
        require(given is None or given.size == prod(shape), f"gamma or beta does not fit {shape}")
    result = standardize(x, over, epsilon)
    result = result if gamma is None else result * gamma.reshape(shape)
    return result if beta is None else result + beta.reshape(shape)


@load_check("scaled_dot_product_attention")
def _check_attention(call: Call) -> None:
    risks.FLEXIBLE_MASK.note("attn_mask" in call.inputs and None in call.shape("attn_mask"))


@arithmetic_op()
def scaled_dot_product_attention(
    query: Array, key: Array, value: Array, attn_mask: Array = _ZERO
) -> Array:
    batches = {operand.shape[:-2] for operand in (query, key, value)}
    require(len(batches) == 1, f"its batch axes differ: {sorted(batches)}")
    mask = np.where(attn_mask, _ZERO, -np.inf) if attn_mask.dtype == bool else attn_mask
    scores = matmul(query, key.swapaxes(-1, -2)) / query.shape[-1] ** 0.5
    broadcast(scores.shape, mask.shape)
    return matmul(softmax(scores + mask, -1), value)
