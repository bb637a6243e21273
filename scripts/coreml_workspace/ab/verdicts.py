"""From the outcomes of a case on both sides to its verdict. Pure."""

import difflib
from typing import Any

from coreml_workspace.ab.worker.job import enclosing

Attempt = dict[str, Any]
Case = dict[str, Any]

VERDICTS = ("fixed", "regressed", "lost", "flaky", "still-failing", "still-passing", "not-run")
FAILED = ("failed", "crashed", "timeout")
NUMERIC = ("coreml", "reference")
ABSENT: Attempt = {"outcome": "absent", "evidence": "none"}
DIFF_LINES = 80


def _state(attempt: Attempt) -> str:
    outcome = attempt["outcome"]
    return "failed" if outcome in FAILED else "passed" if outcome == "passed" else "skipped"


def differ(one: Attempt, other: Attempt) -> bool:
    return _state(one) != _state(other)


def verdict(base_attempts: list[Attempt], patched_attempts: list[Attempt]) -> str:
    if any(differ(attempts[0], attempts[-1]) for attempts in (base_attempts, patched_attempts)):
        return "flaky"
    base, patched = base_attempts[0], patched_attempts[0]
    failed_before = _state(base) == "failed" or base["outcome"] == "xfailed"
    unchecked = patched.get("unsupported") and patched["evidence"] not in NUMERIC
    match _state(base), _state(patched):
        case "passed", "passed":
            stopped_comparing = base["evidence"] in NUMERIC and patched["evidence"] not in NUMERIC
            return "lost" if stopped_comparing and not unchecked else "still-passing"
        case "passed", "skipped":
            return "lost"
        case _, "failed":
            return "still-failing" if failed_before else "regressed"
        case _, "passed" if failed_before:
            # Main's model was wrong, and nothing could run the new one: that is no fix yet.
            return "not-run" if unchecked and base["evidence"] != "none" else "fixed"
    return "not-run"


def judge(
    test_id: str,
    cell: dict[str, str | None],
    base: list[Attempt],
    patched: list[Attempt],
    own: dict[str, list[str]],
) -> Case:
    owners = [own[target] for target in dict.fromkeys(enclosing(test_id)) if target in own]
    return {
        "id": test_id,
        **cell,
        "base": _summary(base),
        "patched": _summary(patched),
        "verdict": verdict(base, patched),
        "own": bool(owners),
        "patches": sorted({slug for slugs in owners for slug in slugs}),
        **_compare_models(base[0], patched[0]),
    }


def _summary(attempts: list[Attempt]) -> Attempt:
    shown = next((each for each in attempts if _state(each) == "failed"), attempts[0])
    summary = {key: value for key, value in shown.items() if key != "models" and value != []}
    if len(attempts) > 1:
        summary["attempts"] = [each["outcome"] for each in attempts]
    return summary


def _compare_models(base: Attempt, patched: Attempt) -> dict[str, Any]:
    # A test that stopped early on one side made fewer models there; compare those that both made.
    pairs = list(zip(base.get("models", ()), patched.get("models", ()), strict=False))
    if not pairs:
        return {"model": None}
    for before, after in pairs:
        if before != after:
            diff = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2)
            lines = list(diff)[2:]
            more = [f"... {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
            return {"model": "differs", "model_diff": "\n".join(lines[:DIFF_LINES] + more)}
    return {"model": "same"}


def is_bad(case: Case) -> bool:
    """Whether this case turns the run red. Upstream's own failures at the pin do not."""
    if case["verdict"] in ("regressed", "lost"):
        return True
    return case["patched"]["outcome"] in FAILED and (case["own"] or case["verdict"] == "flaky")
