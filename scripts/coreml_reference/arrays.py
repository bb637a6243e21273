"""Names for the types that the whole package passes around."""

from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coreml_reference import rules

Array: TypeAlias = NDArray[Any]
# A protobuf message. Its classes are generated at import time and have no stubs.
Message: TypeAlias = Any
# A size is None where it is known only at run time.
Shape: TypeAlias = tuple[int | None, ...]
# (before, after) for each axis.
Pads: TypeAlias = Sequence[tuple[int, int]]
Index: TypeAlias = tuple[Any, ...]


class Intermediate(NamedTuple):
    """This is one result of one op or layer, in the type that the model holds it in."""

    op: str
    name: str
    value: Array


Watch: TypeAlias = Callable[[Intermediate], None]


def last_axes(slices: Iterable[slice], whole: int = 0) -> Index:
    """Index a tensor's last axes. The final `whole` ones are not sliced."""
    return (..., *slices, *[slice(None)] * whole)


def ints(values: ArrayLike) -> tuple[int, ...]:
    """Convert sizes, axes or amounts to Python ints. A neural network holds them as floats."""
    numbers = np.ravel(values).tolist()
    rules.OPERAND_VALUES.require(all(map(isfinite, numbers)), "a size or an index is not finite")
    return tuple(map(int, numbers))


def pairs(flat: Iterable[int]) -> list[tuple[int, int]]:
    """Turn [a, b, c, d] into [(a, b), (c, d)]."""
    amounts = [int(amount) for amount in flat]
    rules.OPERAND_SHAPES.require(len(amounts) % 2 == 0, f"{amounts} are not pairs")
    return list(zip(amounts[::2], amounts[1::2], strict=True))
