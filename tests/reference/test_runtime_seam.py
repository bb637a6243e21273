"""Which runtime answers, with a stand-in where a Mac has Apple's proxy."""

import contextlib
import errno
import gc
import os
import platform
import subprocess
import sys
import weakref
from pathlib import Path

import coremltools as ct
import numpy as np
import pytest
import torch

from apple_proxy import FULL_DISK, apple_proxy, compile_error, ns_error
from coreml_conformance import Kind
from coreml_conformance.judging import judge
from coreml_reference import ReferenceFault
from coreml_reference.nn.network import Network
from coreml_reference.testing import core_ml, held_inputs, observation, upstream
from coreml_reference.testing.observation import Observation
from saved_models import Name, borders, floats, layer, network, op, program

X = floats(3)
DOUBLE = ("multiply", {"alpha": 2})


@pytest.fixture
def install(monkeypatch):
    monkeypatch.setattr(platform, "mac_ver", lambda: ("15.0", (), "arm64"))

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


def test_a_loop_of_predictions_does_not_keep_all_their_inputs(install, path, monkeypatch):
    monkeypatch.setattr(observation, "MOST_KEPT_BYTES", 3 * X.nbytes)
    seen = install("reference", None)
    model = ct.models.MLModel(str(network(path, {"x": X}, DOUBLE)))
    inputs = []
    for _ in range(5):
        inputs.append(weakref.ref(x := X.copy()))
        model.predict({"x": x})
    assert [each() is not None for each in inputs] == [False, False, False, True, True]
    assert [each.model for each in seen.predictions] == [0] * 5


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
    seen = install("both", apple_proxy(at_load=compile_error("No")))
    with pytest.warns(RuntimeWarning), pytest.raises(RuntimeError, match="Error compiling"):
        predict(path, DOUBLE)
    assert seen.disagreements == ['only Core ML refuses the model: Error compiling model: "No".']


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
    def lingering(inputs):
        bound.extend(inputs.values())
        return {"y": X}

    def predict_and_forget():
        x = X.copy()
        model.predict({"x": x})
        seen.predictions.clear()
        return weakref.ref(x)

    bound = []
    monkeypatch.setattr(held_inputs, "BYTES_BETWEEN_SWEEPS", 0)
    seen = install("coreml", apple := apple_proxy(lingering))
    model = ct.models.MLModel(str(network(path, {"x": X}, DOUBLE)))
    first = predict_and_forget()
    predict_and_forget()
    bound.clear()
    apple.bound = ()
    assert first() is not None
    predict_and_forget()
    assert first() is None


def doubled(path, dtype):
    """A program that takes and returns fp32, and multiplies in `dtype`."""
    inner, name = X.astype(dtype), f"fp{np.finfo(dtype).bits}"
    ops = [
        op("cast", inner, "a", x=Name("x"), dtype=name),
        op("add", inner, "b", x=Name("a"), y=Name("a")),
        op("cast", X, x=Name("b"), dtype="fp32"),
    ]
    return program(path, {"x": X}, *ops)


@pytest.mark.parametrize(
    ("write", "units", "disagrees"),
    [
        (lambda path: doubled(path, np.float32), "ALL", True),
        (lambda path: doubled(path, np.float16), "CPU_ONLY", False),
        (lambda path: network(path, {"x": X}, DOUBLE), "CPU_ONLY", True),
        (lambda path: network(path, {"x": X}, DOUBLE), "ALL", False),
    ],
    ids=["fp32", "fp16", "network on the CPU", "network anywhere"],
)
def test_both_allows_the_error_of_the_models_own_precision(install, path, write, units, disagrees):
    seen = install("both", apple_proxy({"y": 2.002 * X}))
    model = ct.models.model._MLModelProxy(str(write(path)), units, "", {}, None)
    model.predict({"x": X})
    assert bool(seen.disagreements) == disagrees


@pytest.mark.parametrize("method", ["__init__", "run"])
def test_a_fault_of_the_reference_takes_nothing_from_core_mls_answer(
    install, path, monkeypatch, method
):
    seen = install("both", apple_proxy({"y": 2 * X}))
    monkeypatch.setattr(Network, method, lambda *_: 1 / 0)
    predict(path, DOUBLE)
    assert (seen.evidence, seen.fault) == ("coreml", None)
    [disagreement] = seen.disagreements
    assert disagreement.startswith("only Core ML gives an answer: the reference runtime failed")


