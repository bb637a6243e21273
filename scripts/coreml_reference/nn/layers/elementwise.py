"""Elementwise arithmetic, comparisons and logic. True is 1 and false is 0."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.elementwise import erf, mod
from coreml_reference.nn.parameters import choice, weights
from coreml_reference.nn.registry import layer

_Function = Callable[..., Any]
_PLAIN: dict[str, _Function] = {
    "ceil": np.ceil, "floor": np.floor, "round": np.rint, "sign": np.sign, "exp2": np.exp2,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "erf": erf,
    "logicalAnd": np.logical_and, "logicalOr": np.logical_or,
    "logicalXor": np.logical_xor, "logicalNot": np.logical_not,
    "addBroadcastable": np.add, "subtractBroadcastable": np.subtract,
    "multiplyBroadcastable": np.multiply, "divideBroadcastable": np.divide,
    "floorDivBroadcastable": np.floor_divide, "modBroadcastable": mod,
    "minBroadcastable": np.minimum, "maxBroadcastable": np.maximum,
    "powBroadcastable": np.power, "whereBroadcastable": np.where,
}  # fmt: skip
# With one input, the other operand is the parameter `alpha`.
_WITH_ALPHA: dict[str, _Function] = {
    "add": np.add, "multiply": np.multiply, "equal": np.equal, "notEqual": np.not_equal,
    "lessThan": np.less, "lessEqual": np.less_equal,
    "greaterThan": np.greater, "greaterEqual": np.greater_equal,
}  # fmt: skip
_UNARY: dict[str, _Function] = {
    "SQRT": lambda p, x: np.sqrt(x),
    "RSQRT": lambda p, x: 1 / np.sqrt(x + p.epsilon),
    "INVERSE": lambda p, x: 1 / (x + p.epsilon),
    "POWER": lambda p, x: x**p.alpha,
    "EXP": lambda p, x: np.exp(x),
    "LOG": lambda p, x: np.log(x + p.epsilon),
    "ABS": lambda p, x: np.abs(x),
    "THRESHOLD": lambda p, x: np.maximum(x, p.alpha),
}


def _plain(function: _Function, p: Message, *inputs: Array) -> Any:
    return function(*inputs)


def _with_alpha(function: _Function, p: Message, x: Array, *others: Array) -> Any:
    return reduce(function, others or [p.alpha], x)


for _name, _function in _PLAIN.items():
    layer(_name)(partial(_plain, _function))
for _name, _function in _WITH_ALPHA.items():
    layer(_name)(partial(_with_alpha, _function))

layer("max")(lambda p, *inputs: reduce(np.maximum, inputs))
layer("min")(lambda p, *inputs: reduce(np.minimum, inputs))
layer("average")(lambda p, *inputs: reduce(np.add, inputs) / len(inputs))
layer("clip")(lambda p, x: np.minimum(np.maximum(x, p.minVal), p.maxVal))
layer("unary")(lambda p, x: _UNARY[choice(p, "type")](p, (p.scale or 1) * x + p.shift))


def _per_channel(stored: Message, shape: list[int]) -> Array:
    """The shape is [1], [C], [1, H, W] or [C, H, W]."""
    return weights(stored, *[*shape, 1, 1][:3])


@layer("bias", min_rank=3)
def _bias(p: Message, x: Array) -> Array:
    return np.asarray(x + _per_channel(p.bias, p.shape))


@layer("scale", min_rank=3)
def _scale(p: Message, x: Array) -> Array:
    scaled: Array = x * _per_channel(p.scale, p.shapeScale)
    return scaled + _per_channel(p.bias, p.shapeBias) if p.hasBias else scaled
