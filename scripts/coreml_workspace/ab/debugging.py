"""Run one case in pdb."""

from coreml_workspace import config
from coreml_workspace.ab.execution.options import Options
from coreml_workspace.ab.execution.runner import Runner, with_runner
from coreml_workspace.ab.execution.tree import InvalidRun
from coreml_workspace.ab.results.cases import CaseRun, Outcome
from coreml_workspace.ab.selection.names import Names
from coreml_workspace.ab.selection.subject import Subject
from coreml_workspace.ab.worker.messages import Listed, ListTests
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, note, say
from coreml_workspace.series.stack import Stack


def debug(built: Stack, options: Options, subject: Subject, name: str) -> int:
    """Run it on the patched tree, stopping at its start and where it fails. Nothing is stored."""
    tree, workspace = subject.patched, built.workspace
    runs: list[CaseRun] = []

    async def work(runner: Runner) -> None:
        names = Names(workspace, runner.sources, tree.id, config.load(workspace).slices)
        case_ids = names.resolve([name])
        if not case_ids[0].is_generated:
            listing = (await runner.pool.ask(tree, ListTests(case_ids[0]), Listed)).listing
            if not (case_ids := [case.id for case in listing.cases]):
                raise WorkspaceError(
                    [*listing.errors, f"no test matches {name}: correct the name"][0]
                )
        if case_ids[1:]:
            note(f"{name} has {count(len(case_ids), 'case')}; this is the first: {case_ids[0]}")
        await runner.pool.run(tree, [(case_ids[0],)], lambda _, run: runs.append(run))

    try:
        with_runner(built, options, work, debug=True)
    except InvalidRun as error:
        raise WorkspaceError(str(error)) from None
    attempt = runs[0].first
    if attempt.outcome == Outcome.CRASHED:  # as `quit` in the debugger makes it
        raise WorkspaceError("the case did not finish: `continue` runs it to its end")
    say(f"{attempt.outcome}: {attempt.message}".removesuffix(": "))
    return int(attempt.failed)
