"""Elementwise arithmetic, comparisons, logic and casts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array
from coreml_reference.kernels.elementwise import erf, mod
from coreml_reference.mil.registry import BOOL, NUMBER, float_op, op
from coreml_reference.mil.values import DTYPES

_Function = Callable[..., Any]
_ON_FLOATS: dict[str, _Function] = {
    "acos": np.arccos, "asin": np.arcsin, "atan": np.arctan, "atanh": np.arctanh,
    "ceil": np.ceil, "cos": np.cos, "cosh": np.cosh, "erf": erf, "exp": np.exp,
    "floor": np.floor, "round": np.rint, "sin": np.sin, "sinh": np.sinh, "sqrt": np.sqrt,
    "tan": np.tan, "tanh": np.tanh,
}  # fmt: skip
_ON_NUMBERS: dict[str, _Function] = {
    "abs": np.abs, "exp2": np.exp2, "sign": np.sign, "square": np.square,
}  # fmt: skip
_ARITHMETIC: dict[str, _Function] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "real_div": np.divide,
    "floor_div": np.floor_divide, "mod": mod, "pow": np.float_power,
    "maximum": np.maximum, "minimum": np.minimum,
}  # fmt: skip
_COMPARISONS: dict[str, _Function] = {
    "equal": np.equal, "not_equal": np.not_equal, "greater": np.greater,
    "greater_equal": np.greater_equal, "less": np.less, "less_equal": np.less_equal,
}  # fmt: skip


def _unary(function: _Function) -> _Function:
    return lambda x: function(x)


def _binary(function: _Function) -> _Function:
    return lambda x, y: function(x, y)


for _name, _function in _ON_FLOATS.items():
    float_op(_name)(_unary(_function))
for _name, _function in _ON_NUMBERS.items():
    op(_name, arithmetic=True, types=NUMBER)(_unary(_function))
for _name, _function in _ARITHMETIC.items():
    op(_name, arithmetic=True, types=NUMBER, alike=("x", "y"))(_binary(_function))
for _name, _function in _COMPARISONS.items():
    op(_name, types=NUMBER, alike=("x", "y"))(_binary(_function))
for _name in ("logical_and", "logical_or", "logical_xor"):
    op(_name, types=BOOL, alike=("x", "y"))(_binary(getattr(np, _name)))

op("logical_not", types=BOOL)(_unary(np.logical_not))
op("threshold", arithmetic=True, types=NUMBER)(lambda x, alpha: np.maximum(x, alpha))
float_op("clip")(lambda x, alpha, beta: np.minimum(np.maximum(x, alpha), beta))
float_op("inverse")(lambda x, epsilon=1e-4: 1 / (x + epsilon))
float_op("log")(lambda x, epsilon=1e-45: np.log(x + epsilon))
float_op("rsqrt")(lambda x, epsilon=1e-12: 1 / np.sqrt(x + epsilon))


@op()
def cast(x: Array, dtype: str) -> Array:
    rules.OPERAND_TYPES.require(dtype in DTYPES, f"there is no type {dtype}")
    return x.astype(DTYPES[dtype])


@op(types=BOOL, alike=("a", "b"))
def select(cond: Array, a: Array, b: Array) -> Array:
    return np.where(cond, a, b)
