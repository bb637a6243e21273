"""What one test did with Core ML models."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Prediction(NamedTuple):
    """One call of a model's `predict`, and how to make another if that is possible."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]
    predict: Callable[[dict[str, Any]], dict[str, Any] | None] | None


@dataclass
class Observation:
    models: list[str] = field(default_factory=list)
    sizes: list[list[int]] = field(default_factory=list)
    tolerances: list[list[float]] = field(default_factory=list)
    risks: set[str] = field(default_factory=set)
    fault: str | None = None
    unsupported: set[str] = field(default_factory=set)
    disagreements: list[str] = field(default_factory=list)
    runtime: str | None = None
    predictions: list[Prediction] = field(default_factory=list)

    @property
    def evidence(self) -> str:
        # A missing op or a fault ends the test early, so earlier numbers do not vouch for it.
        if self.runtime == "coreml" or (self.runtime and not self.unsupported and not self.fault):
            return self.runtime
        return "converted" if self.models else "none"

    def record(self) -> dict[str, Any]:
        """Plain data, so that it crosses from an xdist worker on the test's report."""
        return {
            "evidence": self.evidence,
            "unsupported": sorted(self.unsupported),
            "disagreements": self.disagreements,
            "models": self.models,
            "sizes": self.sizes,
            "tolerances": self.tolerances,
            "risks": sorted(self.risks),
            "fault": self.fault,
        }
