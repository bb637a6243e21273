"""Each change to upstream's code reports whether it took effect."""

import importlib
import sys

import coremltools as ct
import numpy as np
import pytest

from coreml_reference.testing import probes, upstream
from coreml_reference.testing.observation import Observation

MIL, TORCH = map(importlib.import_module, (probes.MIL_UTILS, probes.TORCH_UTILS))


@pytest.fixture
def failed(monkeypatch):
    """Installs the plugin's changes, and gives the names of those that had no effect."""

    def install(**options):
        seen = Observation()
        found = upstream.install(monkeypatch, "reference", lambda: seen, **options)
        return {replacement.name for replacement in found if not replacement.took_effect}

    # Upstream reads this once, at an import that another test may have made already.
    monkeypatch.setenv("INCLUDE_MIL_FP32_UNIT_TESTS", "0")
    return install


def helper(compare):
    """Upstream's helper, as it might be rewritten."""
    return lambda model, inputs, expected, dtype: compare(model.predict(inputs)["y"], expected["y"])


def test_all_take_effect_on_the_pin(failed):
    assert failed() == set()


def test_the_tight_check_follows_upstreams_default_tolerance(failed, monkeypatch):
    changed = helper(lambda y, wanted: np.testing.assert_allclose(y, wanted, atol=0.4, rtol=0.1))
    monkeypatch.setattr(MIL, "compare_backend", changed)
    assert failed() == set()
    with pytest.raises(pytest.fail.Exception, match="further off than fp16 explains"):
        probes.compare_as_mil_tests_do(np.float32([1.1, 2]))


def test_the_tight_check_can_be_turned_off(failed):
    assert failed(tight=False) == set()
    assert not probes.catches_small_error(probes.compare_as_mil_tests_do)


COPIES = helper(lambda y, wanted: np.testing.assert_allclose(y.copy(), wanted, atol=0.5))
CHANGES = {
    "comparison in MIL tests": (MIL, "compare_backend", helper(lambda y, wanted: None)),
    "tight fp16 check in MIL tests": (MIL, "compare_backend", COPIES),
    "comparison in torch tests": (TORCH, "convert_and_compare", None),
    "torch.export frontend": (TORCH, "frontends", None),
    "generated names": (ct.converters.mil.Builder, "name_count", None),
}
# A Mac keeps its own version.
if sys.platform != "darwin":
    CHANGES["macOS version"] = (MIL, "macos_compatible_with_deployment_target", lambda _: False)


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_upstream_is_noticed(failed, monkeypatch, name):
    monkeypatch.setattr(*CHANGES[name])
    assert failed() == {name}


def test_a_model_that_goes_around_the_proxy_is_noticed(failed, monkeypatch):
    monkeypatch.setattr(
        ct.models.MLModel, "predict", lambda self, data, state=None: {"y": data["x"]}
    )
    assert "model proxy" in failed()


def test_backends_that_were_chosen_too_early_are_noticed(failed, monkeypatch):
    requirements = importlib.import_module("coremltools.converters.mil.testing_reqs")
    monkeypatch.setattr(requirements, "backends", [("mlprogram", "fp16")])
    monkeypatch.delenv("INCLUDE_MIL_FP32_UNIT_TESTS")
    assert failed() == {"fp32 backend"}
