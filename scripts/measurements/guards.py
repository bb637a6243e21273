"""How many seeded faults in a pass's guards do the generated cases of `test --patch` turn red?

It needs no survey: in one process, it swaps each fault into the pin's code, takes the cases that
`test --patch` would, and gives them the same verdict. Upstream's tests take no part.
"""

import contextlib
import gc
import importlib
import itertools
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType

from coreml_conformance import Judgement, Kind, PassCase
from coreml_workspace.ab import subjects
from coreml_workspace.ab.results import verdicts
from coreml_workspace.ab.results.cases import CaseRun, Evidence, Outcome, RunResult, Verdict
from coreml_workspace.ab.selection.passes import CASES, SCREENED
from coreml_workspace.series import stack
from coreml_workspace.upstream import libraries
from measurements import faults
from measurements.faults import Fault
from measurements.workbench import PROJECT

FAULTS = 30
FILES = ("mil/passes/defs/**/*.py", "backend/*/passes/[!t]*.py")


def measure(seed: int) -> None:
    """Print each fault with the case that turns red. Those without one are left to be read."""
    pin, folder = subjects.series(stack.require_built(PROJECT)).surveyed, PROJECT.work / "guards"
    libraries.lay_out(PROJECT, pin.native_id, pin.id, folder)
    sys.path.insert(0, str(folder))
    logging.disable(logging.CRITICAL)
    from coreml_conformance.passes import listing, registry  # These import the pin.

    gc.freeze()

    def passes_of(fault: Fault) -> list[str]:
        return registry.using([(fault.path, fault.owner.partition(".")[0])])

    files = (file for each in FILES for file in (folder / "coremltools/converters/mil").glob(each))
    sources = {str(file.relative_to(folder)): file.read_text() for file in sorted(files)}
    in_use = (each for each in faults.guards(sources, seed) if passes_of(each))
    drawn = list(itertools.islice(in_use, FAULTS))
    starts = listing.unedited_cases(sorted({name for each in drawn for name in passes_of(each)}))
    red = 0
    for fault in drawn:
        judged = [starts[name] for name in passes_of(fault) if starts[name]]
        found = (_first_red(fault, folder, each, len(judged)) for each in judged)
        case = next(filter(None, found), "")
        red += bool(case)
        print(f"{fault.path}:{fault.line} in {fault.owner}", flush=True)
        print(f"  - {fault.before.strip()}\n  + {fault.after.strip()}\n  {case or 'not red'}")
    print(f"{red} of {len(drawn)} faults turn a generated case red.")


def _first_red(fault: Fault, folder: Path, starts: tuple[PassCase, ...], passes: int) -> str:
    """Choose as `selection.passes` does, but lazily, to stop at the first regression."""
    from coreml_conformance.passes import listing

    screened, most = (min(each.for_a_symbol, each.for_all // passes) for each in (SCREENED, CASES))
    swaps = _swaps(fault, folder)
    programs = itertools.islice(listing.rewrites(starts), screened)
    while most:
        with _applied(swaps):
            case, result = next(programs, (None, ""))
        if not case:
            break
        if result and result != listing.rewrite(case):
            most -= 1
            with _applied(swaps):
                patched = listing.run(case)
            if verdicts.verdict(_run(listing.run(case)), _run(patched)) == Verdict.REGRESSED:
                return f"{patched.kind}: {case}"
    return ""


def _run(judgement: Judgement) -> CaseRun:
    passing = Outcome.SKIPPED if judgement.kind == Kind.INVALID else Outcome.PASSED
    outcome = Outcome.FAILED if judgement.kind.is_fault else passing
    return CaseRun((RunResult(outcome, Evidence.NONE, judgement=judgement.kind),))


def _swaps(fault: Fault, folder: Path) -> list[tuple[FunctionType, CodeType]]:
    """Pair each live function of the fault's file with its faulty code."""
    file = folder / fault.path
    importlib.import_module(fault.path.removesuffix(".py").replace("/", "."))
    codes, waiting = {}, [compile(fault.applied_to(file.read_text()), file, "exec")]
    while waiting:
        code = waiting.pop()
        codes[str(file), code.co_qualname, code.co_firstlineno] = code
        waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
    gc.unfreeze()
    live = [(f, f.__code__) for f in gc.get_objects() if type(f) is FunctionType]
    gc.freeze()
    keys = ((f, (code.co_filename, code.co_qualname, code.co_firstlineno)) for f, code in live)
    return [(f, codes[key]) for f, key in keys if key in codes and "<locals>" not in key[1]]


@contextlib.contextmanager
def _applied(swaps: list[tuple[FunctionType, CodeType]]) -> Iterator[None]:
    originals = [(function, function.__code__) for function, _ in swaps]
    try:
        for function, code in swaps:
            function.__code__ = code
        yield
    finally:
        for function, code in originals:
            function.__code__ = code
