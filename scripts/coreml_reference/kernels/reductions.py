"""Reductions, scans and sorts."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.shapes import axis_of, require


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


def reduce(name: str, x: Array, axes: Iterable[int] | None, keepdims: bool) -> Array:
    """Reduce over every axis, unless some are given."""
    over = tuple(range(x.ndim) if axes is None else {axis_of(axis, x.ndim) for axis in axes})
    if name in ("max", "min", "mean") and not all(x.shape[axis] for axis in over):
        raise UnsupportedOp(f"reduce_{name} (an empty axis)")
    return np.asarray(REDUCTIONS[name](x, axis=over, keepdims=keepdims))


def arg_extreme(x: Array, axis: int, *, largest: bool, keepdims: bool) -> Array:
    extreme = reduce("max" if largest else "min", x, [axis], keepdims=True)
    # Apple: "In case of ties, the identity of the return value is not guaranteed."
    if np.any(np.sum(x == extreme, axis) > 1):
        raise UnsupportedOp("argmax or argmin (ties)")
    return np.asarray((np.argmax if largest else np.argmin)(x, axis, keepdims=keepdims), np.int32)


def cumsum(x: Array, axis: int, *, exclusive: bool, reverse: bool) -> Array:
    axis = axis_of(axis, x.ndim)
    if reverse:
        return np.flip(cumsum(np.flip(x, axis), axis, exclusive=exclusive, reverse=False), axis)
    if exclusive:
        x = np.roll(x, 1, axis)
        np.moveaxis(x, axis, 0)[:1] = 0
    return np.cumsum(x, axis, x.dtype)


def argsort(x: Array, axis: int, *, ascending: bool) -> Array:
    return top_k(x, x.shape[axis_of(axis, x.ndim)], axis, ascending=ascending)[1]


def top_k(x: Array, k: int, axis: int, *, ascending: bool) -> tuple[Array, Array]:
    size = x.shape[axis_of(axis, x.ndim)]
    require(0 <= k <= size, f"it takes {k} of {size}")
    keys = x if ascending else -x.astype(np.float64)
    order = np.argsort(keys, axis, kind="stable").astype(np.int32)
    # The first value that is left out may tie with the last that is taken.
    leading = np.moveaxis(np.take_along_axis(x, order, axis), axis, 0)[: k + 1]
    risks.SORT_TIES.note(np.any(leading[1:] == leading[:-1]))
    indices = np.take(order, np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices
