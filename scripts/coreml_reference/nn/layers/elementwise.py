"""Elementwise arithmetic, comparisons and logic. True is 1 and false is 0."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.elementwise import elementwise, erf, round_to_even
from coreml_reference.nn.parameters import choice, epsilon
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import weights
from coreml_reference.tolerances import UPSTREAM_FP32_ATOL

_Function = Callable[..., Any]
_PLAIN: dict[str, _Function] = {
    "ceil": np.ceil, "floor": np.floor, "round": round_to_even, "sign": np.sign, "exp2": np.exp2,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh,
    "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "erf": erf,
    "logicalAnd": np.logical_and, "logicalOr": np.logical_or,
    "logicalXor": np.logical_xor, "logicalNot": np.logical_not,
    "addBroadcastable": np.add, "subtractBroadcastable": np.subtract,
    "multiplyBroadcastable": np.multiply, "divideBroadcastable": np.divide,
    "floorDivBroadcastable": np.floor_divide, "modBroadcastable": np.fmod,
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
    "RSQRT": lambda p, x: 1 / np.sqrt(x + epsilon(p)),
    "INVERSE": lambda p, x: 1 / (x + epsilon(p)),
    "POWER": lambda p, x: x**p.alpha,
    "EXP": lambda p, x: np.exp(x),
    "LOG": lambda p, x: _log(x, epsilon(p)),
    "ABS": lambda p, x: np.abs(x),
    "THRESHOLD": lambda p, x: np.maximum(x, p.alpha),
}


def _log(x: Array, epsilon: float) -> Array:
    result: Array = np.log(x + epsilon)
    # Below this, the epsilon moves the result by more than upstream's tests allow.
    risks.LOG_EPSILON.note(np.any((x >= -epsilon) & (x * UPSTREAM_FP32_ATOL < epsilon)))
    return result


def _plain(function: _Function, p: Message, *inputs: Array) -> Any:
    return elementwise(function, *inputs)


def _with_alpha(function: _Function, p: Message, x: Array, *others: Array) -> Any:
    return reduce(partial(elementwise, function), others or [p.alpha], x)


for _name, _function in _PLAIN.items():
    layer(_name)(partial(_plain, _function))
for _name, _function in _WITH_ALPHA.items():
    layer(_name)(partial(_with_alpha, _function))

layer("max")(lambda p, *inputs: reduce(partial(elementwise, np.maximum), inputs))
layer("min")(lambda p, *inputs: reduce(partial(elementwise, np.minimum), inputs))
layer("average")(lambda p, *inputs: reduce(partial(elementwise, np.add), inputs) / len(inputs))
layer("clip")(lambda p, x: np.minimum(np.maximum(x, p.minVal), p.maxVal))
layer("unary")(lambda p, x: _UNARY[choice(p, "type")](p, (p.scale or 1) * x + p.shift))
layer("bias")(lambda p, x: elementwise(np.add, x, weights(p)["bias"]))


@layer("scale")
def _scale(p: Message, x: Array) -> Any:
    stored = weights(p)
    return elementwise(np.add, elementwise(np.multiply, x, stored["scale"]), stored.get("bias", 0))
