"""Results made by hand, for the tests of what judges and renders them."""

from dataclasses import replace

from coreml_workspace.ab.results import conclusion, verdicts
from coreml_workspace.ab.results.cases import (
    MATRIX,
    CaseRun,
    Evidence,
    ListedCase,
    Outcome,
    RunResult,
)
from coreml_workspace.ab.results.document import (
    Environment,
    Pin,
    Results,
    SelectionFacts,
    TreeFacts,
)
from coreml_workspace.ab.results.ids import NodeId

PASSED = RunResult(Outcome.PASSED, Evidence.REFERENCE)
FAILED = RunResult(Outcome.FAILED, Evidence.REFERENCE, message="AssertionError: off by 1")
SKIPPED = RunResult(Outcome.SKIPPED, Evidence.NONE, message="not today")
LACKS_OP = RunResult(Outcome.PASSED, Evidence.CONVERTED, unsupported=("lstm",))


def case(name, main=PASSED, patched=PASSED, cell=MATRIX[0], own=False):
    case_id = NodeId(name if "::" in name else f"coremltools/test/test_ops.py::TestOp::{name}")
    listed = ListedCase(case_id, cell.convert_to, cell.precision, cell.frontend)
    runs = [side if isinstance(side, CaseRun) else CaseRun((side,)) for side in (main, patched)]
    return verdicts.judge(listed, *runs, {case_id: ["fix"]} if own else {})


def full_matrix():
    return [case(f"test_all[{number}]", cell=cell) for number, cell in enumerate(MATRIX)]


def conclude(cases, changed_code=(), **selection):
    tree = TreeFacts("a" * 40, ".work/base/coremltools/__init__.py")
    facts = SelectionFacts(["t"], "", None, whole_tests=True, size=len(cases), whole_matrix=True)
    return conclusion.conclude(
        Results(
            pin=Pin("sdist", "wheel", "wheel-1", "9.0", "c" * 40, "cp311"),
            environment=Environment("3.11.7", "linux", {"torch": "2.13.0"}, {}, "tool", "sweeps"),
            started="2026-01-01T00:00:00+00:00",
            seconds=1.0,
            runtime="auto",
            rerun="coreml-workspace test",
            trees={"main": tree, "patched": tree},
            selection=replace(facts, **selection),
            tests=cases,
            invalid=[],
            problems=[],
            changed_code=list(changed_code),
        )
    )
