"""Carrying the change between two git trees over to a third, with no working files involved."""

import re
from collections.abc import Iterator
from pathlib import Path

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import diffs, hunks, placing
from coreml_workspace.git.run import GitError, git, git_bytes, private_index, unmerged


class DoesNotApply(WorkspaceError):
    """The patch is at fault, not the machine."""


class Conflict(DoesNotApply):
    """The patch's place is known, and the tree has changed there too."""


def merge(repo: Path, old: str, new: str, onto: str, name: str) -> str:
    """The tree `onto` with the change from `old` to `new`, which an error calls `name`."""
    differing = set(diffs.changed_paths(repo, onto, new))
    if settled := [entry for entry in diffs.entries(repo, old, new) if entry[2] not in differing]:
        old = diffs.with_entries(repo, old, settled)  # git would fail to delete a file again
    with private_index() as env:
        git(repo, "read-tree", onto, env=env)
        if diff := diffs.between(repo, old, new):
            try:
                git(repo, "apply", "--cached", "--3way", input=diff, env=env)
            except GitError as error:
                raise _explain(repo, error, unmerged(repo, env), (old, new), name) from None
        merged = git(repo, "write-tree", env=env)
    for path, function in strays(repo, old, new, onto, merged):
        raise Conflict(
            f"{name} conflicts in {path}: a merge would put its change into {function}, "
            "where it was not written; remake it for this tree"
        )
    return merged


def strays(repo: Path, old: str, new: str, onto: str, merged: str) -> Iterator[tuple[str, str]]:
    """Each file and function that the merge has changed in place of a look-alike.

    That happens when `onto` has changed a function, and has a copy of its old text beside it.
    """
    moved = set(diffs.changed_paths(repo, old, onto))
    paths = [
        path
        for path in diffs.changed_paths(repo, onto, merged, "--diff-filter=M")
        if path in moved and path.endswith(".py")
    ]
    if not paths:
        return
    meant, reached = _edited_bodies(repo, old, new), _edited_bodies(repo, onto, merged)
    for path in paths:
        missed = meant.get(path, set()) - reached.get(path, set())
        if missed and (others := reached.get(path, set()) - meant[path]):
            text = git_bytes(repo, "cat-file", "blob", f"{onto}:{path}")
            # If the function that it was written for is gone, git has followed a rename.
            if not missed.isdisjoint(map(placing.defined_name, text.splitlines())):
                yield path, min(others)


def _edited_bodies(repo: Path, old: str, new: str) -> dict[str | None, set[str]]:
    """For each file, the top-level functions and classes in which indented lines change."""
    return {
        file.target: {
            name
            for hunk in file.hunks
            if (name := placing.defined_name(hunk.heading))
            and all(line[1:2].isspace() for line in hunk.lines)
        }
        for file in hunks.parse(diffs.between(repo, old, new, "--unified=0"))
    }


def _explain(
    repo: Path, error: GitError, conflicts: list[str], change: tuple[str, str], name: str
) -> WorkspaceError:
    if conflicts:
        functions = ", ".join(sorted(_edited_bodies(repo, *change).get(conflicts[0], ()))[:4])
        where = ", ".join(conflicts[:3]) + (f" (it edits {functions})" if functions else "")
        cause = f"{where}, where this tree has changed the same lines"
    elif found := re.search(r"error: (.*): does not exist in index", error.stderr):
        cause = f"{found[1]}, which is not in this tree"
    elif found := re.search(r"error: (.*): (patch does not apply|already exists)", error.stderr):
        cause = f"{found[1]}, which this tree has changed too"
    else:
        return error
    return Conflict(f"{name} conflicts in {cause}: remake it for this tree")
