"""Elementwise arithmetic, comparisons, logic and casts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array
from coreml_reference.kernels.elementwise import (
    elementwise,
    erf,
    note_large_integers,
    round_to_even,
)
from coreml_reference.mil.registry import arithmetic_op, op
from coreml_reference.mil.values import DTYPES

_Function = Callable[..., Any]
_UNARY: dict[str, _Function] = {
    "acos": np.arccos, "asin": np.arcsin, "atan": np.arctan, "atanh": np.arctanh,
    "ceil": np.ceil, "cos": np.cos, "cosh": np.cosh, "erf": erf, "exp": np.exp,
    "floor": np.floor, "round": round_to_even, "sin": np.sin, "sinh": np.sinh, "sqrt": np.sqrt,
    "tan": np.tan, "tanh": np.tanh,
    "abs": np.abs, "exp2": np.exp2, "sign": np.sign, "square": np.square,
}  # fmt: skip
# Apple documents `mod` as `x % y`. Macs were seen to truncate, as C does, and to floor `floor_div`:
# https://github.com/kasper0406/stablehlo-coreml/pull/70
_ARITHMETIC: dict[str, _Function] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "real_div": np.divide,
    "floor_div": np.floor_divide, "mod": np.fmod, "pow": np.float_power,
    "maximum": np.maximum, "minimum": np.minimum,
}  # fmt: skip
_PREDICATES: dict[str, _Function] = {
    "equal": np.equal, "not_equal": np.not_equal, "greater": np.greater,
    "greater_equal": np.greater_equal, "less": np.less, "less_equal": np.less_equal,
    "logical_and": np.logical_and, "logical_or": np.logical_or, "logical_xor": np.logical_xor,
}  # fmt: skip


def _unary(function: _Function, x: Array) -> Any:
    return note_large_integers(function(x), x)


def _arithmetic(function: _Function, x: Array, y: Array) -> Any:
    result = elementwise(function, x, y)
    # A large bound that loses is no matter: the converter clamps with int32's own limits.
    operands = () if function in (np.minimum, np.maximum) else (x, y)
    return note_large_integers(result, *operands)


def _predicate(function: _Function, x: Array, y: Array) -> Any:
    return elementwise(function, x, y)


for _name, _function in _UNARY.items():
    arithmetic_op(_name)(partial(_unary, _function))
for _name, _function in _ARITHMETIC.items():
    arithmetic_op(_name)(partial(_arithmetic, _function))
for _name, _function in _PREDICATES.items():
    op(_name)(partial(_predicate, _function))

op("logical_not")(lambda x: ~x)
op("select")(lambda cond, a, b: note_large_integers(elementwise(np.where, cond, a, b)))
arithmetic_op("threshold")(lambda x, alpha: np.maximum(x, alpha))
arithmetic_op("clip")(lambda x, alpha, beta: np.minimum(np.maximum(x, alpha), beta))
arithmetic_op("inverse")(lambda x, epsilon=1e-4: 1 / (x + epsilon))
arithmetic_op("log")(lambda x, epsilon=1e-45: np.log(x + epsilon))
arithmetic_op("rsqrt")(lambda x, epsilon=1e-12: 1 / np.sqrt(x + epsilon))


@op()
def cast(x: Array, dtype: str) -> Array:
    result = x.astype(DTYPES[dtype])
    if dtype in ("int16", "uint16") and x.dtype.kind in "iu":
        risks.NARROW_CAST.note(np.any(result != x))
    return result
