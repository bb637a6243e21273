"""Compare a second time, and tightly, wherever upstream widens its tolerance for fp16."""

from functools import partial
from typing import Any

import numpy as np
import pytest

from coreml_reference.arrays import Array
from coreml_reference.testing.observation import Prediction
from coreml_reference.tolerances import FP16_STEP, Perturbation, rounding_slack, upstream_fp16_atol


def _predict_perturbed(prediction: Prediction, name: str, factors: Perturbation) -> list[Array]:
    def perturbed(values: Any) -> Any:
        if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
            return values
        # Whole numbers may be sizes or indices, which upstream feeds as floats.
        is_whole = values == np.round(values)
        return np.where(is_whole, values, values * factors(values.shape)).astype(values.dtype)

    inputs = {key: perturbed(values) for key, values in prediction.inputs.items()}
    outputs = prediction.predict(inputs) if prediction.predict else None
    return [outputs[name]] if outputs else []


def check_tightly(prediction: Prediction, name: str, desired: Any) -> None:
    __tracebackhide__ = True
    actual = prediction.outputs[name]
    is_float = np.asarray(desired).dtype.kind == "f"
    allowed = upstream_fp16_atol(desired, *prediction.inputs.values()) if is_float else 0.0
    off = ~np.isclose(actual, desired, 0, allowed, equal_nan=True)
    if off.any() and is_float:
        [slack] = rounding_slack(partial(_predict_perturbed, prediction, name), [actual], FP16_STEP)
        off &= ~np.isclose(actual, desired, 0, allowed + slack)
    if off.any():
        given, wanted = (np.broadcast_to(values, off.shape)[off] for values in (actual, desired))
        # Not an AssertionError, which `compare_backend` would catch and judge loosely.
        pytest.fail(
            f"further off than fp16 explains: {off.sum()} of {off.size} elements, by more than "
            f"{allowed:.3g}; the first is {given[0]!s}, not {wanted[0]!s}. This check is "
            "calibrated on the reference runtime alone; --coreml-upstream-tolerance turns it off"
        )
