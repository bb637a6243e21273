"""Record what one test did with Core ML models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

# A stress test predicts on gigabytes in a loop, and keeping them all would fill the memory.
MOST_KEPT_BYTES = 2**28


class Prediction(NamedTuple):
    """This records one call of a model's `predict`, and how to repeat it if that is possible."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    predict: Callable[[dict[str, Any]], dict[str, Any] | None] | None
    # Its model's place among the test's, and what the test compared each output with.
    model: int
    expected: dict[str, Any]

    @property
    def nbytes(self) -> int:
        parts = (self.inputs, self.outputs, self.expected)
        return sum(getattr(value, "nbytes", 0) for part in parts for value in part.values())


@dataclass
class Observation:
    models: list[str] = field(default_factory=list)
    sizes: list[list[int]] = field(default_factory=list)
    tolerances: list[list[float]] = field(default_factory=list)
    risks: set[str] = field(default_factory=set)
    fault: str | None = None
    unsupported: set[str] = field(default_factory=set)
    # Why a model did not load, whether or not the test went on to predict with it.
    refusal: str | None = None
    # Whether Core ML raised an error that no rule explains, so that the machine may be its cause.
    has_unexplained_error: bool = False
    unsupported_at_load: set[str] = field(default_factory=set)
    # A folder that gets a copy of the Nth model, in its folder N.
    keep_models_in: Path | None = None
    disagreements: list[str] = field(default_factory=list)
    runtime: str | None = None
    predictions: list[Prediction] = field(default_factory=list)
    # Whether the last comparison since the last prediction held. None if there has been none.
    matched: bool | None = None

    def add(self, prediction: Prediction) -> None:
        """Record a prediction. If the earlier ones are too large, the oldest lose their values."""
        kept = sum(each.nbytes for each in self.predictions)
        for i, old in enumerate(self.predictions):
            if kept <= MOST_KEPT_BYTES:
                break
            kept -= old.nbytes
            self.predictions[i] = Prediction({}, {}, None, old.model, {})
        self.predictions.append(prediction)
        self.matched = None

    @property
    def evidence(self) -> str:
        # A missing op or a fault ends the test early, so earlier numbers do not vouch for it.
        if self.runtime == "coreml" or (self.runtime and not self.unsupported and not self.fault):
            return self.runtime
        return "converted" if self.models else "none"

    def record(self) -> dict[str, Any]:
        """Return plain data, which can cross from an xdist worker on the test's report."""
        return {
            "evidence": self.evidence,
            "unsupported": sorted(
                self.unsupported or (() if self.runtime else self.unsupported_at_load)
            ),
            "refusal": self.refusal,
            "disagreements": self.disagreements,
            "models": self.models,
            "sizes": self.sizes,
            "tolerances": self.tolerances,
            "risks": sorted(self.risks),
            "fault": self.fault,
        }
