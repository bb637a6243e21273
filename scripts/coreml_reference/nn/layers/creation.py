"""Layers that make a tensor from sizes and scalars."""

import numpy as np

from coreml_reference.arrays import Array, Message, ints
from coreml_reference.kernels.creation import arange, fill, one_hot
from coreml_reference.kernels.shapes import single
from coreml_reference.nn.parameters import given_or
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import weights

layer("loadConstant")(lambda p: weights(p)["data"][None, None])
layer("loadConstantND")(lambda p: weights(p)["data"])
layer("getShape")(lambda p, x: np.array(x.shape))
layer("fillLike")(lambda p, x: fill(x.shape, np.float32(p.value)))
layer("fillStatic")(lambda p: fill(p.targetShape, np.float32(p.value)))
layer("fillDynamic")(lambda p, shape: fill(ints(shape), np.float32(p.value)))
layer("rangeStatic")(lambda p: arange(p.startValue, p.endValue, p.stepSizeValue))


@layer("rangeDynamic")
def _range(p: Message, *given: Array) -> Array:
    """Its inputs are the end, and then what takes the place of the start and the step."""
    stored = [0, p.startValue, p.stepSizeValue]
    end, start, step = [single(value) for value in given] + stored[len(given) :]
    return arange(start, end, step)


@layer("oneHot")
def _one_hot(p: Message, indices: Array, size: Array | None = None) -> Array:
    return one_hot(indices, given_or(size, p.oneHotVectorSize), p.axis, p.onValue, p.offValue)
