"""Merges the change between two git trees into a third. No working files are involved."""

from collections.abc import Iterator
from pathlib import Path

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import diffs, hunks, placing
from coreml_workspace.git.run import GitError, git, index_of, read_blob, unmerged
from coreml_workspace.output import some


class DoesNotApply(WorkspaceError):
    """The patch is at fault, not the machine."""


class Conflict(DoesNotApply):
    """The patch's place is known, and the tree has changed there too."""


def merge(repo: Path, old: str, new: str, onto: str, name: str) -> str:
    """Return the tree `onto` with the change from `old` to `new`, which an error calls `name`."""
    differing = set(diffs.changed_paths(repo, onto, new))
    if settled := [entry for entry in diffs.entries(repo, old, new) if entry.path not in differing]:
        old = diffs.with_entries(repo, old, settled)  # Git would fail to delete a file again.
    with index_of(repo, onto) as env:
        try:
            if diff := diffs.between(repo, old, new):
                git(repo, "apply", "--cached", "--3way", input=diff, env=env)
        except GitError as error:
            if error.status != 1:  # The machine is at fault, not the patch.
                raise
            cause = f"this tree ({error.cause.removeprefix('error: ')})"
            if conflicts := unmerged(repo, env):
                functions = sorted(_edited_bodies(repo, old, new).get(conflicts[0], ()))
                edits = f" (it edits {some(functions, 4)})" if functions else ""
                cause = f"{some(conflicts)}{edits}, where this tree has changed the same lines"
            raise Conflict(f"{name} conflicts in {cause}: remake it for this tree") from None
        merged = git(repo, "write-tree", env=env)
    for path, function in misplaced_changes(repo, old, new, onto, merged):
        raise Conflict(
            f"{name} conflicts in {path}: a merge would put its change into {function}, "
            "where it was not written; remake it for this tree"
        )
    return merged


def misplaced_changes(
    repo: Path, old: str, new: str, onto: str, merged: str
) -> Iterator[tuple[str, str]]:
    """Yield each file and function that the merge has changed in place of a look-alike.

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
            text = read_blob(repo, f"{onto}:{path}")
            # If the function that it was written for is gone, git has followed a rename.
            if not missed.isdisjoint(map(placing.defined_name, text.splitlines())):
                yield path, min(others)


def _edited_bodies(repo: Path, old: str, new: str) -> dict[str | None, set[str]]:
    """Return, by file, the top-level functions and classes in which indented lines change."""
    return {
        file.target: {
            name
            for hunk in file.hunks
            if (name := placing.defined_name(hunk.heading))
            and all(line[1:2].isspace() for line in hunk.lines)
        }
        for file in hunks.parse(diffs.between(repo, old, new, "--unified=0"))
    }
