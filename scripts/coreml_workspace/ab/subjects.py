"""The two trees of each kind of A/B."""

from collections.abc import Sequence
from dataclasses import replace

from coreml_workspace.ab.execution import tree
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.selection.subject import ChangeKind, Subject
from coreml_workspace.git.run import tree_of
from coreml_workspace.series import stack, trees
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack
from coreml_workspace.sync import layout
from coreml_workspace.upstream import libraries, native_sources, sources
from coreml_workspace.upstream.revisions import Comparison


def series(built: Stack) -> Subject:
    """Compare main with .work/patched as it is on disk."""
    workspace = built.workspace
    found = _between(
        built, ChangeKind.SERIES, built.pin_commit, built.patches, tree.as_on_disk(workspace)
    )
    main = replace(found.main, folder=workspace.main)
    libraries.lay_out(workspace, main.native_id, main.id, workspace.main)
    layout.install_libraries(built)
    saved = {commit.id for commit in built.saved.values()}
    return replace(
        found,
        main=main,
        patched=replace(found.patched, folder=workspace.patched),
        unsaved=frozenset(patch.id for patch in built.patches if patch.id not in saved),
    )


def alone(built: Stack, slug: str) -> Subject:
    """Compare one patch with the pin plus only the patches that it depends on."""
    needed = stack.with_dependencies(built.patches, slug)
    base, tip = [built.pin_commit, *built.replay(needed)][-2:]
    found = _between(built, ChangeKind.OURS, base, [replace(needed[-1], id=tip)], tip)
    label = f"main with {', '.join(patch.slug for patch in needed[:-1])}" if needed[1:] else "main"
    return replace(found, main_label=label, label=slug)


def theirs(built: Stack, change: Comparison) -> Subject:
    found = _between(built, ChangeKind.THEIRS, change.base, change.patches, change.tip)
    return replace(found, main_label=change.base_label, label=change.label, notes=change.notes)


def rivals(built: Stack, ours: Comparison, other: Comparison) -> list[Subject]:
    """Take our source as main and theirs as patched, once with our tests and once with theirs."""
    workspace = built.workspace
    note = (
        f"Here main is {ours.label}: `fixed` is what only theirs gets right, `regressed` only ours."
    )
    pair = []
    for tests in (ours, other):
        base = trees.with_tests_of(workspace, ours.tip, tests.base)
        tip = trees.with_tests_of(workspace, other.tip, tests.tip)
        found = _between(built, ChangeKind.RIVALS, base, [], tip)
        notes = (note, *ours.notes, *other.notes)
        pair.append(replace(found, main_label=ours.label, label=other.label, notes=notes))
    return pair


def _between(
    built: Stack, kind: ChangeKind, base: str, patches: Sequence[Patch], tip: str
) -> Subject:
    workspace, repo = built.workspace, built.workspace.patched
    pinned = built.origin.native_id
    before, after = (sources.libraries_for(built, side) for side in (base, tip))
    uncompiled = [] if after else native_sources.changed(workspace, base, tip)
    return Subject(
        kind,
        base,
        patches,
        main=Tree(trees.with_tests_of(workspace, base, tip), before or pinned, role="main"),
        patched=Tree(tree_of(repo, tip), after or before or pinned, role="patched"),
        surveyed=Tree(tree_of(repo, built.pin_commit), pinned, role="survey"),
        main_label="main",
        label="patched",
        uncompiled=uncompiled,
    )
