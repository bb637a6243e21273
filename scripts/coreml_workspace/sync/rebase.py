"""Rebases the series on another pin, in .work/bump, while .work/patched stays as it is.

Each patch is merged, not applied: a patch that upstream already has could apply again on
look-alike lines. Progress is recorded after every step, so a kill costs at most that step.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from coreml_workspace import files
from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits, diffs, merging
from coreml_workspace.git.run import GitError, git, tree_of, unmerged
from coreml_workspace.output import note
from coreml_workspace.series import progress, repository, stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack
from coreml_workspace.sync import bump_folder, renames
from coreml_workspace.upstream import history
from coreml_workspace.workspace import Workspace


@dataclass
class Rebase:
    target: str
    """What the user asked for."""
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
    """The files that wait for the user."""
    theirs: list[str] = field(default_factory=list)
    """The patches that upstream is known to have merged, in whatever form."""
    renamed: dict[str, str] = field(default_factory=dict)
    """What upstream calls the functions of the patches that it has."""

    @property
    def tip(self) -> str:
        return [self.onto, *self.done.values()][-1]

    def next_of(self, patches: list[Patch]) -> Patch | None:
        return next(iter(patches[len(self.done) + len(self.merged) :]), None)


def read(workspace: Workspace) -> Rebase | None:
    if not workspace.bump_state.exists():
        return None
    return msgspec.json.decode(workspace.bump_state.read_bytes(), type=Rebase)


def write(workspace: Workspace, rebase: Rebase) -> None:
    repository.set_ref(workspace, "refs/workspace/bump", rebase.tip)  # This stops `git gc`.
    files.write_atomically(workspace.bump_state, msgspec.json.encode(rebase))


def known_to_be_merged(built: Stack, rebase: Rebase) -> list[str]:
    """Return the patches whose pull requests the new pin's history shows as merged."""
    numbers = history.merged_pull_requests(built.workspace, f"{built.pin_commit}..{rebase.onto}")
    return [
        patch.slug
        for patch in built.patches
        if progress.status_of(patch).number_in(rebase.pin.repository) in numbers
    ]


def mark_merged(built: Stack, rebase: Rebase, slugs: list[str]) -> None:
    """Note that upstream has merged these patches, as the user says."""
    repo, patches = built.workspace.patched, {patch.slug: patch for patch in built.patches}
    changed = set(diffs.changed_paths(repo, built.pin_commit, rebase.onto))
    for slug in slugs:
        _with_dependencies(built, slug)
        if slug in rebase.done:
            raise WorkspaceError(f"{slug} is carried over already: run `bump --abort`, and restart")
        own = diffs.changed_paths(repo, f"{patches[slug].id}^", patches[slug].id)
        if changed and changed.isdisjoint(own):
            raise WorkspaceError(
                f"upstream has changed no file of {slug} by {rebase.target}, so it is not merged "
                "there: bump further, or leave it out of --merged"
            )
    rebase.theirs += slugs


def advance(built: Stack, rebase: Rebase) -> None:
    """Carry patches over until none is left, or one conflicts."""
    workspace, tree = built.workspace, built.workspace.bump
    bump_folder.create(workspace, rebase.tip)
    while patch := rebase.next_of(built.patches):
        git(tree, "reset", "--hard", rebase.tip)
        conflicts = [] if patch.slug in rebase.theirs else _merge(built, rebase, patch)
        if patch.slug in rebase.theirs or (conflicts and _is_likely_merged(built, rebase, patch)):
            _accept(built, rebase, patch, None)
        elif conflicts:
            rebase.conflicts = conflicts
            write(workspace, rebase)
            return
        else:
            _accept(built, rebase, patch, git(tree, "write-tree"))


def accept_resolution(built: Stack, rebase: Rebase, patch: Patch) -> None:
    workspace, tree = built.workspace, built.workspace.bump
    if patch.slug in rebase.theirs:
        repository.back_up(workspace, work_so_far(workspace, rebase))
        _accept(built, rebase, patch, None)
    elif bump_folder.exists(workspace):
        marked = [name for name in rebase.conflicts if _has_markers(tree / name)]
        if pending := marked or unmerged(tree):
            raise WorkspaceError(
                f".work/bump/{pending[0]} still has a conflict: resolve it, `git add` it there, "
                "and run `bump --continue`"
            )
        _accept(built, rebase, patch, repository.snapshot(tree))
    else:  # The folder was deleted, so the conflict is laid out again.
        rebase.conflicts = []
        write(workspace, rebase)


def work_so_far(workspace: Workspace, rebase: Rebase) -> str:
    """Return a commit of the patches rebased so far, and of the user's edits in .work/bump."""
    if rebase.conflicts and bump_folder.exists(workspace):
        return repository.commit_everything(workspace.bump)
    return rebase.tip


def _merge(built: Stack, rebase: Rebase, patch: Patch) -> list[str]:
    """Merge the patch in .work/bump, and return the files that the user must look at."""
    repo, tree = built.workspace.patched, built.workspace.bump
    commit = renames.apply(built, patch, rebase.renamed).id
    try:
        git(tree, "cherry-pick", "--no-commit", commit)
    except GitError:
        if conflicts := unmerged(tree):
            return conflicts
        raise
    found = dict(
        merging.misplaced_changes(repo, f"{commit}^", commit, rebase.tip, git(tree, "write-tree"))
    )
    for path, function in found.items():
        note(f"In {path}, git has put a change into {function}, where it was not written: move it")
    return list(found)


def _is_likely_merged(built: Stack, rebase: Rebase, patch: Patch) -> bool:
    """Return whether a conflict is with the patch's own merged form.

    A pull request holds its dependencies too, so they were merged with it or before it.
    """
    return progress.status_of(patch).stage is progress.Stage.MERGED or any(
        patch.slug in _with_dependencies(built, slug) for slug in rebase.theirs
    )


def _with_dependencies(built: Stack, slug: str) -> set[str]:
    return {patch.slug for patch in stack.with_dependencies(built.patches, slug)}


def _has_markers(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"^(<{7}|>{7}) ", path.read_bytes(), re.MULTILINE))


def _accept(built: Stack, rebase: Rebase, patch: Patch, tree: str | None) -> None:
    """Record what the patch makes of the tip. With None, or no change, it is dropped."""
    repo = built.workspace.patched
    if tree and tree != tree_of(repo, rebase.tip):
        patch = renames.apply(built, patch, rebase.renamed)
        like = replace(patch, message=_without_dependencies(built, patch, rebase.merged))
        rebase.done[patch.slug] = commits.write(repo, like, tree, rebase.tip)
    else:
        rebase.merged.append(patch.slug)
        rebase.renamed |= renames.find(built, patch, rebase.onto)
    rebase.conflicts = []
    write(built.workspace, rebase)


def _without_dependencies(built: Stack, patch: Patch, gone: list[str]) -> str:
    """Return the message, in which what a dropped patch needed takes its place."""
    needed = patch.trailers["Depends-On"]
    if set(needed).isdisjoint(gone):
        return patch.message
    names = (
        name
        for slug in needed
        for name in (sorted(_with_dependencies(built, slug)) if slug in gone else [slug])
    )
    kept = "".join(f"\nDepends-On: {name}" for name in dict.fromkeys(names) if name not in gone)
    body = commits.without_trailers(patch.full_body, "Depends-On") + kept
    return commits.join_message(patch.subject, body.strip("\n"))
