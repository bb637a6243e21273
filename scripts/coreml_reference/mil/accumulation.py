"""Note the fp16 sums that come out right only in a wider type, such as the reference adds in."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array, ints
from coreml_reference.tolerances import FP16_STEP

_Arguments = Mapping[str, Any]


def _reduced(given: _Arguments, result: Array) -> int:
    return int(given["x"].size // max(result.size, 1))


def _window(given: _Arguments, result: Array) -> int:
    return prod(map(min, ints(given["kernel_sizes"]), given["x"].shape[2:]))


def _normalised(given: _Arguments, result: Array) -> int:
    return prod(result.shape[axis] for axis in ints(given.get("axes", range(result.ndim))))


# For each op that adds, the number of terms in one of its sums.
_TERMS: dict[str, Callable[[_Arguments, Array], int]] = {
    "linear": lambda given, _: given["x"].shape[-1],
    "matmul": lambda given, _: given["x"].shape[-2 if given.get("transpose_x") else -1],
    "einsum": lambda given, _: given["values"][0].shape[-1],
    "conv": lambda given, _: prod(given["weight"].shape[1:]),
    "conv_transpose": lambda given, result: given["weight"].size // max(result.shape[1], 1),
    "scaled_dot_product_attention": lambda given, _: max(given["key"].shape[-2:]),
    "cumsum": lambda given, result: result.shape[given.get("axis", 0)],
    "softmax": lambda given, result: result.shape[given.get("axis", -1)],
    "layer_norm": _normalised,
    "instance_norm": lambda _, result: prod(result.shape[2:]),
    "l2_norm": lambda _, result: prod(result.shape[-3:]),
    "avg_pool": _window,
    "l2_pool": _window,
} | {
    f"reduce_{name}": _reduced
    for name in ("sum", "mean", "l1_norm", "l2_norm", "sum_square", "log_sum", "log_sum_exp")
}
# For each op whose sum is larger than its result: that sum, from the result and its terms.
_TOTALS: dict[str, Callable[[float, int], float]] = {
    "reduce_mean": lambda mean, terms: mean * terms,
    "avg_pool": lambda mean, terms: mean * terms,
    "reduce_l2_norm": lambda norm, _: norm**2,
    "l2_pool": lambda norm, _: norm**2,
}


def note_accumulation(op_type: str, given: _Arguments, result: Array) -> None:
    if result.dtype != np.float16 or op_type not in _TERMS:
        return
    terms = _TERMS[op_type](given, result)
    # From here on, an average term is no larger than the last bit of the total.
    risks.FP16_ACCUMULATION.note(terms * FP16_STEP >= 1)
    if op_type in _TOTALS:
        largest = float(np.abs(result).max(initial=0, where=np.isfinite(result)))
        total = _TOTALS[op_type](largest, terms)
        risks.FP16_ACCUMULATION.note(total > float(np.finfo(np.float16).max))
