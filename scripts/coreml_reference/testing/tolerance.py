"""A second, tight comparison wherever upstream widens its tolerance for fp16."""

from typing import Any

import numpy as np
import pytest

from coreml_reference.testing.observation import Prediction

# fp16 rounds to one part in 2**11; this leaves room for 16 such errors to add up.
RELATIVE_ERROR = 2.0**-7
FP16_STEP = 2.0**-10
SENSITIVITY_PROBES = 8


def magnitude(values: Any) -> float:
    """The largest magnitude among the values that fp16 can hold."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        return 0.0
    sizes = np.abs(array.astype(np.float64))
    return float(sizes[sizes <= np.finfo(np.float16).max].max(initial=0.0))


def fp16_tolerance(expected: Any, input_magnitude: float) -> float:
    if np.asarray(expected).dtype.kind in "biu":
        return 0.0
    # Inputs count too: a small result can be the difference of large, rounded, numbers.
    return RELATIVE_ERROR * max(magnitude(expected), input_magnitude)


def _sensitivity(prediction: Prediction, name: str) -> Any:
    """How far each element of an output moves when the inputs move by one step of fp16.

    Normalising two nearly equal values, for one, magnifies their rounding a hundredfold.
    """
    random = np.random.default_rng(0)

    def nudged(values: Any) -> Any:
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return values
        # Whole numbers may be sizes or indices, which upstream feeds as floats.
        signs = random.choice([-1, 1], values.shape) * (values != np.round(values))
        return (values * (1 + FP16_STEP * signs)).astype(values.dtype)

    output = prediction.outputs[name]
    moves = np.zeros(output.shape)
    for _ in range(SENSITIVITY_PROBES):
        inputs = {key: nudged(values) for key, values in prediction.inputs.items()}
        again = prediction.predict(inputs) if prediction.predict else None
        if again and again[name].shape == output.shape:
            moves = np.fmax(moves, np.abs(np.nan_to_num(again[name]) - np.nan_to_num(output)))
    return moves


def check_tightly(prediction: Prediction, name: str, desired: Any) -> None:
    __tracebackhide__ = True
    actual = prediction.outputs[name]
    allowed = fp16_tolerance(desired, max(map(magnitude, prediction.inputs.values()), default=0.0))
    off = ~np.isclose(actual, desired, 0, allowed, equal_nan=True)
    if off.any() and np.asarray(desired).dtype.kind == "f":
        # The model's own ops round too, so the inputs' share is doubled.
        off &= ~np.isclose(actual, desired, 0, allowed + 2 * _sensitivity(prediction, name))
    if off.any():
        given, wanted = (np.broadcast_to(values, off.shape)[off] for values in (actual, desired))
        # Not an AssertionError, which `compare_backend` would catch and judge loosely.
        pytest.fail(
            f"further off than fp16 explains: {off.sum()} of {off.size} elements, by more than "
            f"{allowed:.3g}; the first is {given[0]!s}, not {wanted[0]!s}. This check is "
            "calibrated on the reference runtime alone; --coreml-upstream-tolerance turns it off"
        )
