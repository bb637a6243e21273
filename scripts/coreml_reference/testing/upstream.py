"""Switch on the parts of upstream's tests that are off by default, or off on this platform."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial

import pytest

from coreml_reference.testing import probes
from coreml_reference.testing.comparisons import Comparisons
from coreml_reference.testing.observation import Observation
from coreml_reference.testing.probes import MIL_UTILS, TORCH_UTILS, succeeds
from coreml_reference.testing.proxy import Runtimes
from coreml_reference.testing.replacement import Replacement

MACOS_VERSION = (15, 0)
_MODEL = "coremltools.models.model"
_REQUIREMENTS = "coremltools.converters.mil.testing_reqs"
_BUILDER = "coremltools.converters.mil.mil.builder"
_FP32 = "INCLUDE_MIL_FP32_UNIT_TESTS"
# Where `_is_macos` stands between a test and its prediction.
_ASK_IS_MACOS = ("coremltools.models.utils", _MODEL)

_guard = partial(Replacement, guards_verdict=True)


def install(
    patch: pytest.MonkeyPatch, runtime: str, observe: Callable[[], Observation], tight: bool = True
) -> list[Replacement]:
    """Call before any test module is imported: they copy these names as they load."""
    patch.setenv(_FP32, os.environ.get(_FP32, "1"))
    model = importlib.import_module(_MODEL)
    had_proxy = hasattr(model, "_MLModelProxy")
    apple = None if runtime == "reference" else getattr(model, "_MLModelProxy", None)
    if apple is None and runtime in ("coreml", "both"):
        raise pytest.UsageError(
            f"the runtime '{runtime}' needs Core ML, which only macOS has: use 'reference'"
        )
    runtimes = Runtimes(apple, apple is None or runtime == "both", observe)
    patch.setattr(model, "_MLModelProxy", runtimes, raising=False)
    comparisons = Comparisons(observe)
    comparisons.install(patch)

    helpers = [importlib.import_module(MIL_UTILS)]
    has_torch = sys.modules["coremltools._deps"]._HAS_TORCH
    if has_torch:
        helpers.append(importlib.import_module(TORCH_UTILS))
    if sys.platform != "darwin":
        for module in helpers:
            patch.setattr(module, "_IS_MACOS", True, raising=False)
        _pose_as_macos(patch)
    # Without the model format there is nothing to predict with, or to compare.
    if importlib.util.find_spec("coremltools.proto") is None:
        return [_guard("model proxy", had_proxy)]
    return [
        *_probe_comparisons(comparisons, has_torch, tight),
        *_check_selection(patch, has_torch),
        Replacement("generated names", succeeds(restart_generated_names), guards_verdict=False),
    ]


def restart_generated_names() -> bool:
    """Reset the count that op names come from. Upstream does so only after a success."""
    counts = getattr(getattr(sys.modules.get(_BUILDER), "Builder", None), "name_count", None)
    if counts is not None:
        counts.clear()
    return counts is not None


def _pose_as_macos(patch: pytest.MonkeyPatch) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("coremltools.") and "_macos_version" in vars(module):
            patch.setattr(module, "_macos_version", lambda: MACOS_VERSION)
        if name in _ASK_IS_MACOS:
            patch.setattr(module, "_is_macos", lambda: True, raising=False)


def _probe_comparisons(comparisons: Comparisons, has_torch: bool, tight: bool) -> list[Replacement]:
    helpers = {"MIL": probes.compare_as_mil_tests_do}
    if has_torch:
        helpers["torch"] = probes.compare_as_torch_tests_do
    seen = Observation()
    with pytest.MonkeyPatch.context() as trial:
        # The reference answers even on a Mac: the question is only what upstream's code does.
        trial.setattr(sys.modules[_MODEL], "_MLModelProxy", Runtimes(None, True, lambda: seen))
        trial.setattr(comparisons, "observe", lambda: seen)
        trial.setenv("PYTEST_CURRENT_TEST", "probe")
        found = [_guard("model proxy", succeeds(probes.predicts) and bool(seen.predictions))]
        for kind, compare in helpers.items():
            default = probes.fp16_default(compare, comparisons)
            found.append(_guard(f"comparison in {kind} tests", default is not None))
            if tight and default:
                comparisons.tightened.add(default)
                caught = succeeds(partial(probes.catches_small_error, compare))
                found.append(_guard(f"tight fp16 check in {kind} tests", caught))
    return found


def _check_selection(patch: pytest.MonkeyPatch, has_torch: bool) -> Iterator[Replacement]:
    """Check the changes that decide which cases exist, and which are skipped."""
    if sys.platform != "darwin":
        yield _guard("macOS version", succeeds(_runs_newest_target))
    if os.environ[_FP32] == "1" and "mlprogram" in os.getenv("PYMIL_TEST_TARGETS", "mlprogram"):
        yield _guard("fp32 backend", succeeds(_has_fp32_backend))
    deps = sys.modules["coremltools._deps"]
    usable = {"TORCHEXPORT": has_torch, "EXECUTORCH": has_torch and deps._HAS_EXECUTORCH}
    for name, label in (("TORCHEXPORT", "torch.export"), ("EXECUTORCH", "ExecuTorch")):
        if usable[name] and name in os.getenv("TORCH_FRONTENDS", name).split(","):
            yield _guard(f"{label} frontend", succeeds(partial(_add_frontend, patch, name)))


def _runs_newest_target() -> bool:
    target = sys.modules["coremltools"].target.iOS18
    return bool(sys.modules[MIL_UTILS].macos_compatible_with_deployment_target(target))


def _has_fp32_backend() -> bool:
    return ("mlprogram", "fp32") in importlib.import_module(_REQUIREMENTS).backends


def _add_frontend(patch: pytest.MonkeyPatch, name: str) -> bool:
    """Add a frontend that upstream drops on x86_64, even when TORCH_FRONTENDS asks for it."""
    utils = sys.modules[TORCH_UTILS]
    export = utils.TorchFrontend[name]
    if utils._HAS_TORCH_EXPORT_API and export not in utils.frontends:
        patch.setattr(utils, "frontends", [*utils.frontends, export])
    return export in utils.frontends
