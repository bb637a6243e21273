"""Capture a torch model, convert it, predict, and compare with eager torch."""

from coreml_conformance.judging.inputs import Input
from coreml_conformance.judging.judge import Check, judge
from coreml_reference.tolerances import Tolerance

__all__ = ["Check", "Input", "Tolerance", "judge"]
