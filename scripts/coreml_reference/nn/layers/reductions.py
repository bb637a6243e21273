"""Reductions, scans and sorts."""

from functools import partial

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message
from coreml_reference.kernels import reductions
from coreml_reference.nn.parameters import choice, epsilon, given_or
from coreml_reference.nn.registry import layer

_LAYERS = {
    "reduceSum": "sum", "reduceMean": "mean", "reduceProd": "prod",
    "reduceMax": "max", "reduceMin": "min", "reduceL1": "l1_norm", "reduceL2": "l2_norm",
    "reduceSumSquare": "sum_square", "reduceLogSum": "log_sum", "reduceLogSumExp": "log_sum_exp",
}  # fmt: skip
# The older `reduce` layer's modes and axes.
_MODES = {
    "SUM": "sum", "AVG": "mean", "PROD": "prod", "SUMSQUARE": "sum_square",
    "L1": "l1_norm", "L2": "l2_norm", "MAX": "max", "MIN": "min",
}  # fmt: skip
_AXES = {"CHW": (-3, -2, -1), "HW": (-2, -1), "C": (-3,), "H": (-2,), "W": (-1,)}


def _reduce(name: str, p: Message, x: Array) -> Array:
    return reductions.reduce(name, x, None if p.reduceAll else p.axes, p.keepDims)


@layer("reduce")
def _reduce_image(p: Message, x: Array) -> Array:
    mode, axes = choice(p, "mode"), _AXES[choice(p, "axis")]
    if mode == "ARGMAX":
        rules.LAYER_PARAMETERS.require(len(axes) == 1, "ARGMAX takes one axis")
        return reductions.arg_extreme(x, axes[0], largest=True, keepdims=True)
    if mode == "LOGSUM":
        return reductions.reduce("sum", np.log(x + epsilon(p)), axes, keepdims=True)
    return reductions.reduce(_MODES[mode], x, axes, keepdims=True)


def _arg_extreme(largest: bool, p: Message, x: Array) -> Array:
    return reductions.arg_extreme(x, p.axis, largest=largest, keepdims=not p.removeDim)


for _layer, _name in _LAYERS.items():
    layer(_layer)(partial(_reduce, _name))
layer("argMax")(partial(_arg_extreme, True))
layer("argMin")(partial(_arg_extreme, False))
layer("argSort")(lambda p, x: reductions.argsort(x, p.axis, ascending=not p.descending))


@layer("cumSum")
def _cumsum(p: Message, x: Array, axis: Array | None = None) -> Array:
    along = given_or(axis, p.axis)
    return reductions.cumsum(x, along, exclusive=p.excludeFinalSum, reverse=p.reverse)


@layer("topK")
def _top_k(p: Message, x: Array, k: Array | None = None) -> tuple[Array, Array]:
    return reductions.top_k(x, given_or(k, p.K), p.axis, ascending=p.useBottomK)
