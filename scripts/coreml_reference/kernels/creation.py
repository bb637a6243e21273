"""Tensors made from sizes and scalars."""

from collections.abc import Iterable
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import limits, risks, rules
from coreml_reference.arrays import Array
from coreml_reference.kernels.shapes import axis_of, sizes


def fill(shape: Iterable[int], value: ArrayLike) -> Array:
    return np.full(sizes(shape), value)


def arange(start: float, end: float, step: float) -> Array:
    rules.OPERAND_VALUES.require(
        step and all(map(isfinite, (start, end, step))), f"a range from {start} to {end} by {step}"
    )
    risks.RANGE_STEP.note(abs(step) <= 1e-6)
    count = (end - start) / step
    limits.check_size([int(count)])
    return np.arange(start, end, step) if count > 0 else np.empty(0)


def one_hot(indices: Array, size: int, axis: int, on: ArrayLike, off: ArrayLike) -> Array:
    axis = axis_of(axis, len(sizes((*indices.shape, size))))
    return np.moveaxis(np.where(indices[..., None] == np.arange(size), on, off), -1, axis)
