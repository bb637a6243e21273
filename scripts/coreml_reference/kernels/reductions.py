"""Reductions, scans and sorts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coreml_reference.arrays import Array
from coreml_reference.errors import UnsupportedOp


def _log_sum_exp(x: Array, **where: Any) -> Array:
    return np.asarray(np.logaddexp.reduce(x.astype(np.float64), **where))


# Each takes the tensor, `axis` and `keepdims`.
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": np.sum,
    "mean": np.mean,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "l1_norm": lambda x, **where: np.sum(np.abs(x), **where),
    "l2_norm": lambda x, **where: np.sqrt(np.sum(x * x, **where)),
    "sum_square": lambda x, **where: np.sum(x * x, **where),
    "log_sum": lambda x, **where: np.log(np.sum(x, **where)),
    "log_sum_exp": _log_sum_exp,
}


def arg_extreme(x: Array, axis: int, *, largest: bool, keepdims: bool) -> Array:
    extreme = (np.max if largest else np.min)(x, axis, keepdims=True)
    # Apple: "In case of ties, the identity of the return value is not guaranteed."
    if np.any(np.sum(x == extreme, axis) > 1):
        raise UnsupportedOp("argmax or argmin (ties)")
    return np.asarray((np.argmax if largest else np.argmin)(x, axis, keepdims=keepdims), np.int32)


def cumsum(x: Array, axis: int, *, exclusive: bool, reverse: bool) -> Array:
    if reverse:
        return np.flip(cumsum(np.flip(x, axis), axis, exclusive=exclusive, reverse=False), axis)
    if exclusive:
        x = np.roll(x, 1, axis)
        np.moveaxis(x, axis, 0)[:1] = 0
    return np.cumsum(x, axis, x.dtype)


def argsort(x: Array, axis: int, *, ascending: bool) -> Array:
    keys = x if ascending else -x.astype(np.float64)
    return np.argsort(keys, axis, kind="stable").astype(np.int32)


def top_k(x: Array, k: int, axis: int, *, ascending: bool) -> tuple[Array, Array]:
    indices = np.take(argsort(x, axis, ascending=ascending), np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices
