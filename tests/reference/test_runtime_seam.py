"""Which runtime answers, with a stand-in where a Mac has Apple's proxy."""

import contextlib
import weakref

import coremltools as ct
import numpy as np
import pytest

from coreml_reference import ReferenceFault
from coreml_reference.nn.network import Network
from coreml_reference.testing import held_inputs, upstream
from coreml_reference.testing.observation import Observation
from saved_models import borders, floats, layer, network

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


def test_each_comparison_of_a_prediction_is_recorded_with_its_tolerance(install, path):
    seen = install("reference", None)
    y = predict(path, DOUBLE)["y"]
    np.testing.assert_allclose(y, 2 * X, 0.25, 0.5)
    np.testing.assert_allclose(desired=y[:1], actual=[2.0])
    np.testing.assert_array_equal(y.astype(np.float64), [2, 4, 6])
    np.testing.assert_almost_equal(y, [2, 4, 6], decimal=1)
    assert np.allclose(y, [2, 4, 6], atol=3)
    # None of these says anything about the prediction's numbers.
    np.testing.assert_equal(y.shape, (3,))
    np.testing.assert_allclose(X, X + 0)
    np.testing.assert_allclose(y, y)
    expected = [[0.5, 0.25], [0, 1e-7], [0, 0], [1.5 * 0.1, 0], [3, 1e-5]]
    assert seen.record()["tolerances"] == expected


def test_the_record_has_each_models_size_and_risks(install, path):
    seen = install("reference", None)
    constant = layer("loadConstantND", {"shape": [1, 1], "data": {"floatValue": [1]}}, [], ["c"])
    wide = ("padding", {"reflection": {}, "paddingAmounts": borders((0, 0), (3, 0))}, "x")
    saved = network(path, {"x": X[None]}, wide, ("copy", {}))
    ct.models.MLModel(str(saved)).predict({"x": X[None]})
    assert seen.record()["sizes"] == [[2, path.stat().st_size]]
    assert ["[pad-size: " in risk for risk in seen.record()["risks"]] == [True]
    ct.models.MLModel(str(network(path, {"x": X}, constant, ("copy", {}))))
    assert seen.record()["sizes"][1][0] == 1


@pytest.mark.parametrize("method", ["__init__", "run"])
@pytest.mark.parametrize(
    ("error", "words"),
    [(KeyError, "KeyError"), (MemoryError, "of memory"), (OSError("no handles"), "no handles")],
)
def test_a_fault_is_recorded_and_is_no_refusal(install, path, monkeypatch, method, error, words):
    def fail(*arguments):
        raise error

    seen = install("reference", None)
    predict(path, DOUBLE)
    monkeypatch.setattr(Network, method, fail)
    with pytest.raises(ReferenceFault), contextlib.suppress(RuntimeError, ValueError):
        predict(path, DOUBLE)
    assert words in seen.record()["fault"]
    assert seen.evidence == "converted"


def test_inputs_outlive_core_mls_hold_on_them_and_no_more(install, path, monkeypatch):
    class Lingering(apple_proxy({"y": X})):
        def predict(self, inputs, state):
            bound.extend(inputs.values())
            return {"y": X}

    def predict_and_forget():
        x = X.copy()
        model.predict({"x": x})
        seen.predictions.clear()
        return weakref.ref(x)

    bound = []
    monkeypatch.setattr(held_inputs, "BYTES_BETWEEN_SWEEPS", 0)
    seen = install("coreml", Lingering)
    model = ct.models.MLModel(str(network(path, {"x": X}, DOUBLE)))
    first = predict_and_forget()
    predict_and_forget()
    bound.clear()
    assert first() is not None
    predict_and_forget()
    assert first() is None
