"""Wrap NumPy's comparisons, to record how closely a test checks a prediction."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
import pytest

from coreml_reference.testing.fp16_check import check_tightly
from coreml_reference.testing.observation import Observation, Prediction

_HELPERS = {
    np: ("allclose",),
    np.testing: (
        "assert_allclose",
        "assert_almost_equal",
        "assert_array_almost_equal",
        "assert_array_equal",
        "assert_equal",
    ),
}


class Comparisons:
    def __init__(self, observe: Callable[[], Observation]) -> None:
        self.observe = observe
        # The (atol, rtol) that upstream's helpers give fp16, and that get the tight check on top.
        # A test that asks for more has its own reason, and keeps it.
        self.tightened: set[tuple[float, ...]] = set()

    def install(self, patch: pytest.MonkeyPatch) -> None:
        for module, names in _HELPERS.items():
            for name in names:
                patch.setattr(module, name, self._watched(getattr(module, name)))

    def _watched(self, helper: Callable[..., Any]) -> Callable[..., Any]:
        parameters = signature(helper)

        @wraps(helper)
        def compare(*args: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            seen = self.observe()
            if not seen.predictions:
                return helper(*args, **options)
            bound = parameters.bind(*args, **options)
            bound.apply_defaults()
            actual, desired = bound.args[:2]
            tolerance = _tolerance(bound.arguments)
            is_of_output = actual is not desired and any(
                _holds_output(side, p)
                for p in reversed(seen.predictions)
                for side in bound.args[:2]
            )
            if is_of_output:
                seen.tolerances.append(tolerance)
            compared = [
                (prediction, name)
                for prediction in seen.predictions
                for name, output in prediction.outputs.items()
                if output is actual
            ]
            for prediction, name in compared:
                prediction.expected[name] = desired
            matched_before, seen.matched = seen.matched, False
            result = helper(*args, **options)
            for prediction, name in compared if tuple(tolerance) in self.tightened else ():
                check_tightly(prediction, name, desired)
            if result is None or result:  # `allclose` answers, where the others raise
                seen.matched = True if is_of_output else matched_before
            return result

        return compare


def _tolerance(arguments: dict[str, Any]) -> list[float]:
    if "decimal" in arguments:
        return [1.5 * 10.0 ** -arguments["decimal"], 0.0]
    return [float(np.max(arguments.get(name, 0))) for name in ("atol", "rtol")]


def _holds_output(value: Any, prediction: Prediction) -> bool:
    """Tell whether a value is an output, a part of one, or a copy in any shape."""
    return isinstance(value, np.ndarray) and any(
        value is output
        or np.may_share_memory(value, output)
        or (value.size == output.size > 0 and (value.ravel() == output.ravel()).all())
        for output in prediction.outputs.values()
        if isinstance(output, np.ndarray)
    )
