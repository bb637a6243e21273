"""Carrying the series over to another pin, in .work/bump, while .work/patched stays as it is.

Each patch is merged, not applied: a patch that upstream already has could apply again on
look-alike lines. Progress is recorded after every step, so a kill costs at most that step.
"""

import json
import re
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits
from coreml_workspace.git.run import GitError, git, tree_of
from coreml_workspace.series import repository, state
from coreml_workspace.series.patch import Patch
from coreml_workspace.workspace import Workspace


@dataclass
class Rebase:
    target: str
    """What the person asked for."""
    pin: Pin
    onto: str
    """The new pin's commit in .work/patched."""
    started_from: str
    """The digest of the build's state then."""
    done: dict[str, str] = field(default_factory=dict)
    """The new commit of each patch so far, by slug."""
    merged: list[str] = field(default_factory=list)
    """The patches that upstream already has."""
    conflicts: list[str] = field(default_factory=list)
    """The files that wait for the person."""

    @property
    def tip(self) -> str:
        return [self.onto, *self.done.values()][-1]

    def next_of(self, patches: list[Patch]) -> Patch | None:
        return next(iter(patches[len(self.done) + len(self.merged) :]), None)


def folder(workspace: Workspace) -> Path:
    return workspace.work / "bump"


def read(workspace: Workspace) -> Rebase | None:
    if not state.bump_path(workspace).exists():
        return None
    fields = json.loads(state.bump_path(workspace).read_bytes())
    return Rebase(**{**fields, "pin": Pin(**fields["pin"])})


def write(workspace: Workspace, rebase: Rebase) -> None:
    repository.set_ref(workspace, "refs/workspace/bump", rebase.tip)  # out of reach of `git gc`
    files.write_atomically(state.bump_path(workspace), json.dumps(asdict(rebase), indent=1))


def advance(workspace: Workspace, rebase: Rebase, patches: list[Patch]) -> None:
    """Carry patches over until none is left, or one conflicts."""
    tree = folder(workspace)
    remove_folder(workspace)
    git(workspace.patched, "worktree", "add", "--detach", tree, rebase.tip)
    while patch := rebase.next_of(patches):
        git(tree, "reset", "--hard", rebase.tip)
        try:
            git(tree, "cherry-pick", "--no-commit", patch.id)
        except GitError:
            rebase.conflicts = repository.unmerged(tree)
            if not rebase.conflicts:
                raise
            write(workspace, rebase)
            return
        _accept(workspace, rebase, patch, git(tree, "write-tree"))


def take_resolution(workspace: Workspace, rebase: Rebase, patch: Patch) -> None:
    tree = folder(workspace)
    if not (tree / ".git").exists():  # deleted, so the conflict is laid out afresh
        rebase.conflicts = []
        write(workspace, rebase)
        return
    marked = [name for name in rebase.conflicts if _has_markers(tree / name)]
    if pending := marked or repository.unmerged(tree):
        raise WorkspaceError(
            f".work/bump/{pending[0]} still has a conflict: resolve it, `git add` it there, and "
            "run `bump --continue`"
        )
    _accept(workspace, rebase, patch, repository.snapshot(tree))


def remove_folder(workspace: Workspace) -> None:
    for path in (folder(workspace), workspace.patched / ".git" / "worktrees" / "bump"):
        shutil.rmtree(path, ignore_errors=True)


def _has_markers(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"^(<{7}|>{7}) ", path.read_bytes(), re.MULTILINE))


def _accept(workspace: Workspace, rebase: Rebase, patch: Patch, tree: str) -> None:
    if tree == tree_of(workspace.patched, rebase.tip):
        rebase.merged.append(patch.slug)
    else:
        like = replace(patch, message=_without_dependencies(patch, rebase.merged))
        rebase.done[patch.slug] = commits.write(workspace.patched, like, tree, rebase.tip)
    rebase.conflicts = []
    write(workspace, rebase)


def _without_dependencies(patch: Patch, gone: list[str]) -> str:
    needed = patch.trailers["Depends-On"]
    if set(needed).isdisjoint(gone):
        return patch.message
    kept = "".join(f"\nDepends-On: {slug}" for slug in needed if slug not in gone)
    body = commits.without_trailers(patch.full_body, "Depends-On") + kept
    return commits.join_message(patch.subject, body.strip("\n"))
