"""One whole A/B: from a plan to its results."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime

from coreml_workspace.ab import conditions, results
from coreml_workspace.ab.plan import Options, Plan
from coreml_workspace.ab.results import Results
from coreml_workspace.ab.runner import Run
from coreml_workspace.ab.side import Side
from coreml_workspace.ab.verdicts import ABSENT, judge
from coreml_workspace.series import stack
from coreml_workspace.workspace import Workspace


def header(workspace: Workspace) -> Results:
    return {
        "pin": asdict(stack.load(workspace).origin),
        "environment": conditions.describe(workspace),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def measure(
    workspace: Workspace, plan: Plan, options: Options, unchanged: Callable[[], bool] = lambda: True
) -> Results:
    """`unchanged` says whether the patched tree is still the one that the plan names."""
    start = time.monotonic()
    facts = header(workspace)
    workspace.report.mkdir(parents=True, exist_ok=True)
    run = Run(workspace, plan, options, [facts["pin"], facts["environment"]])
    run.execute()
    base, patched = run.base.record, run.patched.record

    invalid = _errors(run)
    if (run.base.ran or run.patched.ran) and not (
        unchanged() and conditions.describe(workspace) == facts["environment"]
    ):
        invalid.append("files changed while the tests ran: run them again")
    if not invalid:
        run.remember()
        invalid = [
            f"no test matches {target}: correct the name, or install what its file needs"
            for target in patched.unmatched
            if target in base.unmatched and target not in plan.optional
        ]

    cells = (base.cases or {}) | (patched.cases or {})
    cases = [
        judge(
            test_id,
            cell,
            base.attempts.get(test_id, [ABSENT]),
            patched.attempts.get(test_id, [ABSENT]),
            plan.own,
        )
        for test_id, cell in sorted(cells.items())
        if not (base.errors or patched.errors)
    ]
    facts |= {
        "trees": {
            "base": _provenance(workspace, run.base, plan.base.id),
            "patched": _provenance(workspace, run.patched, plan.patched.id),
        },
        "selection": {
            "targets": plan.targets,
            "keyword": options.keyword,
            "shard": options.shard and list(options.shard),
            "size": patched.selected,
            "whole_tests": not options.keyword and not any("[" in t for t in plan.targets),
            "whole_matrix": not options.keyword and not all("::test" in t for t in plan.targets),
        },
        "runtime": options.runtime,
        "seconds": round(time.monotonic() - start, 1),
    }
    problems = [
        f"the upstream test code {name} is edited or removed, which hides it from both sides: "
        f"check the edit, then add `Changes-Test: {name}` to the commit message"
        for name in plan.undeclared
    ]
    return results.conclude(facts, cases, invalid, problems)


def _errors(run: Run) -> list[str]:
    errors = [f"patched: {error}" for error in run.patched.record.errors]
    errors += [f"main: {error}" for error in run.base.record.errors]
    return errors or [
        f"{side.name}: the tests did not import coremltools"
        for side in (run.base, run.patched)
        if side.record.imported is None
    ]


def _provenance(workspace: Workspace, side: Side, tree_id: str) -> Results:
    imported = side.record.imported
    return {
        "id": tree_id,
        "imported": imported and imported.removeprefix(f"{workspace.root}/"),
        "cached": not side.ran,
    }
