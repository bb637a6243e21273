"""One whole A/B: choose the cases, get their records on both trees, and judge."""

import os
import re
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime

from coreml_workspace.ab import coverage, explaining
from coreml_workspace.ab.edits import finding
from coreml_workspace.ab.edits.checking import Checker
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.runner import Runner, together
from coreml_workspace.ab.execution.tree import InvalidRun, Tree, as_on_disk
from coreml_workspace.ab.results import ids, verdicts
from coreml_workspace.ab.results.conclusion import conclude
from coreml_workspace.ab.results.document import Results, SelectionFacts, TreeFacts, Upstream
from coreml_workspace.ab.selection.choosing import Chooser
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.subject import Subject, Whose, Wishes
from coreml_workspace.ab.worker.messages import Record
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import some
from coreml_workspace.series.stack import Stack

FILES_CHANGED = "files changed while the tests ran: run them again"


def blank(built: Stack, runner: Runner, selection: SelectionFacts) -> Results:
    """Results that have only the circumstances, so far."""
    return Results(
        upstream=Upstream(**asdict(built.origin)),
        environment=runner.conditions.environment,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=0,
        runtime=runner.options.runtime,
        rerun="",
        trees={},
        selection=selection,
        tests=[],
        invalid=[],
        problems=[],
    )


async def compare(built: Stack, runner: Runner, subject: Subject, wishes: Wishes) -> Results:
    start = time.monotonic()
    chooser = Chooser(runner, subject, wishes)
    results = blank(built, runner, _facts(subject, wishes, chooser.selection))
    try:
        selection = await chooser.choose()
        results = replace(results, selection=_facts(subject, wishes, selection))
        if selection.invalid:
            results = replace(results, invalid=selection.invalid)
        else:
            results = await _with_cases(results, runner, subject, wishes, selection)
    except InvalidRun as error:
        if other := _with_mains_own_tests(runner, subject, error):
            return await compare(built, runner, other, wishes)
        results = replace(results, invalid=[str(error)])
    if files_changed(runner, subject):
        results = replace(results, invalid=[FILES_CHANGED])
    trees = {
        "main": _provenance(runner, subject.main, subject.main_label),
        "patched": _provenance(runner, subject.patched, subject.label),
    }
    return conclude(replace(results, trees=trees, seconds=round(time.monotonic() - start, 1)))


def _with_mains_own_tests(runner: Runner, subject: Subject, error: InvalidRun) -> Subject | None:
    """If the change's test files cannot load on main, because they import what it adds."""
    own = tree_of(runner.workspace.patched, subject.base)
    lacking = re.search(r"(Import|ModuleNotFound)Error: .*?'coremltools[\w.]*'", str(error))
    if not lacking or error.tree != subject.main or subject.main.id == own:
        return None
    note = (
        f"Main ran its own test files, as the new ones cannot load there ({lacking[0]}). "
        "So a new test must pass, but counts as `not run`, not as `fixed`."
    )
    main = replace(subject.main, id=own, folder=None)
    return replace(subject, main=main, notes=[*subject.notes, note])


async def _with_cases(
    results: Results, runner: Runner, subject: Subject, wishes: Wishes, selection: Selection
) -> Results:
    chosen = [case_id for case_id in selection.cells if ids.in_shard(case_id, wishes.shard)]
    main, patched = await records_on_both(runner, subject, chosen)
    cases = [
        verdicts.judge(i, selection.cells[i], main[i].trial, patched[i].trial, selection.own)
        for i in sorted(chosen)
    ]
    checker = Checker(runner, subject, wishes)
    # One shard checks the edits for all.
    is_first = not wishes.shard or wishes.shard[0] == 1
    edits = finding.edits_of(runner.sources, subject, wishes.accepted) if is_first else ()
    edited = await together(*map(checker.check, edits))
    harmful = [checker.complaint(each) for each in edited if each.harms and not each.declared]
    unproven, notes = list(selection.unproven), [*subject.notes, *selection.notes]
    if subject.uncompiled:
        unproven.append(
            f"the change to {some(subject.uncompiled)} was not compiled: run "
            "`build --source submodule --native cmake` (coremlpython/ needs a Mac)"
        )
    if idle := sorted(runner.pool.idle_shortcuts):
        notes.append(f"These shortcuts had no effect here, which costs only time: {some(idle)}.")
    return replace(
        results,
        tests=await explaining.explain(runner, subject, cases),
        problems=[*selection.problems, *harmful],
        unproven=unproven,
        notes=notes,
        changed_code=coverage.measure(selection.pieces, patched.values()),
        edited_tests=edited,
    )


async def records_on_both(
    runner: Runner, subject: Subject, case_ids: list[str]
) -> list[dict[str, Record]]:
    """A case whose two records differ runs again on both trees, unless chance had no part."""
    trees = (subject.main, subject.patched)
    main, patched = both = await together(*(runner.run(tree, case_ids) for tree in trees))
    doubtful = [i for i in case_ids if verdicts.needs_confirming(main[i].trial, patched[i].trial)]
    sides = list(zip(trees, both, strict=True))
    again = await together(
        *(runner.confirm(tree, {i: records[i] for i in doubtful}) for tree, records in sides)
    )
    return [first | second for first, second in zip(both, again, strict=True)]


def _facts(subject: Subject, wishes: Wishes, selection: Selection) -> SelectionFacts:
    targets = sorted(set(selection.targets))
    # What a change reaches need not fill the matrix. Slices and named classes must.
    is_listed = bool(wishes.names) or (subject.whose == Whose.SERIES and not wishes.named)
    single = all("::test" in target or ids.is_generated(target) for target in targets)
    return SelectionFacts(
        targets=targets,
        keyword=wishes.keyword,
        shard=wishes.shard,
        whole_tests=not wishes.keyword and not any("[" in target for target in targets),
        size=len(selection.cells),
        whole_matrix=is_listed and not wishes.keyword and not single,
        named=wishes.named,
        reasons=selection.reasons,
        digest=conditions.digest(sorted(selection.cells)),
    )


def files_changed(runner: Runner, subject: Subject) -> bool:
    """If they have, nothing that this run stored can be trusted, and it is taken back."""
    if not any(runner.ran.values()):
        return False
    moved = subject.patched.folder and as_on_disk(runner.workspace) != subject.patched.id
    if changed := bool(moved) or not runner.conditions.still_hold():
        runner.store.take_back()
    return changed


def _provenance(runner: Runner, tree: Tree, label: str) -> TreeFacts:
    folder = (
        os.path.relpath(tree.folder, runner.workspace.root) if tree.folder else ".work/scratch/*"
    )
    imported = f"{folder}/coremltools/__init__.py"
    cached = runner.ran.get(tree) == set()
    return TreeFacts(tree.id, imported, cached=cached, label=label)
