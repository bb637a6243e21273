"""Seed faults in the translations that zoo models use, and count those that `reduce` names.

Each fault is a one-line edit of the frontend's ops.py, in a statement that only one op of the model
runs, and each is in another op. An answer is right if the node's translation ran that statement.
"""

import argparse
import ast
import contextlib
import gc
import io
import logging
import random
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple
from unittest import mock

import coremltools as ct
import torch
from coremltools.converters.mil.converter import _reset_conversion_state
from coremltools.converters.mil.frontend.torch import ops
from coremltools.converters.mil.frontend.torch.converter import TorchConverter

from coreml_conformance import CELLS, Cell, ConformanceError, Judgement, Kind
from coreml_conformance.generating.model_file import ModelFile
from coreml_conformance.generating.zoo import ARCHITECTURES
from coreml_conformance.generating.zoo.building import build
from coreml_conformance.judging.capture import capture, is_exported
from coreml_conformance.judging.inputs import Input, inputs_of
from coreml_conformance.judging.shipped import TorchFunction
from coreml_conformance.reduction import Reduction
from coreml_reference import ReferenceFault
from coreml_reference.tolerances import WHOLE_MODEL
from measurements.faults import Fault, _all_faults

SOURCE = Path(ops.__file__).read_text()
TRIES_PER_MODEL = 15
# In CPU seconds.
LONGEST_TRANSLATION = 5
# An error tells where it is raised, so most of the faults must be silent.
MOST_ERRORS = 0.3
# These make an op's arguments, and `reduce` names the op for them.
NOT_OPS = {"constant", "listconstruct", "tupleconstruct"}


class Seeded(NamedTuple):
    fault: Fault
    op: str
    nodes: set[str]
    judgement: Judgement
    seconds: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    generator = random.Random(args.seed)
    faults = list(_all_faults("ops.py", SOURCE))
    found: list[Seeded] = []
    named, ratios = 0, []
    names = sorted(name for name, each in ARCHITECTURES.items() if each.library == "transformers")
    for name in generator.sample(names, len(names)):
        model, run = build(name)
        file = ModelFile({"": TorchFunction(model, [run])}, WHOLE_MODEL)
        cell = generator.choice(CELLS)
        errors = sum(each.judgement.kind != Kind.WRONG for each in found)
        may_fail = errors < MOST_ERRORS * args.faults
        used = {each.op for each in found}
        if seeded := _seed(file, cell, faults, generator, used, may_fail):
            found.append(seeded)
            is_named, ratio, text = _reduce(file, cell, seeded)
            named += is_named
            ratios.append(ratio)
            print(
                f"{'named ' if is_named else 'MISSED'} {name} {cell} {seeded.judgement.kind} "
                f"{seeded.op}, line {seeded.fault.line}: {text}; {ratio:.1f}x of "
                f"{seeded.seconds:.1f} s",
                flush=True,
            )
        if len(found) == args.faults:
            break
    print(
        f"{named} of {len(found)} named. CPU time, as a multiple of judging once: "
        f"median {statistics.median(ratios):.1f}, at most {max(ratios):.1f}"
    )


def _seed(
    file: ModelFile,
    cell: Cell,
    faults: list[Fault],
    generator: random.Random,
    used: set[str],
    may_fail: bool,
) -> Seeded | None:
    """Draw faults until one breaks a model that was right."""
    inputs = inputs_of(file.inputs)
    runners: defaultdict[int, set[tuple[str, str]]] = defaultdict(set)
    try:
        program = capture(file.model, inputs, cell.capture)
    except Exception:  # Torch cannot capture every model.
        return None
    with _recording(runners):
        sound = _translated(program, inputs)
    by_op = defaultdict(list)
    for fault in faults:
        kinds = {kind for kind, _ in runners.get(fault.statement, ())}
        if len(kinds) == 1 and kinds.isdisjoint(used | NOT_OPS) and not fault.at_import:
            by_op[kinds.pop()].append(fault)
    for _ in range(TRIES_PER_MODEL if sound and by_op else 0):
        op = generator.choice(sorted(by_op))
        fault = generator.choice(by_op[op])
        with _applied(fault), contextlib.suppress(TimeoutError, ReferenceFault):
            # Most edits change nothing, which the frontend alone shows sooner than the judge.
            if (text := _translated(program, inputs)) == sound or not (text or may_fail):
                continue
            start = _clock()
            judgement = file.judge(cell)
            seconds = time.process_time() - start
            if judgement.kind == Kind.WRONG or (may_fail and judgement.kind.is_fault):
                break
    else:
        return None
    nodes = {name for _, name in runners[fault.statement]}
    was_right = file.judge(cell).kind == Kind.RIGHT
    return Seeded(fault, op, nodes, judgement, seconds) if was_right else None


