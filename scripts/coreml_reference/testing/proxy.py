"""A stand-in for `libcoremlpython._MLModelProxy`, through which `MLModel` loads and predicts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coreml_reference import Model, ModelRefused, ReferenceFault, UnsupportedOp
from coreml_reference.errors import UnreadableModel, owning_faults
from coreml_reference.files import SavedModel
from coreml_reference.listing import listing
from coreml_reference.testing.held_inputs import HeldInputs
from coreml_reference.testing.observation import Observation, Prediction
from coreml_reference.testing.tolerance import fp16_tolerance

Features = dict[str, Any]
NEWEST_SPECIFICATION = 10


class Runtimes:
    """Takes the place of the proxy *class*: calling it loads a model."""

    def __init__(self, apple: Any, use_reference: bool, observe: Callable[[], Observation]) -> None:
        self.apple = apple
        self.use_reference = use_reference
        self.observe = observe
        self.held = HeldInputs()

    def __getattr__(self, name: str) -> Any:
        if self.apple is None:
            raise UnsupportedOp([f"MLModel.{name}"])
        return getattr(self.apple, name)

    def maximum_supported_specification_version(self) -> int:
        if self.apple is None:
            return NEWEST_SPECIFICATION
        return int(self.apple.maximum_supported_specification_version())

    def __call__(self, path: str, *options: Any) -> "LoadedModel":
        seen = self.observe()
        reference = _attempt(seen, self._read, path, seen)
        if self.apple is None:
            if isinstance(reference, ModelRefused | UnreadableModel | OSError):
                # As Core ML's does: MLModel warns now and raises at the first prediction.
                raise RuntimeError(f"Core ML would refuse this model: {reference}")
            return LoadedModel(None, reference, self)
        try:
            return LoadedModel(self.apple(path, *options), reference, self)
        except RuntimeError as error:
            _note_apple_refusal(seen, reference, error)
            raise

    def _read(self, path: str, seen: Observation) -> Model | None:
        saved = SavedModel(path)
        seen.models.append(listing(saved))
        seen.sizes.append([saved.op_count(), saved.bytes_on_disk()])
        if not self.use_reference:
            return None
        model = Model(saved)
        seen.risks.update(model.risks)
        return model


class LoadedModel:
    def __init__(self, apple: Any, reference: Any, runtimes: Runtimes) -> None:
        self.apple = apple
        self.reference = reference
        self.runtimes = runtimes

    def __getattr__(self, name: str) -> Any:
        if self.apple is None:
            raise UnsupportedOp([f"MLModel.{name}"])
        return getattr(self.apple, name)

    def predict(self, inputs: Features, state: Any = None) -> Features:
        seen = self.runtimes.observe()
        ours = self._ask_reference(seen, inputs)
        outputs: Features
        if self.apple is None:
            if isinstance(ours, ModelRefused):
                # Upstream's tests match on these words of Core ML's.
                raise ModelRefused(f"Error computing NN outputs: {ours}") from ours
            if isinstance(ours, Exception):
                raise ours
            outputs = dict(ours)
        else:
            try:
                outputs = self._ask_apple(inputs, state)
            except RuntimeError as error:
                _note_apple_refusal(seen, ours, error)
                raise
            seen.disagreements += _disagreements(outputs, ours)
        seen.runtime = "reference" if self.apple is None else "coreml"
        # A prediction that changes a state cannot be repeated.
        again = self._predict_again if state is None else None
        seen.predictions.append(Prediction(dict(inputs), outputs, again))
        return outputs

    def _ask_reference(self, seen: Observation, inputs: Features) -> Any:
        """Its outputs or its error, or None if it is not in use."""
        ours = self.reference
        if isinstance(ours, Model):
            ours = _attempt(seen, ours.predict, inputs)
            seen.risks.update(self.reference.risks)
        if isinstance(ours, UnsupportedOp):
            seen.unsupported.update(ours.ops)
        elif isinstance(ours, ReferenceFault):
            seen.fault = seen.fault or str(ours)
        return ours

    def _ask_apple(self, inputs: Features, state: Any) -> Features:
        self.runtimes.held.hold(inputs.values())
        outputs: Features = self.apple.predict(inputs, state)
        return outputs

    def _predict_again(self, inputs: Features) -> Features | None:
        """For inputs that the test did not choose, so only a fault is recorded."""
        if self.apple is not None:
            return self._ask_apple(inputs, None)
        outputs = _attempt(self.runtimes.observe(), self.reference.predict, inputs)
        return None if isinstance(outputs, Exception) else dict(outputs)

    def batchPredict(self, batch: list[Features]) -> list[Features]:
        return [self.predict(inputs) for inputs in batch]


def _attempt(seen: Observation, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with owning_faults():
            return function(*arguments)
    except (ModelRefused, UnsupportedOp, UnreadableModel, OSError) as error:
        return error
    except ReferenceFault as error:
        seen.fault = seen.fault or str(error)
        return error


def _note_apple_refusal(seen: Observation, ours: Any, error: RuntimeError) -> None:
    if ours is not None and not isinstance(ours, Exception):
        seen.disagreements.append(f"only Core ML refuses the model: {error}")


def _disagreements(apple: Features, ours: Any) -> list[str]:
    if isinstance(ours, ModelRefused):
        return [f"only the reference refuses the model: {ours}"]
    if not isinstance(ours, dict):
        return []
    if apple.keys() != ours.keys():
        return [f"Core ML gives the outputs {sorted(apple)}, the reference {sorted(ours)}"]
    found = []
    for name, theirs in apple.items():
        mine = ours[name]
        if (theirs.shape, theirs.dtype) != (mine.shape, mine.dtype):
            found.append(
                f"{name}: Core ML gives {theirs.dtype}{list(theirs.shape)}, "
                f"the reference {mine.dtype}{list(mine.shape)}"
            )
        elif not np.isclose(mine, theirs, 0, fp16_tolerance(theirs, 0.0), equal_nan=True).all():
            found.append(f"{name}: the values differ by up to {np.abs(theirs - mine).max():.3g}")
    return found
