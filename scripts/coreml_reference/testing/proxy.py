"""A stand-in for `libcoremlpython._MLModelProxy`, through which `MLModel` loads and predicts."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from coreml_reference import Model, ModelRefused, ReferenceFault, State, UnsupportedOp
from coreml_reference.errors import UnreadableModel, errors_as_faults
from coreml_reference.files import SavedModel
from coreml_reference.listing import listing
from coreml_reference.testing import disagreements
from coreml_reference.testing.held_inputs import HeldInputs
from coreml_reference.testing.observation import Observation, Prediction

Features = dict[str, Any]
NEWEST_SPECIFICATION = 10


class Runtimes:
    """This replaces the proxy class, so calling it loads a model."""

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
        """The options are the compute units, the function's name, and hints."""
        seen = self.observe()
        reference = _attempt(seen, self._read, path, "".join(options[1:2]), seen)
        if self.apple is None:
            if isinstance(reference, ModelRefused | UnreadableModel):
                seen.refusal = f"Core ML would refuse this model: {reference}"
                # As Core ML's does: MLModel warns now and raises at the first prediction.
                raise ModelRefused(seen.refusal, getattr(reference, "rule", ""))
            if isinstance(reference, UnsupportedOp):
                seen.unsupported_at_load.update(reference.ops)
            return LoadedModel(None, reference, self)
        try:
            return LoadedModel(self.apple(path, *options), reference, self)
        except RuntimeError as error:
            seen.disagreements += disagreements.compare_refusal(reference, error)
            raise

    def _read(self, path: str, function_name: str, seen: Observation) -> Model | None:
        saved = SavedModel(path)
        if seen.keep_models_in:
            _copy(Path(path), seen.keep_models_in / str(len(seen.models)))
        seen.models.append(listing(saved))
        seen.sizes.append([saved.op_count(), saved.bytes_on_disk()])
        if not self.use_reference:
            return None
        model = Model(saved, function_name)
        seen.risks.update(model.risks)
        return model


class LoadedModel:
    def __init__(self, apple: Any, reference: Any, runtimes: Runtimes) -> None:
        self.apple = apple
        self.reference = reference
        self.runtimes = runtimes
        self.number = len(runtimes.observe().models) - 1

    def __getattr__(self, name: str) -> Any:
        if self.apple is None:
            raise UnsupportedOp([f"MLModel.{name}"])
        return getattr(self.apple, name)

    def newState(self) -> "States":
        ours = self._ask_reference(self.runtimes.observe(), Model.make_state)
        if self.apple is None and isinstance(ours, Exception):
            raise ours
        return States(
            self.apple and self.apple.newState(),
            ours if isinstance(ours, State) else None,
            self.runtimes.held,
        )

    def predict(self, inputs: Features, state: "States | None" = None) -> Features:
        seen = self.runtimes.observe()
        ours = self._ask_reference(seen, Model.predict, inputs, state and state.reference)
        outputs: Features
        if self.apple is None:
            if isinstance(ours, ModelRefused):
                # Upstream's tests match on these words of Core ML's.
                raise ModelRefused(f"Error computing NN outputs: {ours}", ours.rule) from ours
            if isinstance(ours, Exception):
                raise ours
            outputs = dict(ours)
        else:
            try:
                outputs = self._ask_apple(inputs, state and state.apple)
            except RuntimeError as error:
                seen.disagreements += disagreements.compare_refusal(ours, error)
                raise
            seen.disagreements += disagreements.compare_outputs(outputs, ours)
        seen.runtime = "reference" if self.apple is None else "coreml"
        # A prediction that changes a state cannot be repeated.
        again = self._predict_again if state is None else None
        seen.predictions.append(Prediction(dict(inputs), outputs, again, self.number, {}))
        seen.matched = None
        return outputs

    def _ask_reference(self, seen: Observation, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return the reference's answer or its error, or None if it is not in use."""
        ours = self.reference
        if isinstance(ours, Model):
            ours = _attempt(seen, method, ours, *arguments)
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
        """Predict for inputs that the test did not choose, and record nothing but a fault."""
        if self.apple is not None:
            return self._ask_apple(inputs, None)
        outputs = _attempt(self.runtimes.observe(), self.reference.predict, inputs)
        return None if isinstance(outputs, Exception) else dict(outputs)

    def batchPredict(self, batch: list[Features]) -> list[Features]:
        return [self.predict(inputs) for inputs in batch]


class States:
    """This replaces a state's proxy. Each runtime in use has a state of its own."""

    def __init__(self, apple: Any, reference: Any, held: HeldInputs) -> None:
        self.apple = apple
        self.reference = reference
        self.held = held

    def read_state(self, name: str) -> Any:
        return (self.apple or self.reference).read_state(name)

    def write_state(self, name: str, value: Any) -> None:
        if self.apple is not None:
            self.held.hold([value])
            self.apple.write_state(name, value)
        if self.reference is not None:
            self.reference.write_state(name, value)


def _copy(model: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if model.is_dir():
        shutil.copytree(model, folder / "model.mlpackage")
    else:
        shutil.copy(model, folder / "model.mlmodel")


def _attempt(seen: Observation, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        with errors_as_faults():
            return function(*arguments)
    except (ModelRefused, UnsupportedOp, UnreadableModel) as error:
        return error
    except FileNotFoundError as error:
        return UnreadableModel(str(error))
    except (ReferenceFault, OSError) as error:
        seen.fault = seen.fault or str(error)
        return error if isinstance(error, ReferenceFault) else ReferenceFault(str(error))
