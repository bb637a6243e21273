"""Layers that make a tensor from sizes and scalars."""

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, ints
from coreml_reference.kernels.indexing import one_hot
from coreml_reference.nn.parameters import weights
from coreml_reference.nn.registry import layer, load_check

layer("loadConstant")(lambda p: weights(p.data, 1, 1, *p.shape))
layer("loadConstantND")(lambda p: weights(p.data, *p.shape))
layer("getShape")(lambda p, x: np.array(x.shape))
layer("fillLike")(lambda p, x: np.full(x.shape, p.value))
layer("fillStatic")(lambda p: np.full(p.targetShape, p.value))
layer("fillDynamic")(lambda p, shape: np.full(ints(shape), p.value))
layer("rangeStatic")(lambda p: np.arange(p.startValue, p.endValue, p.stepSizeValue))


@load_check("loadConstantND")
def _check_constant(p: Message) -> None:
    rules.LAYER_PARAMETERS.require(1 <= len(p.shape) <= 5, f"a constant of rank {len(p.shape)}")


@layer("rangeDynamic")
def _range(p: Message, end: Array, start: Array | None = None, step: Array | None = None) -> Array:
    first = p.startValue if start is None else start.item()
    return np.asarray(
        np.arange(first, end.item(), p.stepSizeValue if step is None else step.item())
    )


@layer("oneHot")
def _one_hot(p: Message, indices: Array, size: Array | None = None) -> Array:
    count = p.oneHotVectorSize if size is None else ints(size)[0]
    return one_hot(indices, count, p.axis, p.onValue, p.offValue)
