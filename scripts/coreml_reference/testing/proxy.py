"""A stand-in for `libcoremlpython._MLModelProxy`, through which `MLModel` loads and predicts."""

from collections.abc import Callable
from typing import Any

import numpy as np

import coreml_reference
from coreml_reference import ModelRefused, UnsupportedOp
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

    def __getattr__(self, name: str) -> Any:
        if self.apple is None:
            raise UnsupportedOp([f"MLModel.{name}"])
        return getattr(self.apple, name)

    def maximum_supported_specification_version(self) -> int:
        if self.apple is None:
            return NEWEST_SPECIFICATION
        return int(self.apple.maximum_supported_specification_version())

    def __call__(self, path: str, *options: Any) -> "LoadedModel":
        self.observe().models.append(coreml_reference.describe(path))
        reference = _attempt(coreml_reference.load, path) if self.use_reference else None
        if self.apple is None:
            if isinstance(reference, ModelRefused):
                # As Core ML's does: MLModel warns now and raises at the first prediction.
                raise RuntimeError(f"Core ML would refuse this model: {reference}")
            return LoadedModel(None, reference, self.observe)
        try:
            return LoadedModel(self.apple(path, *options), reference, self.observe)
        except RuntimeError as error:
            _note_apple_refusal(self.observe(), reference, error)
            raise


class LoadedModel:
    def __init__(self, apple: Any, reference: Any, observe: Callable[[], Observation]) -> None:
        self.apple = apple
        self.reference = reference
        self.observe = observe

    def __getattr__(self, name: str) -> Any:
        if self.apple is None:
            raise UnsupportedOp([f"MLModel.{name}"])
        return getattr(self.apple, name)

    def predict(self, inputs: Features, state: Any = None) -> Features:
        seen = self.observe()
        ours = self.reference
        if ours is not None and not isinstance(ours, Exception):
            ours = _attempt(ours.predict, inputs)
        if isinstance(ours, UnsupportedOp):
            seen.unsupported.update(ours.ops)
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
                outputs = self.apple.predict(inputs, state)
            except RuntimeError as error:
                _note_apple_refusal(seen, ours, error)
                raise
            seen.disagreements += _disagreements(outputs, ours)
        seen.runtime = "reference" if self.apple is None else "coreml"
        # A prediction that changes a state cannot be repeated.
        if state is None:
            seen.predictions.append(Prediction(dict(inputs), outputs, self._predict_unobserved))
        return outputs

    def _predict_unobserved(self, inputs: Features) -> Features:
        if self.apple is None:
            return dict(self.reference.predict(inputs))
        return dict(self.apple.predict(inputs, None))

    def batchPredict(self, batch: list[Features]) -> list[Features]:
        return [self.predict(inputs) for inputs in batch]


def _attempt(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except (ModelRefused, UnsupportedOp) as error:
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
        elif not np.allclose(mine, theirs, 0, fp16_tolerance(theirs, 0.0), equal_nan=True):
            found.append(f"{name}: the values differ by up to {np.abs(theirs - mine).max():.3g}")
    return found
