"""Try each patch on the pin with only the patches that it depends on."""

import time

from coreml_workspace import config
from coreml_workspace.ab import changes, measure, plans, results
from coreml_workspace.ab.plan import Options, Plan
from coreml_workspace.ab.results import Results
from coreml_workspace.ab.verdicts import Case, is_bad
from coreml_workspace.ab.worker.job import enclosing
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import tree_of
from coreml_workspace.output import note
from coreml_workspace.series import stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.workspace import Workspace

PASSES_WITHOUT = "no test of its own fails without it: add one that does, or drop the patch"


def alone(
    workspace: Workspace, commits: list[Patch], slug: str, options: Options, *, neighbours: bool
) -> Results:
    """The A/B of one patch. With `neighbours`, the slices that hold its tests run too."""
    needed = stack.with_dependencies(commits, slug)
    before, after = [stack.load(workspace).pin_commit, *stack.load(workspace).replay(needed)][-2:]
    edits = changes.between(workspace, before, after)
    if not edits.tests:
        raise WorkspaceError("it has no test: add one that fails without it")
    targets = set(edits.tests)
    if neighbours:
        sliced = {target for each in config.load(workspace).slices.values() for target in each}
        targets |= sliced & {outer for test in edits.tests for outer in enclosing(test)}
    # A test that a dependency added is ours, not upstream's, and needs no trailer.
    edits.edited &= changes.between(workspace, stack.load(workspace).pin_commit, after).edited
    plan = Plan(
        *plans.scratch_trees(workspace, before, after),
        sorted(targets),
        own={test: [slug] for test in edits.tests},
        undeclared=changes.undeclared(edits, needed[-1:]),
    )
    measured = measure.measure(workspace, plan, options)
    fixed = any(case["own"] and case["verdict"] == "fixed" for case in measured["tests"])
    if edits.touches_source and not fixed and results.exit_status(measured) == 0:
        measured["problems"].append(PASSES_WITHOUT)
    return measured


def committed(workspace: Workspace, slugs: list[str]) -> list[Patch]:
    """The series, which must hold these patches and be all that there is in the tree."""
    commits = stack.load(workspace).patches
    if stack.load(workspace).working_tree != tree_of(workspace.patched, "HEAD"):
        raise WorkspaceError(".work/patched has edits that are in no patch: commit or stash them")
    if not commits:
        raise WorkspaceError("the series is empty: commit a change in .work/patched first")
    if unknown := set(slugs) - {commit.slug for commit in commits}:
        raise WorkspaceError(f"no patch is named {min(unknown)!r}: `status` lists them")
    return commits


def check(
    workspace: Workspace, commits: list[Patch], slugs: list[str], options: Options
) -> Results:
    start = time.monotonic()
    tree = stack.load(workspace).working_tree
    facts = measure.header(workspace)
    cases: list[Case] = []
    invalid: list[str] = []
    problems: list[str] = []
    rows = []
    for slug in slugs or [commit.slug for commit in commits]:
        note(f"trying {slug}")
        try:
            measured = alone(workspace, commits, slug, options, neighbours=False)
        except WorkspaceError as error:
            measured = {"tests": [], "invalid": [], "problems": [str(error)], "counts": {}}
        cases += measured["tests"]
        invalid += [f"{slug}: {reason}" for reason in measured["invalid"]]
        problems += [f"{slug}: {problem}" for problem in measured["problems"]]
        bad = measured["invalid"] or measured["problems"] or any(map(is_bad, measured["tests"]))
        rows.append({"slug": slug, "stands_alone": not bad, "counts": measured["counts"]})
    facts |= {
        "trees": {"patched": {"id": tree}},
        "selection": {"targets": slugs, "keyword": "", "shard": None, "whole_tests": True},
        "each": rows,
        "runtime": options.runtime,
        "seconds": round(time.monotonic() - start, 1),
    }
    return results.assemble(facts, cases, invalid, problems)


def passes_without(workspace: Workspace, commits: list[Patch]) -> list[str]:
    """The patches that change source, although all their tests pass without them."""
    found = []
    for commit in commits:
        note(f"trying {commit.slug}")
        try:
            measured = alone(workspace, commits, commit.slug, Options(), neighbours=False)
        except WorkspaceError as error:
            note(f"{commit.slug} could not be tried: {error}")
            continue
        if PASSES_WITHOUT in measured["problems"]:
            found.append(commit.slug)
    return found
