"""Run a program before and after a pass on the reference runtime, and compare."""

import re
import traceback
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY
from numpy.typing import ArrayLike

from coreml_conformance.errors import first_line, one_line
from coreml_conformance.judgement import DECLINED, Judgement, Kind
from coreml_conformance.judging.passes import excuses
from coreml_conformance.judging.passes.execution import Inferred, Runnable
from coreml_conformance.judging.passes.graphs import Graph, wiring
from coreml_conformance.judging.upstream import PACKAGE
from coreml_reference import (
    Intermediate,
    ModelRefused,
    ReferenceFault,
    UnsupportedOp,
)
from coreml_reference.arrays import Array
from coreml_reference.comparison import difference
from coreml_reference.errors import EndlessLoop
from coreml_reference.tolerances import (
    FP32_STEP,
    SINGLE_OP,
    Perturbation,
    Tolerance,
    rounding_slack,
)

# These passes exist to change the names, or the types, of a model's inputs and outputs.
RENAMING = {
    "common::sanitize_input_output_names",
    "mil_backend::sanitize_name_strings",
    "nn_backend::handle_return_inputs_as_outputs",
}
RETYPING = {"common::update_output_dtypes", "mil_backend::adjust_io_to_supported_types"}
# These take programs that Core ML refuses, so MIL's own value inference gives the expected values.
LOWERING = {
    "common::expand_dynamic_linear",
    "common::expand_high_rank_reshape_and_transpose",
    "common::merge_high_rank_axes",
}


def judge_pass(pass_name: str, program: Any, inputs: Sequence[Array]) -> Judgement:
    """Apply a pass, such as "common::fuse_pad_conv", to a copy of a MIL program, and judge it.

    `inputs` has an array for each of the program's inputs. The judgement is INVALID if the
    program does not run as it is, since then nothing says what the pass must keep.
    """
    return judge_graph(pass_name, Graph.of(program), inputs)


