"""Load a user's own model from a Python file that defines `model` and `inputs`."""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import coremltools as ct

from coreml_conformance.cells import TARGETS
from coreml_conformance.errors import ConformanceError, one_line
from coreml_conformance.judging import Tolerance, capture
from coreml_conformance.judging.inputs import inputs_of, runs_of
from coreml_conformance.seeding import seeded
from coreml_reference.tolerances import WHOLE_MODEL

_MODULE = "_coreml_conformance_model"


@dataclass(frozen=True)
class ModelFile:
    model: capture.Model
    inputs: Any
    tolerances: dict[str, Tolerance]
    target: str | None


def load(path: str | Path) -> ModelFile:
    """Run the file, seeded so that both trees get the same weights, and check what it defines."""
    try:
        return _checked(_execute(Path(path)))
    except ConformanceError as error:
        raise ConformanceError(f"{path}: {error}") from error.__cause__


def _execute(path: Path) -> dict[str, Any]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise ConformanceError(f"{error.strerror}: name a Python file") from error
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(path.resolve())
    try:
        with seeded(0), _importing_from(path.resolve().parent):
            exec(compile(source, module.__file__, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # the user's code
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {each.lineno}: " for each in frames if each.filename == module.__file__]
        way_out = "mend the file"
        if isinstance(error, ModuleNotFoundError):
            way_out = f"install it for {sys.executable}"
        raise ConformanceError(f"{''.join(lines[-1:])}{one_line(error)}: {way_out}") from error
    return vars(module)


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let the file import the files beside it, as a script can."""
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _checked(names: dict[str, Any]) -> ModelFile:
    model, inputs = names.get("model"), names.get("inputs")
    if not callable(model) or isinstance(model, type):
        raise ConformanceError("set `model` to a module or a function, as in `model = Net()`")
    if inputs is None:
        raise ConformanceError("set `inputs` to a tuple of tensors, as in `inputs = (x,)`")
    for run in runs_of(inputs_of(inputs)):
        try:
            capture.repeatable_outputs(capture.as_module(model), run)
        except Exception as error:  # the user's code
            raise ConformanceError(
                f"{one_line(error)}: make `model(*inputs)` work in eager torch first"
            ) from error
    shares = names.get("tolerances", {})
    if not isinstance(shares, dict) or not all(
        key in WHOLE_MODEL and isinstance(share, int | float) and 0 <= share < 1
        for key, share in shares.items()
    ):
        raise ConformanceError("set `tolerances` to shares below 1, as in {'fp16': 0.05}")
    target = names.get("minimum_deployment_target")
    if target is not None and not (isinstance(target, ct.target) and target.name in TARGETS):
        raise ConformanceError(
            f"set `minimum_deployment_target` to one of ct.target.{', '.join(TARGETS)}"
        )
    tolerances = {key: Tolerance(of_largest=share) for key, share in shares.items()}
    return ModelFile(model, inputs, WHOLE_MODEL | tolerances, target and target.name)
