"""Switch on the parts of upstream's tests that are off by default, or off on this platform."""

import importlib
import os
import sys
from collections.abc import Callable

import numpy as np
import pytest

from coreml_reference.testing.observation import Observation
from coreml_reference.testing.proxy import Runtimes
from coreml_reference.testing.tolerance import tightened

MACOS_VERSION = (15, 0)
MIL_UTILS = "coremltools.converters.mil.testing_utils"
TORCH_UTILS = "coremltools.converters.mil.frontend.torch.test.testing_utils"
# Where `_is_macos` stands between a test and its prediction.
_ASK_IS_MACOS = ("coremltools.models.utils", "coremltools.models.model")


def install(patch: pytest.MonkeyPatch, runtime: str, observe: Callable[[], Observation]) -> None:
    """Call before any test module is imported: they copy these names as they load."""
    patch.setenv("INCLUDE_MIL_FP32_UNIT_TESTS", os.environ.get("INCLUDE_MIL_FP32_UNIT_TESTS", "1"))
    model = importlib.import_module("coremltools.models.model")
    apple = None if runtime == "reference" else model._MLModelProxy
    if apple is None and runtime in ("coreml", "both"):
        raise pytest.UsageError(
            f"the runtime '{runtime}' needs Core ML, which only macOS has: use 'reference'"
        )
    use_reference = apple is None or runtime == "both"
    patch.setattr(model, "_MLModelProxy", Runtimes(apple, use_reference, observe))
    patch.setattr(np.testing, "assert_allclose", tightened(np.testing.assert_allclose, observe))

    helpers = [importlib.import_module(MIL_UTILS)]
    if sys.modules["coremltools._deps"]._HAS_TORCH:
        helpers.append(importlib.import_module(TORCH_UTILS))
        _add_export_frontend(patch)
    if sys.platform != "darwin":
        for module in helpers:
            patch.setattr(module, "_IS_MACOS", True)
        for name, module in list(sys.modules.items()):
            if name.startswith("coremltools.") and "_macos_version" in vars(module):
                patch.setattr(module, "_macos_version", lambda: MACOS_VERSION)
            if name in _ASK_IS_MACOS:
                patch.setattr(module, "_is_macos", lambda: True, raising=False)


def _add_export_frontend(patch: pytest.MonkeyPatch) -> None:
    """Upstream drops torch.export on x86_64, even when TORCH_FRONTENDS asks for it."""
    utils = sys.modules[TORCH_UTILS]
    export = utils.TorchFrontend.TORCHEXPORT
    wanted = export.name in os.environ.get("TORCH_FRONTENDS", export.name).split(",")
    if wanted and utils._HAS_TORCH_EXPORT_API and export not in utils.frontends:
        patch.setattr(utils, "frontends", [*utils.frontends, export])