def judge_graph(
    pass_name: str, graph: Graph, inputs: Sequence[Array] | None = None, debug: bool = False
) -> Judgement:
    """With `debug`, a crash of the pass raises, for a debugger to stop at."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        judgement = _judge(pass_name, graph, inputs or data_of(graph), debug)
    return replace(judgement, suspects=(pass_name,)) if judgement.kind.is_fault else judgement


def data_of(graph: Graph) -> list[Array]:
    return [each.data(seed) for seed, each in enumerate(graph.inputs)]


def rewrites(pass_name: str, program: Any) -> bool:
    """Apply a pass, and say whether it changed the program. A crash raises."""
    wired = wiring(program)
    if pass_name in PASS_REGISTRY:  # In an A/B, main lacks a pass that the change adds.
        PASS_REGISTRY[pass_name](program)
    return wiring(program) != wired


def original(pass_name: str, graph: Graph) -> Runnable:
    return (Inferred if pass_name in LOWERING else Runnable)(graph.program())


def _judge(pass_name: str, graph: Graph, inputs: Sequence[Array], debug: bool) -> Judgement:
    steps: list[Intermediate] = []
    # MIL's definitions and passes have no common type for their errors.
    try:
        before = original(pass_name, graph)
        expected = before.predict(inputs, steps.append)
    except Exception as error:
        return Judgement(Kind.INVALID, f"before the pass: {one_line(error)}")
    # This comes first, or a change that only accepts such a program would seem to lose a case.
    if excuse := excuses.undefined(steps):
        return Judgement(Kind.INVALID, excuse)
    try:
        if not (after := _rewritten(pass_name, graph)):
            return DECLINED
        actual = after.predict(inputs)
    except ModelRefused as error:
        if pass_name in LOWERING and _refusal(graph, inputs) == error.rule:
            return Judgement(Kind.INVALID, f"before the pass too: {first_line(error)}")
        return Judgement(Kind.REFUSED, first_line(error), rule=error.rule)
    except UnsupportedOp as error:
        return Judgement(Kind.NO_NUMBERS, ", ".join(error.ops))
    except EndlessLoop:
        return Judgement(Kind.WRONG, "a loop no longer ends", "values")
    except Exception as error:
        if debug or isinstance(error, ReferenceFault | OSError | MemoryError):
            raise
        return _raises(error)
    changed = _compare_interfaces(pass_name, before, after)
    return changed or _compare(before, after, inputs, expected, actual)


def _rewritten(pass_name: str, graph: Graph) -> Runnable | None:
    """Return None if the pass declines the program."""
    if not rewrites(pass_name, program := graph.program()):
        return None
    program.validate()
    if casts_to_fp16 := pass_name == "common::add_fp16_cast":
        # It keeps a tiny constant from becoming 0 only in the value that this pass folds.
        PASS_REGISTRY["common::const_elimination"](program)
    after = Runnable(program)
    after.has_fp16 |= casts_to_fp16  # A folded result is rounded, though its type is fp32.
    return after


def _refusal(graph: Graph, inputs: Sequence[Array]) -> str:
    try:
        Runnable(graph.program()).predict(inputs)
    except ModelRefused as error:
        return error.rule
    return ""


def _compare_interfaces(pass_name: str, before: Runnable, after: Runnable) -> Judgement | None:
    if len(before.outputs) != len(after.outputs):
        return Judgement(
            Kind.WRONG, f"{len(after.outputs)} outputs, {len(before.outputs)} before", "shape"
        )
    for old, new in zip(before.inputs + before.outputs, after.inputs + after.outputs, strict=True):
        if old.rank != new.rank:
            return Judgement(Kind.WRONG, f"{old.name}: rank {new.rank}, {old.rank} before", "shape")
        if old.dtype != new.dtype and pass_name not in RETYPING:
            return Judgement(Kind.WRONG, f"{old.name}: {new.dtype}, {old.dtype} before", "dtype")
        if old.name != new.name and pass_name not in RENAMING:
            return Judgement(Kind.WRONG, f"{old.name} is now named {new.name}", "name")
    return None


def _compare(
    before: Runnable,
    after: Runnable,
    inputs: Sequence[Array],
    expected: list[Array],
    actual: list[Array],
) -> Judgement:
    names = [each.name for each in before.outputs]
    names += ["a state"] * (len(expected) - len(names))
    for name, new, old in zip(names, actual, expected, strict=True):
        if new.shape != old.shape:
            return Judgement(Kind.WRONG, f"{name}: shape {new.shape}, {old.shape} before", "shape")
    # The narrowest float type in either program decides. Every result comes as a double.
    floats = SINGLE_OP["fp16" if before.has_fp16 or after.has_fp16 else "fp32"]
    tolerances = [floats if each.dtype.startswith("fp") else Tolerance() for each in before.outputs]
    tolerances += [floats] * (len(expected) - len(tolerances))

    def problem(results: Sequence[Array], slack: Sequence[ArrayLike]) -> str:
        for name, new, old, allowed, more in zip(
            names, results, expected, tolerances, slack, strict=True
        ):
            if message := difference(new, old, allowed, "the original", more).message:
                return f"{name}: {message}"
        return ""

    def rerun(factors: Perturbation) -> list[Array]:
        return before.predict([x * factors(x.shape) if x.dtype.kind == "f" else x for x in inputs])

    if not problem(actual, [0.0] * len(actual)):
        return Judgement(Kind.RIGHT)
    slack = rounding_slack(rerun, expected, floats.rounding or FP32_STEP)
    if not problem(actual, slack):
        return Judgement(Kind.RIGHT)
    if message := problem(_where_promised(before, after, inputs, expected, actual), slack):
        return Judgement(Kind.WRONG, message, "values")
    return Judgement(Kind.INVALID, "it differs only where the original has a NaN or overflows fp16")


def _where_promised(
    before: Runnable,
    after: Runnable,
    inputs: Sequence[Array],
    expected: list[Array],
    actual: list[Array],
) -> list[Array]:
    """Return the results after the pass, with the original's wherever nothing is promised."""
    marks = excuses.unpromised(before, inputs, expected, after.has_fp16)
    return [np.where(*each) for each in zip(marks, expected, actual, strict=True)]


def largest_move(pass_name: str, graph: Graph, inputs: Sequence[Array]) -> tuple[int, int, float]:
    """Return the result and the flat index at which the pass changes most, and by how much."""
    before = original(pass_name, graph)
    after = _rewritten(pass_name, graph) or before
    expected = before.predict(inputs)
    actual = _where_promised(before, after, inputs, expected, after.predict(inputs))
    with np.errstate(invalid="ignore"):
        moves = [
            np.where((new == old) | np.isnan(old), 0, np.nan_to_num(abs(new - old), nan=np.inf))
            for new, old in zip(actual, expected, strict=True)
        ]
    number = max(range(len(moves)), key=lambda i: moves[i].max(initial=0))
    return number, int(moves[number].argmax()), float(moves[number].max())


def _raises(error: Exception) -> Judgement:
    """Name the last line of a pass that led to the error, since most errors rise in the builder."""
    frames = traceback.extract_tb(error.__traceback__)
    in_tree = [frame for frame in frames if frame.filename.startswith(str(PACKAGE))]
    if not in_tree:
        raise error  # It is this package's own.
    in_pass = (f for f in in_tree if re.search(r"/passes/(?!helper|graph_pass)", f.filename))
    frame = [in_tree[-1], *in_pass][-1]
    where = f"{Path(frame.filename).relative_to(PACKAGE.parent)}:{frame.lineno} in {frame.name}"
    return Judgement(Kind.RAISES, one_line(error), where=where)
