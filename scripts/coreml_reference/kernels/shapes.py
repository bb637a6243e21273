"""Check that operands fit each other. A kernel does so before NumPy could object."""

from collections.abc import Iterable, Sequence

import numpy as np

from coreml_reference import limits, rules
from coreml_reference.arrays import Array

require = rules.OPERAND_SHAPES.require


def axis_of(axis: int, rank: int) -> int:
    """Return the axis counted from the front."""
    require(-rank <= axis < rank, f"there is no axis {axis} in a tensor of rank {rank}")
    return int(axis) % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    found = tuple(axis_of(axis, rank) for axis in axes)
    require(len(set(found)) == len(found), f"the axes {found} repeat")
    return found


def sizes(shape: Iterable[int]) -> tuple[int, ...]:
    """Check a computed or stored shape before a tensor is made with it."""
    found = tuple(map(int, shape))
    require(min(found, default=0) >= 0, f"the shape {found} has a negative size")
    rules.MAX_RANK.require(len(found) <= 5, f"rank {len(found)}")
    limits.check_size(found)
    return found


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    if len(distinct := {tuple(shape) for shape in shapes if shape}) < 2:
        return next(iter(distinct), ())
    rank = max(map(len, distinct))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in distinct), strict=True)
    others = [set(column) - {1} for column in columns]
    require(all(len(s) < 2 for s in others), f"the shapes {sorted(distinct)} do not broadcast")
    result = tuple(min(column, default=1) for column in others)
    limits.check_size(result)
    return result


def broadcast_to(x: Array, shape: Iterable[int]) -> Array:
    target = sizes(shape)
    require(broadcast(x.shape, target) == target, f"{x.shape} does not broadcast to {target}")
    return np.broadcast_to(x, target)


def single(value: Array) -> float:
    """Return the one number that a tensor holds."""
    require(value.size == 1, f"a tensor of shape {value.shape} stands for one number")
    return float(value.item())


def per_channel(values: Array, x: Array, axis: int) -> Array:
    """Shape one value, or one for each position along an axis of `x`, to broadcast over `x`."""
    if values.size == 1:
        return values.reshape(())
    axis = axis_of(axis, x.ndim)
    require(values.size == x.shape[axis], f"{values.size} values for axis {axis} of {x.shape}")
    return values.reshape((values.size,) + (1,) * (x.ndim - 1 - axis))
