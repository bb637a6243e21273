"""Reductions, scans and sorts."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array, ints
from coreml_reference.kernels import reductions
from coreml_reference.mil.registry import NUMBER, op


def _reduce(
    function: Callable[..., Array], x: Array, axes: ArrayLike | None = None, keep_dims: bool = False
) -> Array:
    return function(x, axis=None if axes is None else ints(axes), keepdims=bool(keep_dims))


def _arg_extreme(
    largest: bool, x: Array, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32"
) -> Array:
    found = reductions.arg_extreme(x, int(axis), largest=largest, keepdims=bool(keep_dims))
    return found.astype(output_dtype)


for _name, _function in reductions.REDUCTIONS.items():
    op(f"reduce_{_name}", arithmetic=True, types=NUMBER)(partial(_reduce, _function))
op("reduce_argmax", types=NUMBER)(partial(_arg_extreme, True))
op("reduce_argmin", types=NUMBER)(partial(_arg_extreme, False))


@op(arithmetic=True, types=NUMBER)
def cumsum(x: Array, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Array:
    return reductions.cumsum(x, int(axis), exclusive=exclusive, reverse=reverse)


@op(types=NUMBER)
def argsort(x: Array, axis: int = -1, ascending: bool = False) -> Array:
    return reductions.argsort(x, int(axis), ascending=ascending)


@op()
def topk(
    x: Array,
    k: int = 1,
    axis: int = -1,
    ascending: bool = False,
    sort: bool = True,
    return_indices: bool = True,
    output_indices_dtype: str = "int32",
) -> list[Array]:
    """Without `sort` any order is right, the sorted one too."""
    values, indices = reductions.top_k(x, ints(k)[0], int(axis), ascending=ascending)
    return [values, indices.astype(np.dtype(output_indices_dtype))] if return_indices else [values]
