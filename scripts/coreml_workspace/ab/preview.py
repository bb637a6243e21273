"""What an A/B would run, why, and about how long it would take."""

from coreml_workspace.ab.execution.runner import Runner
from coreml_workspace.ab.execution.tree import InvalidRun
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection.choosing import Chooser
from coreml_workspace.ab.selection.subject import Subject, Wishes
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count

# For a test that has not run yet, and for a worker's start.
USUAL_SECONDS, START_SECONDS = 0.15, 8


async def describe(runner: Runner, subjects: list[Subject], wishes: Wishes) -> list[str]:
    lines = []
    for subject in subjects:
        lines += [
            f"{subject.label} against {subject.main_label}:",
            *await _lines(runner, subject, wishes),
        ]
    return lines


async def _lines(runner: Runner, subject: Subject, wishes: Wishes) -> list[str]:
    try:
        selection = await Chooser(runner, subject, wishes).choose()
    except InvalidRun as error:
        raise WorkspaceError(str(error)) from None
    if selection.invalid:
        raise WorkspaceError(selection.invalid[0])
    chosen = [case_id for case_id in selection.cells if ids.in_shard(case_id, wishes.shard)]
    stored = [runner.stored(tree, chosen) for tree in (subject.main, subject.patched)]
    timed: dict[str, list[float]] = {}
    for case_id, record in (stored[0] | stored[1]).items():
        timed.setdefault(ids.function_of(case_id), []).append(record.trial.first.seconds)
    to_run = [case_id for records in stored for case_id in chosen if case_id not in records]
    times = (timed.get(ids.function_of(case_id), [USUAL_SECONDS]) for case_id in to_run)
    seconds = sum(sum(each) / len(each) for each in times) / runner.options.cores
    shard = f" in shard {wishes.shard[0]}/{wishes.shard[1]}" if wishes.shard else ""
    return [
        *(f"{reason.cases:6}  {reason}" for reason in selection.reasons),
        *selection.notes,
        *selection.problems,
        *selection.unproven,
        f"{count(len(chosen), 'case')}{shard}, each on both trees. The store has "
        f"{2 * len(chosen) - len(to_run)} of these results; the rest would take about "
        f"{_duration(seconds, bool(to_run))} on {count(runner.options.cores, 'core')}.",
    ]


def _duration(seconds: float, starts_workers: bool) -> str:
    seconds += START_SECONDS if starts_workers else 1
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