def _translated(program: Any, inputs: list[Input]) -> str:
    """Return the frontend's program as text, or "" if it raises. An edit may make it loop."""
    _clock()
    _reset_conversion_state()
    names = [f"input_{i}" for i in range(len(inputs))]
    names = program.graph_signature.user_inputs if is_exported(program) else names
    types = list(map(Input.coreml_type, inputs, names))
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, LONGEST_TRANSLATION)
    try:
        return str(TorchConverter(program, types, opset_version=ct.target.iOS15).convert())
    except KeyboardInterrupt:
        if signal.getitimer(signal.ITIMER_VIRTUAL)[0]:
            raise
        raise TimeoutError from None
    except Exception:
        return ""
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


@contextlib.contextmanager
def _recording(runners: defaultdict[int, set[tuple[str, str]]]) -> Iterator[None]:
    """For each line of ops.py, list the kind and name of the nodes whose translation runs it."""
    convert = ops.convert_single_node

    def traced(context: Any, node: Any) -> None:
        def trace(frame: FrameType, event: str, _: object) -> Any:
            if frame.f_code.co_filename != ops.__file__:
                return None
            runners[frame.f_lineno].add((node.kind, node.name))
            return trace

        sys.settrace(trace)
        try:
            convert(context, node)
        finally:
            sys.settrace(None)

    with mock.patch.object(ops, "convert_single_node", traced):
        yield


@contextlib.contextmanager
def _applied(fault: Fault) -> Iterator[None]:
    """Swap the code of the function, which the converter's tables already refer to."""
    lines = fault.applied_to(SOURCE).split("\n")
    start = next(i for i in range(fault.line - 1, 0, -1) if lines[i].startswith("def "))
    end = next(
        (i for i in range(fault.line, len(lines)) if lines[i].startswith(("def ", "@"))), len(lines)
    )
    module = compile(ast.parse("\n" * start + "\n".join(lines[start:end])), ops.__file__, "exec")
    code = next(each for each in module.co_consts if isinstance(each, CodeType))
    function = getattr(ops, code.co_name)
    original, function.__code__ = function.__code__, code
    try:
        yield
    finally:
        function.__code__ = original


def _reduce(file: ModelFile, cell: Cell, seeded: Seeded) -> tuple[bool, float, str]:
    with _applied(seeded.fault), tempfile.TemporaryDirectory() as scratch:
        start = _clock()
        try:
            result = Reduction(file, cell, Path(scratch, "kept")).reduce(Path(scratch))
        except ConformanceError as error:
            return False, (time.process_time() - start) / seeded.seconds, str(error)
        ratio = (time.process_time() - start) / seeded.seconds
    departure = result.departure
    size = f"{len(result.excerpt.nodes)} ops" if result.excerpt else "no model"
    text = f"{departure.node.op}, {departure.cause} in {departure.stage}, {size}"
    return not seeded.nodes.isdisjoint(departure.node.outputs), ratio, text


def _clock() -> float:
    # As the commands do, so that a conversion's gc.collect() does not walk all of torch.
    gc.collect()
    gc.freeze()
    return time.process_time()


if __name__ == "__main__":
    # The converter draws progress bars there.
    with contextlib.redirect_stderr(io.StringIO()):
        main()
