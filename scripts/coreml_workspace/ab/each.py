"""Try each patch on the pin with only the patches that it depends on."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from coreml_workspace.ab import comparison, subjects
from coreml_workspace.ab.execution.options import Options
from coreml_workspace.ab.execution.runner import Runner, together, with_runner
from coreml_workspace.ab.results.document import (
    PatchRow,
    Results,
    SelectionFacts,
    Status,
    TreeFacts,
)
from coreml_workspace.ab.selection import changed_tests
from coreml_workspace.ab.selection.subject import Wishes
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import note
from coreml_workspace.series.stack import Stack
from coreml_workspace.series.trees import is_test_path

PASSES_WITHOUT = "no test of its own fails without it: add one that does, or drop the patch"


def require_committed(built: Stack, slugs: Sequence[str]) -> None:
    """The series must hold these patches, and be all that there is in the tree."""
    if built.working_tree != tree_of(built.workspace.patched, "HEAD"):
        raise WorkspaceError(".work/patched has edits that are in no patch: commit or stash them")
    if not built.patches:
        raise WorkspaceError("the series is empty: commit a change in .work/patched first")
    if unknown := set(slugs) - {patch.slug for patch in built.patches}:
        raise WorkspaceError(f"no patch is named {min(unknown)!r}: `status` lists them")


async def alone(
    built: Stack, runner: Runner, slug: str, wishes: Wishes, *, own_tests_only: bool = False
) -> Results:
    subject = subjects.alone(built, slug)
    tests = changed_tests.between(runner.sources, subject.base, subject.patched.id).to_run
    if not tests:
        raise WorkspaceError("it has no test: add one that fails without it")
    if own_tests_only:
        wishes = replace(wishes, names=sorted(tests))
    results = await comparison.compare(built, runner, subject, wishes)
    changed = runner.sources.changed_files(subject.base, subject.patched.id)
    source = any(path.startswith("coremltools/") and not is_test_path(path) for path in changed)
    fails_without = any(
        case.own and not case.main.passed and case.patched.passed for case in results.tests
    )
    if source and not fails_without and results.status in (Status.GOOD, Status.UNPROVEN):
        return replace(results, problems=[PASSES_WITHOUT])
    return results


async def check(built: Stack, runner: Runner, slugs: Sequence[str], wishes: Wishes) -> Results:
    start = time.monotonic()
    blank = comparison.blank(built, runner, SelectionFacts(list(slugs), "", None, whole_tests=True))
    found = await _try_all(built, runner, slugs, wishes, blank)
    trees = {"patched": TreeFacts(built.working_tree)}
    return joined(replace(blank, seconds=round(time.monotonic() - start, 1), trees=trees), found)


def joined(frame: Results, found: dict[str, Results]) -> Results:
    """Each patch's results, by slug, in the circumstances of `frame`."""

    def labelled(part: str) -> list[str]:
        return [f"{slug}: {line}" for slug, one in found.items() for line in getattr(one, part)]

    return replace(
        frame,
        tests=[replace(case, patches=[slug]) for slug, one in found.items() for case in one.tests],
        invalid=labelled("invalid"),
        problems=labelled("problems"),
        unproven=labelled("unproven"),
        notes=list(dict.fromkeys(line for one in found.values() for line in one.notes)),
        changed_code=[
            replace(c, patch=slug) for slug, one in found.items() for c in one.changed_code
        ],
        edited_tests=[edit for one in found.values() for edit in one.edited_tests],
        each=[
            PatchRow(slug, one.status == Status.GOOD, one.counts, one.status)
            for slug, one in found.items()
        ],
    )


def passes_without(built: Stack) -> list[str]:
    """The patches that change source, although all their tests pass without them."""

    async def work(runner: Runner) -> dict[str, Results]:
        blank = comparison.blank(built, runner, SelectionFacts([], "", None, whole_tests=True))
        return await _try_all(built, runner, [], Wishes(), blank, own_tests_only=True)

    found = with_runner(built, Options(), work)
    for slug, results in found.items():
        if not results.tests:
            note(f"{slug} could not be tried: {[*results.invalid, *results.problems][0]}")
    return [slug for slug, results in found.items() if PASSES_WITHOUT in results.problems]


async def _try_all(
    built: Stack,
    runner: Runner,
    slugs: Sequence[str],
    wishes: Wishes,
    blank: Results,
    *,
    own_tests_only: bool = False,
) -> dict[str, Results]:
    # Enough at once to keep the cores busy, and few enough that their workers stay warm.
    turns = asyncio.Semaphore(runner.options.cores // 2 + 1)

    async def one(slug: str) -> Results:
        async with turns:
            note(f"trying {slug}")
            try:
                found = await alone(built, runner, slug, wishes, own_tests_only=own_tests_only)
            except WorkspaceError as error:
                found = replace(blank, problems=[str(error)])
            if not own_tests_only:
                note(f"tried {slug}: {found.status}")
            return found

    slugs = slugs or [patch.slug for patch in built.patches]
    return dict(zip(slugs, await together(*map(one, slugs)), strict=True))
