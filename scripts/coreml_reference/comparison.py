"""Compare an array with the one that was expected. Every verdict on numbers comes from here."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array
from coreml_reference.tolerances import Tolerance, scales


@dataclass(frozen=True)
class Difference:
    """This is the error that a comparison saw, whether or not the tolerance allows it.

    Each figure is infinite if the shapes differ, or if a NaN or an infinity has no match.
    """

    # The largest absolute error.
    error: float = 0.0
    # The largest error as a share of the expected values' size, which `scales` defines.
    share: float = 0.0
    # The largest error as a multiple of what was allowed there.
    of_allowed: float = 0.0
    # This is empty if the arrays match.
    message: str = ""


def difference(
    actual: Array,
    expected: Array,
    tolerance: Tolerance,
    source: str = "torch",
    slack: ArrayLike = 0.0,
) -> Difference:
    """`source` is what gave `expected`. A value may be off by the tolerance plus its `slack`."""
    if actual.shape != expected.shape:
        message = f"shape {actual.shape}, {source} gives {expected.shape}"
        return Difference(np.inf, np.inf, np.inf, message)
    unequal = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if not unequal.any():
        return Difference()
    with np.errstate(all="ignore"):
        errors = np.abs(actual[unequal].astype(np.float64) - expected[unequal])
        errors[np.isnan(errors)] = np.inf
        shares = errors / scales(expected)[unequal]
        of_allowed = errors / np.asarray(tolerance.allowed(expected) + slack)[unequal]
        of_allowed[np.isnan(of_allowed)] = 0  # An infinite slack allows even a NaN.
    off = np.zeros(expected.shape, bool)
    off[unequal] = of_allowed > 1
    message = _described(actual, expected, off, source) if off.any() else ""
    return Difference(float(errors.max()), float(shares.max()), float(of_allowed.max()), message)


def _described(actual: Array, expected: Array, off: Array, source: str) -> str:
    """Count the values that `off` marks, and show the first."""
    first = np.unravel_index(off.argmax(), off.shape)
    return (
        f"{off.sum()} of {off.size} values differ: at {list(map(int, first))} "
        f"it is {actual[first]!s}, {source} gives {expected[first]!s}"
    )
