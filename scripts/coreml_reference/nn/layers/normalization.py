"""Normalisations and softmax."""

import numpy as np

from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.normalization import (
    l2_normalize,
    local_response,
    softmax,
    standardize,
)
from coreml_reference.kernels.shapes import per_channel, require
from coreml_reference.nn.parameters import epsilon
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import weights

# NeuralNetwork.proto's default for an epsilon of 0.
_BATCHNORM_EPSILON = 1e-5

layer("softmax")(lambda p, x: softmax(x, -3))
layer("softmaxND")(lambda p, x: softmax(x, p.axis))
layer("l2normalize")(lambda p, x: l2_normalize(x, epsilon(p)))
layer("lrn")(lambda p, x: local_response(x, -3, p.localSize, p.alpha, p.beta, p.k or 1))


@layer("batchnorm")
def _batchnorm(p: Message, x: Array) -> Array:
    stored = {name: per_channel(values, x, -3) for name, values in weights(p).items()}
    small = p.epsilon or _BATCHNORM_EPSILON
    if p.computeMeanVar:
        batch = () if p.instanceNormalization else range(x.ndim - 3)
        x = standardize(x, (*batch, -2, -1), small)
    else:
        x = (x - stored["mean"]) / np.sqrt(stored["variance"] + small)
    return np.asarray(x * stored["gamma"] + stored["beta"])


@layer("mvn")
def _mean_variance(p: Message, x: Array) -> Array:
    axes = (-3, -2, -1) if p.acrossChannels else (-2, -1)
    if p.normalizeVariance or not x.size:
        return standardize(x, axes, epsilon(p))
    return np.asarray(x - x.mean(axes, keepdims=True))


@layer("layerNormalization")
def _layer_normalization(p: Message, x: Array) -> Array:
    shape, stored = tuple(p.normalizedShape), weights(p)
    require(x.shape[-len(shape) :] == shape, f"it normalises {shape} of {x.shape}")
    x = standardize(x, tuple(range(-len(shape), 0)), p.eps)
    return np.asarray(x * stored["gamma"] + stored["beta"])
