"""Which part of the converter a fault points to."""

import re
import traceback
from itertools import pairwise
from pathlib import Path
from typing import Any

import coremltools as ct
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY

from coreml_conformance.errors import one_line
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging.capture import op_kinds

PACKAGE = Path(ct.__file__).parent
# The converter's words for TorchScript, and for torch.export.
_MISSING = re.compile(
    r"PyTorch convert function for op '(.+?)' not implemented|Unsupported fx node .*, kind (\S+)"
)


def translations(program: Any) -> tuple[str, ...]:
    """The functions that translate a capture's ops. One that serves another op is "mean(all)"."""
    names = set()
    for kind in op_kinds(program):
        if function := _TORCH_OPS_REGISTRY.get_func(kind):
            op = kind.removeprefix("aten::").partition(".")[0]
            is_own = op.strip("_") == function.__name__.strip("_")
            names.add(function.__name__ if is_own else f"{function.__name__}({op})")
    return tuple(sorted(names))


def failed_conversion(error: Exception, program: Any) -> Judgement:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(PACKAGE)
    ]
    where = ""
    if frames:
        file = Path(frames[-1].filename).relative_to(PACKAGE.parent).as_posix()
        where = f"{file}:{frames[-1].lineno} in {frames[-1].name}"
    if missing := _MISSING.search(str(error)):
        op = missing[1] or missing[2]
        return Judgement(Kind.MISSING, f"no translation for {op}", where=where, suspects=(op,))
    called = [
        inner.name for outer, inner in pairwise(frames) if outer.name == "convert_single_node"
    ]
    suspects = tuple(called[-1:]) or translations(program)
    return Judgement(Kind.RAISES, one_line(error), where=where, suspects=suspects)
