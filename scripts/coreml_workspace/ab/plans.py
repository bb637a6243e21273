"""Lay out the two trees of each kind of A/B, and say what to run on them."""

from collections.abc import Iterable

from coreml_workspace import config
from coreml_workspace.ab import changes, selection
from coreml_workspace.ab.plan import Plan, Tree
from coreml_workspace.git.run import tree_of
from coreml_workspace.series import stack, trees
from coreml_workspace.series.patch import Patch
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace


def for_series(workspace: Workspace, words: list[str], accepted: Iterable[str]) -> Plan:
    """Main against `.work/patched`, as it is on disk."""
    pin, commits = stack.load(workspace).pin_commit, stack.load(workspace).patches
    patched = Tree(stack.load(workspace).working_tree, workspace.patched)
    edits = changes.between(workspace, pin, patched.id)
    authors = changes.authors(workspace, commits)
    base = Tree(trees.with_tests_of(workspace, pin, patched.id), workspace.main)
    libraries.lay_out(workspace, stack.load(workspace).origin.native_id, base.id, base.directory)
    return Plan(
        base,
        patched,
        _targets(workspace, patched, words, edits),
        own={selection.SWEEPS: []} | {test: authors.get(test, []) for test in edits.tests},
        undeclared=changes.undeclared(edits, commits, accepted),
    )


def for_commits(
    workspace: Workspace, commits: list[Patch], words: list[str], accepted: Iterable[str]
) -> Plan:
    """Main against someone's commits. The sweeps need the series, so they need not pass."""
    pin = stack.load(workspace).pin_commit
    edits = changes.between(workspace, pin, commits[-1].id)
    base, patched = scratch_trees(workspace, pin, commits[-1].id)
    targets = _targets(workspace, patched, words, edits)
    authors = changes.authors(workspace, commits)
    return Plan(
        base,
        patched,
        targets,
        own={test: authors.get(test, []) for test in edits.tests},
        undeclared=changes.undeclared(edits, commits, accepted),
        optional=frozenset() if words else frozenset(targets) - edits.tests,
    )


def scratch_trees(workspace: Workspace, before: str, after: str) -> tuple[Tree, Tree]:
    """`before` with the tests of `after`, and `after`, away from the person's own tree."""
    scratch = workspace.work / "scratch"
    base = Tree(trees.with_tests_of(workspace, before, after), scratch / "base")
    patched = Tree(tree_of(workspace.patched, after), scratch / "patched")
    for tree in (base, patched):
        libraries.lay_out(
            workspace, stack.load(workspace).origin.native_id, tree.id, tree.directory
        )
    return base, patched


def _targets(
    workspace: Workspace, tree: Tree, words: list[str], edits: changes.Changes
) -> list[str]:
    slices = config.load(workspace).slices
    if words:
        return selection.resolve(workspace, tree.directory, slices, words)
    return selection.default(workspace, slices, edits.tests)
