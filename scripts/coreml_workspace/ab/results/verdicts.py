"""From what a case did on both trees to its verdict."""

import difflib
from collections.abc import Mapping
from dataclasses import replace

from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import Attempt, Case, Cell, Models, Outcome, Trial, Verdict

DIFF_LINES = 80


def differ(one: Attempt, other: Attempt) -> bool:
    return (one.passed, one.failed) != (other.passed, other.failed)


def fails_worse(main: Attempt, patched: Attempt) -> bool:
    """Whether both fail, and the patched tree moves down the order: right, an error, wrong."""
    if not (main.failed_or_xfailed and patched.failed_or_xfailed):
        return False
    return (patched.is_wrong and not main.is_wrong) or stops_earlier(main, patched)


def stops_earlier(main: Attempt, patched: Attempt) -> bool:
    """Whether a test of several models fails at one that main got right."""
    is_known = patched.outcome not in (Outcome.CRASHED, Outcome.TIMEOUT)
    return is_known and patched.right_models < main.right_models


def needs_confirming(main: Trial, patched: Trial) -> bool:
    """Whether chance could explain the verdict, so that the case should run again."""
    if fails_worse(main.first, patched.first):
        return not main.cannot_flake
    return differ(main.first, patched.first) and not (main.cannot_flake or patched.cannot_flake)


def verdict(main_trial: Trial, patched_trial: Trial) -> Verdict:
    trials = (main_trial, patched_trial)
    main, patched = main_trial.first, patched_trial.first
    if any(each.fault for trial in trials for each in trial.attempts):
        return Verdict.NOT_RUN
    if any(differ(trial.first, trial.attempts[-1]) for trial in trials):
        return Verdict.FLAKY
    if patched.needs and not main.passed:
        return Verdict.NOT_RUN
    if fails_worse(_summary(main_trial), _summary(patched_trial)):
        return Verdict.REGRESSED
    failed_before = main.failed_or_xfailed
    if patched.failed:
        return Verdict.STILL_FAILING if failed_before else Verdict.REGRESSED
    if main.passed:
        # Where the runtime is what is missing, the run is unproven rather than red.
        stopped = main.has_numbers and not patched.has_numbers and not patched.unsupported
        return Verdict.LOST if stopped or not patched.passed else Verdict.STILL_PASSING
    # If main's model was wrong and nothing could run the new one, that is no fix yet.
    unchecked = patched.could_not_run and main.evidence != "none"
    return Verdict.FIXED if patched.passed and failed_before and not unchecked else Verdict.NOT_RUN


def judge(
    case_id: str, cell: Cell, main: Trial, patched: Trial, own: Mapping[str, list[str]]
) -> Case:
    """`own` has the targets that must pass, each with the patches that add or edit it."""
    owners = [own[target] for target in ids.enclosing(case_id) if target in own]
    case = Case(
        case_id,
        *cell,
        main=_summary(main),
        patched=_summary(patched),
        verdict=verdict(main, patched),
        own=bool(owners),
        patches=sorted({slug for slugs in owners for slug in slugs}),
        model=Models.SAME if main.models and patched.models else None,
    )
    # A test that stopped early on one side made fewer models there; compare those that both made.
    for number, (before, after) in enumerate(zip(main.models, patched.models, strict=False)):
        if before != after:
            sizes = [*main.sizes[number : number + 1], *patched.sizes[number : number + 1]]
            return replace(case, model=Models.DIFFERS, model_diff=diff(before, after), sizes=sizes)
    return case


def diff(before: str, after: str) -> str:
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))[
        2:
    ]
    more = [f"... {len(lines) - DIFF_LINES} more lines"] if len(lines) > DIFF_LINES else []
    return "\n".join(lines[:DIFF_LINES] + more)


def _summary(trial: Trial) -> Attempt:
    shown = max(trial.attempts, key=lambda each: (bool(each.fault), each.is_wrong, each.failed))
    if len(trial.attempts) == 1:
        return shown
    return replace(shown, attempts=tuple(each.outcome for each in trial.attempts))
