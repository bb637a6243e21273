"""Normalisations and softmax."""

import numpy as np

from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.normalization import (
    l2_normalize,
    local_response,
    softmax,
    standardize,
)
from coreml_reference.nn.parameters import weights
from coreml_reference.nn.registry import layer

layer("softmax", min_rank=3)(lambda p, x: softmax(x, -3))
layer("softmaxND")(lambda p, x: softmax(x, p.axis))
layer("l2normalize", min_rank=3)(lambda p, x: l2_normalize(x, p.epsilon))
layer("lrn", min_rank=3)(lambda p, x: local_response(x, -3, p.localSize, p.alpha, p.beta, p.k or 1))


@layer("batchnorm", min_rank=3)
def _batchnorm(p: Message, x: Array) -> Array:
    if p.computeMeanVar:
        batch = () if p.instanceNormalization else range(x.ndim - 3)
        x = standardize(x, (*batch, -2, -1), p.epsilon)
    else:
        x = (x - weights(p.mean, -1, 1, 1)) / np.sqrt(weights(p.variance, -1, 1, 1) + p.epsilon)
    return np.asarray(x * weights(p.gamma, -1, 1, 1) + weights(p.beta, -1, 1, 1))


@layer("mvn", min_rank=3)
def _mean_variance(p: Message, x: Array) -> Array:
    axes = (-3, -2, -1) if p.acrossChannels else (-2, -1)
    return (
        standardize(x, axes, p.epsilon) if p.normalizeVariance else x - x.mean(axes, keepdims=True)
    )


@layer("layerNormalization")
def _layer_normalization(p: Message, x: Array) -> Array:
    shape = p.normalizedShape
    x = standardize(x, tuple(range(-len(shape), 0)), p.eps)
    return np.asarray(x * weights(p.gamma, *shape) + weights(p.beta, *shape))
