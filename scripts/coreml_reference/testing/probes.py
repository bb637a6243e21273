"""Put a tiny model through upstream's own code, to learn whether the plugin has changed it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pytest

from coreml_reference.arrays import Array
from coreml_reference.testing.comparisons import Comparisons

MIL_UTILS = "coremltools.converters.mil.testing_utils"
TORCH_UTILS = "coremltools.converters.mil.frontend.torch.test.testing_utils"
_INPUT = np.array([1, 2], np.float32)
# Well inside upstream's tolerance for fp16, and well outside the tight one.
_ERROR = 0.1


def _identity_model() -> Any:
    ct = sys.modules["coremltools"]
    spec = ct.proto.Model_pb2.Model(specificationVersion=4)
    for features, name in (spec.description.input, "x"), (spec.description.output, "y"):
        array = features.add(name=name).type.multiArrayType
        array.MergeFrom(type(array)(shape=_INPUT.shape, dataType="FLOAT32"))
    layer = {"name": "y", "input": ["x"], "output": ["y"], "copy": {}}
    network = type(spec.neuralNetwork)(layers=[layer], arrayInputShapeMapping="EXACT_ARRAY_MAPPING")
    spec.neuralNetwork.CopyFrom(network)
    return ct.models.MLModel(spec, compute_units=ct.ComputeUnit.CPU_ONLY)


def compare_as_mil_tests_do(expected: Array) -> None:
    compare = sys.modules[MIL_UTILS].compare_backend
    compare(_identity_model(), {"x": _INPUT}, {"y": expected}, dtype="fp16")


def compare_as_torch_tests_do(expected: Array) -> None:
    tensor = sys.modules["torch"].from_numpy
    sys.modules[TORCH_UTILS].convert_and_compare(
        tensor(_INPUT),
        None,
        tensor(expected),
        backend=("mlprogram", "fp16"),
        converter=lambda *args, **options: _identity_model(),
    )


def succeeds(check: Callable[[], object]) -> bool:
    """Tell whether a check returns true. Upstream may have changed, so an error means no."""
    with suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        return bool(check())
    return False


def predicts() -> bool:
    return bool((_identity_model().predict({"x": _INPUT})["y"] == _INPUT).all())


def fp16_default(
    compare: Callable[[Array], None], comparisons: Comparisons
) -> tuple[float, ...] | None:
    """Return the (atol, rtol) that a helper gives fp16, or None if it compares no prediction."""
    tolerances = comparisons.observe().tolerances
    tolerances.clear()
    succeeds(lambda: compare(_INPUT.copy()))
    return tuple(tolerances[-1]) if tolerances else None


def catches_small_error(compare: Callable[[Array], None]) -> bool:
    try:
        compare(_INPUT + np.float32(_ERROR))
    except (AssertionError, pytest.fail.Exception):
        return True
    return False
