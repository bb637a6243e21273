"""Reductions, scans and sorts."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks
from coreml_reference.arrays import Array, ints
from coreml_reference.kernels import reductions
from coreml_reference.kernels.elementwise import note_large_integers
from coreml_reference.mil.registry import arithmetic_op, op


def _reduce(name: str, x: Array, axes: ArrayLike | None = None, keep_dims: bool = False) -> Array:
    wide = x.astype(np.float32) if x.dtype == np.float16 else x
    result = reductions.reduce(name, wide, None if axes is None else ints(axes), bool(keep_dims))
    if name == "log_sum_exp" and x.dtype.kind == "f":
        risks.LOG_SUM_EXP_OVERFLOW.note(np.any(result > np.log(float(np.finfo(x.dtype).max))))
    note_large_integers(result, x)
    return result.astype(x.dtype, copy=False)


def _arg_extreme(
    largest: bool, x: Array, axis: int = -1, keep_dims: bool = False, output_dtype: str = "int32"
) -> Array:
    found = reductions.arg_extreme(x, int(axis), largest=largest, keepdims=bool(keep_dims))
    return found.astype(output_dtype)


for _name in reductions.REDUCTIONS:
    op(f"reduce_{_name}")(partial(_reduce, _name))
op("reduce_argmax")(partial(_arg_extreme, True))
op("reduce_argmin")(partial(_arg_extreme, False))


@arithmetic_op()
def cumsum(x: Array, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Array:
    sums = reductions.cumsum(x, int(axis), exclusive=exclusive, reverse=reverse)
    return note_large_integers(sums, x)


@op()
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
