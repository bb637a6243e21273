"""Find the part of the converter that a fault points to."""

import traceback
from itertools import pairwise
from pathlib import Path
from types import FrameType
from typing import Any

import coremltools as ct
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY

from coreml_conformance.errors import one_line
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging.capture import op_kinds

PACKAGE = Path(ct.__file__).parent
# The converter's functions that look up an op's translation, and their variable for its name.
_LOOKUPS = {"convert_single_node": "op_lookup", "from_exir_node": "kind"}


def translations(program: Any) -> tuple[str, ...]:
    """Name the functions that translate a program's ops: "mean(all)" if `mean` serves `all`."""
    names = set()
    for kind in op_kinds(program):
        if function := _TORCH_OPS_REGISTRY.get_func(kind):
            op = kind.removeprefix("aten::").partition(".")[0]
            is_own = op.strip("_") == function.__name__.strip("_")
            names.add(function.__name__ if is_own else f"{function.__name__}({op})")
    return tuple(sorted(names))


def failed_conversion(error: Exception, program: Any) -> Judgement:
    """Classify an error by the frame that raised it, since the converter's types tell nothing."""
    stack = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).is_relative_to(PACKAGE)
    ]
    if not stack:
        return Judgement(Kind.RAISES, one_line(error), suspects=translations(program))
    frame, line = stack[-1]
    file = Path(frame.f_code.co_filename).relative_to(PACKAGE.parent).as_posix()
    where = f"{file}:{line} in {frame.f_code.co_name}"
    if op := _untranslated_op(frame):
        return Judgement(Kind.MISSING, f"no translation for {op}", where=where, suspects=(op,))
    names = [each.f_code.co_name for each, _ in stack]
    called = [inner for outer, inner in pairwise(names) if outer == "convert_single_node"]
    suspects = tuple(called[-1:]) or translations(program)
    return Judgement(
        Kind.RAISES, one_line(error), where=where, suspects=suspects, is_limit=_is_limit(frame)
    )


def _untranslated_op(frame: FrameType) -> str | None:
    op: str | None = frame.f_locals.get(_LOOKUPS.get(frame.f_code.co_name, ""))
    return op if op and not _TORCH_OPS_REGISTRY.get_func(op) else None


def _is_limit(frame: FrameType) -> bool:
    """Tell whether MIL's definition of an op rules the call out, whatever the translation does."""
    if frame.f_code.co_name == "validate_inputs":
        needs_constant = getattr(frame.f_locals.get("input_type"), "const", False)
        is_constant = getattr(frame.f_locals.get("var"), "is_descendant_of_const", True)
        return needs_constant and not is_constant
    return frame.f_code.co_name == "_get_version_of_op"
