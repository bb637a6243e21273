"""Start the calibration's pytest run."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_MIL = "coremltools/converters/mil"
_TORCH = f"{_MIL}/frontend/torch/test"
_NETWORK = "coremltools/test/neural_network"
# Each group gets a row in the summary.
GROUPS = {
    "torch ops": [f"{_TORCH}/test_torch_ops.py"],
    "torch models": [
        f"{_TORCH}/test_torch_conversion_api.py",
        f"{_TORCH}/test_torch_stateful_model.py",
    ],
    "MIL ops": [f"{_MIL}/mil/ops/tests"],
    "graph passes": [f"{_MIL}/mil/passes/tests"],
    "ML Program backend": [f"{_MIL}/backend/mil", f"{_MIL}/test_inputs_outputs_shape.py"],
    "neural networks": [
        f"{_MIL}/backend/nn",
        f"{_NETWORK}/test_model.py",
        f"{_NETWORK}/test_nn_builder.py",
        f"{_NETWORK}/test_numpy_nn_layers.py",
        f"{_NETWORK}/test_quantization.py",
    ],
}


def calibrate(tree: Path, tests: Sequence[str], jobs: int, seed: int) -> int:
    """Run `tests`, or else every group, and return the exit status."""
    if not (tree / _MIL).is_dir():
        return _fail(f"{tree} holds no coremltools with its tests: give the folder above them")
    known = [path for paths in GROUPS.values() for path in paths]
    chosen = list(tests) or [path for path in known if (tree / path).exists()]
    for test in chosen:
        if not (tree / test.partition("::")[0]).exists():
            return _fail(f"{tree} has no {test}: give a path relative to that folder")
    for module, package in {
        "pytest": "pytest",
        **({"xdist": "pytest-xdist"} if jobs > 1 else {}),
    }.items():
        if importlib.util.find_spec(module) is None:
            return _fail(f"this needs {package}: install it")
    command = [sys.executable, "-m", "pytest", "-c", os.devnull, "--rootdir=.", "--confcutdir=."]
    command += ["-p", "coreml_reference.pytest_plugin", "--coreml-runtime=reference"]
    command += ["-p", "coreml_reference.calibration.plugin", f"--calibration-seed={seed}"]
    command += ["-p", "no:cacheprovider", "--continue-on-collection-errors"]
    # The gpu tests repeat the others here.
    command += ["-q", "--tb=no", "-rN", "--disable-warnings", "-m", "not slow", "-k", "not gpu"]
    if jobs > 1:
        command += ["-p", "xdist.plugin", f"-n{jobs}"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = subprocess.call([*command, "--", *chosen], cwd=tree, env=environment)
    return status if status in (0, 1) else 2


def _fail(problem: str) -> int:
    print(f"coreml-reference: {problem}", file=sys.stderr)
    return 2
