"""Which runtime answers, with a stand-in where a Mac has Apple's proxy."""

import coremltools as ct
import numpy as np
import pytest

from coreml_reference.testing import upstream
from coreml_reference.testing.observation import Observation
from saved_models import floats, network

X = floats(3)
DOUBLE = ("multiply", {"alpha": 2})


def apple_proxy(answer):
    """It gives `answer` for every model, or refuses them all if that is None."""

    class Apple:
        def __init__(self, path, *options):
            if answer is None:
                raise RuntimeError("Error compiling model")

        def predict(self, inputs, state):
            return answer

        @staticmethod
        def maximum_supported_specification_version():
            return 10

    return Apple


@pytest.fixture
def install(monkeypatch):
    def install(runtime, apple):
        seen = Observation()
        monkeypatch.setattr(ct.models.model, "_MLModelProxy", apple)
        upstream.install(monkeypatch, runtime, lambda: seen)
        return seen

    return install


def predict(path, layer):
    return ct.models.MLModel(str(network(path, {"x": X}, layer))).predict({"x": X})


@pytest.mark.parametrize(
    ("runtime", "evidence", "result"),
    [("auto", "coreml", -X), ("coreml", "coreml", -X), ("reference", "reference", 2 * X)],
)
def test_core_ml_stays_in_place_unless_the_reference_is_asked_for(
    install, path, runtime, evidence, result
):
    seen = install(runtime, apple_proxy({"y": -X}))
    np.testing.assert_array_equal(predict(path, DOUBLE)["y"], result)
    assert (seen.evidence, seen.disagreements) == (evidence, [])


@pytest.mark.parametrize("runtime", ["coreml", "both"])
def test_core_ml_cannot_be_asked_for_where_it_is_missing(install, runtime):
    with pytest.raises(pytest.UsageError, match="only macOS"):
        install(runtime, None)


@pytest.mark.parametrize(
    ("layer", "answer", "words"),
    [
        (DOUBLE, {"y": 2 * X + 0.1}, "y: the values differ by up to 0.1"),
        (DOUBLE, {"y": 2 * X[None]}, "y: Core ML gives float32[1, 3], the reference float32[3]"),
        (DOUBLE, {"z": 2 * X}, "Core ML gives the outputs ['z']"),
        (("padding", {}), {"y": X}, "only the reference refuses the model"),
    ],
)
def test_both_lists_each_kind_of_disagreement(install, path, layer, answer, words):
    seen = install("both", apple_proxy(answer))
    assert predict(path, layer) is answer
    [disagreement] = seen.disagreements
    assert disagreement.startswith(words)


def test_both_notes_a_model_that_only_core_ml_refuses(install, path):
    seen = install("both", apple_proxy(None))
    with pytest.warns(RuntimeWarning), pytest.raises(RuntimeError, match="Error compiling"):
        predict(path, DOUBLE)
    assert seen.disagreements == ["only Core ML refuses the model: Error compiling model"]


def test_with_both_a_missing_op_takes_nothing_from_core_mls_evidence(install, path):
    seen = install("both", apple_proxy({"y": X}))
    predict(path, ("randomNormalLike", {}))
    assert (seen.evidence, seen.unsupported) == ("coreml", {"randomNormalLike"})