@pytest.mark.parametrize(("macos", "evidence"), [("14.7", "reference"), ("15.0", "coreml")])
def test_the_reference_runs_a_model_that_is_too_new_for_this_mac(
    install, path, monkeypatch, macos, evidence
):
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, (), "arm64"))
    seen = install("auto", apple_proxy({"y": 2 * X}))
    predict(path, DOUBLE)
    assert seen.evidence == evidence


@pytest.fixture(params=["under the plugin", "in a script"])
def judge_on(request, install, monkeypatch):
    def judge_on(apple):
        if request.param == "in a script":
            monkeypatch.setattr(ct.models.model, "_is_macos", lambda: True)
            monkeypatch.setattr(ct.models.model, "_macos_version", lambda: (15, 0))
            monkeypatch.setattr(ct.models.model, "_MLModelProxy", apple)
        else:
            install("coreml", apple)
        return judge(torch.neg, torch.tensor(X), "trace-nn")

    return judge_on


NO_PLAN = ns_error(
    NSFilePath="model.mil", NSLocalizedDescription='No plan for "x" of 1 \xd7 3:\nerror -5.'
)


@pytest.mark.parametrize("when", ["at_load", "answer"])
def test_core_mls_error_is_one_line_that_starts_with_its_description(judge_on, when):
    assert str(NO_PLAN).startswith("{\n")
    judgement = judge_on(apple_proxy(**{when: NO_PLAN}))
    assert judgement.kind == Kind.REFUSED
    assert judgement.message == 'No plan for "x" of 1 \xd7 3: error -5. model.mil'


@pytest.mark.parametrize(
    "behaviour",
    [
        {"at_load": compile_error(FULL_DISK)},
        {"answer": ns_error(NSLocalizedDescription="The file couldn\u2019t be saved.")},
    ],
    ids=["at load", "at predict"],
)
def test_a_full_disk_is_no_refusal(judge_on, behaviour):
    with pytest.raises(OSError, match="Core ML cannot write its files") as caught:
        judge_on(apple_proxy(**behaviour))
    assert caught.value.errno == errno.ENOSPC


def test_core_ml_is_not_asked_when_the_disk_is_nearly_full(judge_on, monkeypatch):
    monkeypatch.setattr(core_ml, "LEAST_FREE_BYTES", 2**70)
    apple = apple_proxy({})
    with pytest.raises(OSError, match=r"Core ML needs \d+ MiB free"):
        judge_on(apple)
    assert apple.bound == ()


def test_the_judges_inputs_outlive_core_mls_hold_on_them(monkeypatch):
    apple = apple_proxy(NO_PLAN)
    monkeypatch.setattr(ct.models.model, "_MLModelProxy", apple)
    judge(torch.neg, torch.tensor(X), "trace-nn")
    [given] = map(weakref.ref, apple.bound)
    apple.bound = ()
    gc.collect()
    assert given() is not None


def test_inputs_outlive_the_end_of_a_script():
    script = """
import os, numpy
from coreml_reference.testing.held_inputs import HELD, HeldInputs

# With globals of its own, so that a held array does not keep the script's alive.
report = eval("lambda self: write(1, b'freed %d' % self.size)", {"write": os.write})
Input = type("Input", (numpy.ndarray,), {"__del__": report})
HELD.hold([Input(1)])
ordinary = HeldInputs()
ordinary.hold([Input(2)])
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"freed 2"


@pytest.mark.slow
def test_the_judges_own_tests_pass_on_a_mac(tmp_path):
    (tmp_path / "a_mac.py").write_text(
        "import coremltools as ct\n"
        "from apple_proxy import apple_proxy, compile_error\n"
        "ct.models.model._MLModelProxy = apple_proxy(at_load=compile_error('No'))\n"
    )
    here = Path(__file__).parent
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "a_mac",
        here.parent / "conformance/test_judge.py",
    ]
    done = subprocess.run(
        [*command, "-k", "names_its_rule or of_the_reference or reference_lacks"],
        env=os.environ
        | {"PYTHONPATH": f"{tmp_path}:{here}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
