"""A second, tight comparison wherever upstream widens its tolerance for fp16."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from coreml_reference.testing.observation import Observation

# Upstream's (atol, rtol) for fp16. A test that asks for more has its own reason, and keeps it.
UPSTREAM_FP16 = (0.5, 0.05)
# fp16 rounds to one part in 2**11; this leaves room for 16 such errors to add up.
RELATIVE_ERROR = 2.0**-7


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


def tightened(
    assert_allclose: Callable[..., None], observe: Callable[[], Observation]
) -> Callable[..., None]:
    def check(actual: Any, desired: Any, *args: Any, **options: Any) -> None:
        __tracebackhide__ = True
        assert_allclose(actual, desired, *args, **options)
        scales = [scale for output, scale in observe().predictions if output is actual]
        if scales and (options.get("atol"), options.get("rtol")) == UPSTREAM_FP16:
            try:
                assert_allclose(actual, desired, rtol=0, atol=fp16_tolerance(desired, scales[0]))
            except AssertionError as error:
                # Not an AssertionError, which `compare_backend` would catch and judge loosely.
                pytest.fail(f"further off than fp16 explains: {error}")

    return check
