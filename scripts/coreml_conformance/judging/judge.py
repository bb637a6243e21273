"""The one judge of whether a torch model converts exactly."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coreml_conformance.cases import Cell
from coreml_conformance.errors import one_line
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging import blame, capture, comparison, conversion, kept
from coreml_conformance.judging.capture import Model
from coreml_conformance.judging.comparison import DEFAULT_TOLERANCES, Tolerance
from coreml_conformance.judging.inputs import Input, Run, inputs_of, runs_of
from coreml_reference import ReferenceFault, UnsupportedOp
from coreml_reference.arrays import Array


def judge(
    model: Model,
    inputs: Any,
    cell: Cell | str,
    *,
    tolerance: Tolerance | None = None,
    target: Any = None,
    keep: str | os.PathLike[str] | None = None,
    debug: bool = False,
) -> Judgement:
    """Convert a module or function in one cell, and compare it with eager torch.

    `inputs` is a tuple of tensors, or a list of such tuples whose differing axes are flexible.
    `target` is the mlprogram deployment target. `keep` is a folder for the saved model and for
    each prediction's inputs, expected and actual values. With `debug`, a fault raises where it
    shows, for a debugger to stop at. A ReferenceFault is no judgement, and passes through.
    """
    cell = Cell.parse(cell) if isinstance(cell, str) else cell
    trial = _Trial(
        capture.as_module(model),
        inputs_of(inputs),
        cell,
        tolerance or DEFAULT_TOLERANCES[cell.precision],
        target,
        None if keep is None else Path(keep),
        debug,
    )
    if trial.keep:
        kept.clear(trial.keep)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        return trial.judge(trial.keep or Path(scratch))


@dataclass(frozen=True)
class _Trial:
    model: Model
    inputs: Sequence[Input]
    cell: Cell
    tolerance: Tolerance
    target: Any
    keep: Path | None
    debug: bool

    def judge(self, folder: Path) -> Judgement:
        # Models, captures and converters have no common type for their errors.
        try:
            expected = [
                list(map(comparison.as_array, capture.repeatable_outputs(self.model, run)))
                for run in runs_of(self.inputs)
            ]
        except Exception as error:
            return Judgement(Kind.INVALID, one_line(error))
        try:
            program = capture.capture(self.model, self.inputs, self.cell.frontend)
        except Exception as error:
            return Judgement(Kind.UNCAPTURED, one_line(error))
        judgement = self._judge_capture(program, expected, folder)
        # Only a fault needs the capture checked, and a missing op is missing either way.
        if judgement.kind.is_fault and judgement.kind != Kind.MISSING:
            try:
                capture.assert_faithful(program, self.model, self.inputs)
            except Exception as error:
                return Judgement(Kind.UNCAPTURED, f"torch's capture is wrong: {one_line(error)}")
            return replace(judgement, suspects=judgement.suspects or blame.translations(program))
        return judgement

    def _judge_capture(self, program: Any, expected: list[list[Array]], folder: Path) -> Judgement:
        for number, arrays in enumerate(expected):
            self._keep("expected", number, {f"output_{i}": each for i, each in enumerate(arrays)})
        try:
            mlmodel = conversion.convert(program, self.inputs, self.cell, self.target, folder)
        except Exception as error:
            # Under the plugin, converting also loads the model in the reference runtime.
            if self.debug or isinstance(error, ReferenceFault):
                raise
            return blame.failed_conversion(error, program)
        runs = runs_of(self.inputs)
        feeds = [conversion.feed(mlmodel, run) for run in runs]
        for number, feed in enumerate(feeds):
            self._keep("inputs", number, feed)
        try:
            predict = conversion.predictor(mlmodel, folder)
            for number, feed in enumerate(feeds):
                predicted = predict(dict(feed))
                self._keep("actual", number, predicted)
                actual = conversion.in_order(mlmodel, predicted)
                judgement = self._compare(actual, expected[number], runs[number])
                if judgement.kind != Kind.RIGHT:
                    return judgement
        except UnsupportedOp as error:
            return Judgement(Kind.NO_NUMBERS, str(error))
        except RuntimeError as error:  # Core ML's, and the reference's ModelRefused
            if self.debug:
                raise
            return Judgement(Kind.REFUSED, _refusal(error))
        return Judgement(Kind.RIGHT)

    def _compare(self, actual: list[Array], expected: list[Array], run: Run) -> Judgement:
        judgement = comparison.compare(actual, expected, self.cell, self.tolerance)
        if judgement.aspect == "values" and self.tolerance.rounding:
            slack = comparison.rounding_slack(self.model, run, expected, self.tolerance.rounding)
            judgement = comparison.compare(actual, expected, self.cell, self.tolerance, slack)
        if judgement.kind == Kind.RIGHT:
            return judgement
        if self.debug:
            raise AssertionError(judgement.message)
        if any(each.flexible for each in self.inputs):
            shapes = " and ".join(str(tuple(tensor.shape)) for tensor in run)
            return replace(judgement, message=f"for {shapes}, {judgement.message}")
        return judgement

    def _keep(self, part: str, run: int, arrays: conversion.Features) -> None:
        if self.keep:
            kept.write(self.keep, part, run, arrays)


def _refusal(error: RuntimeError) -> str:
    """The same words with and without the plugin, which wraps the reference's in Core ML's."""
    text = one_line(error).partition(": ")[2]
    for prefix in ("Core ML would refuse this model: ", "Error computing NN outputs: "):
        text = text.removeprefix(prefix)
    return text
