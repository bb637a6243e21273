"""Turns commits into the files of patches/."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits, diffs, hunks
from coreml_workspace.git.applying import Hints
from coreml_workspace.git.merging import DoesNotApply
from coreml_workspace.git.run import git, tree_of
from coreml_workspace.series import patchfile, series_file, stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack
from coreml_workspace.workspace import Workspace

_REWORD = "`git rebase -i pin` in .work/patched"


@dataclass(frozen=True)
class SavedFiles:
    contents: dict[Path, bytes | None]
    """The files that change. None deletes one."""
    digests: list[tuple[str, str]]
    """The new value of `State.patches`."""
    changes: list[str]
    """A line for the user about each."""


def files_for(built: Stack, patches: Sequence[Patch]) -> SavedFiles:
    workspace = built.workspace
    _require_patches(patches)
    contents: dict[Path, bytes | None] = {}
    changes, digests = [], []
    for patch in patches:
        path = series_file.path_of(workspace, patch.slug)
        listed = patch.slug in built.saved
        if listed and _is_current(built, patchfile.read(path), patch):
            text = path.read_bytes()
        elif path.exists() and not listed:
            raise WorkspaceError(f"patches/{path.name} exists outside the series: move it away")
        else:
            contents[path] = text = _render(workspace, patch, _former_file(built, patch, patches))
            changes.append(f"{'updated' if listed else 'added'} patches/{path.name}")
        digests.append((patch.slug, files.sha256(text)))
    slugs = [patch.slug for patch in patches]
    for slug in built.state.slugs:
        if slug not in slugs:
            contents[series_file.path_of(workspace, slug)] = None
            changes.append(f"removed patches/{slug}{series_file.SUFFIX}")
    if slugs != built.state.slugs:
        text = series_file.with_order(files.read_text(workspace.series), slugs).encode()
        contents[workspace.series] = text
        changes.append("updated patches/series")
    return SavedFiles(contents, digests, changes)


def applies_in_fresh_clone(workspace: Workspace, text: bytes, patch: Patch) -> bool:
    """Return whether the file that made this commit also makes it without this clone's blobs."""
    parents = {entry.blob for entry in diffs.entries(workspace.patched, patch.id, f"{patch.id}^")}
    diff = patchfile.changes_in(workspace, text, patch.slug + series_file.SUFFIX)[0].diff
    names_its_parent = all(file.old_blob in parents for file in hunks.parse(diff) if file.source)
    return names_its_parent or _round_trips(workspace, text, patch, Hints())


def _is_current(built: Stack, text: bytes, patch: Patch) -> bool:
    """Return whether an old file still makes this commit, as when only line numbers moved."""
    workspace = built.workspace
    hints = patchfile.hints_for_series(workspace, built.pin_commit)
    same = patch.id == built.saved[patch.slug].id or _round_trips(workspace, text, patch, hints)
    return same and applies_in_fresh_clone(workspace, text, patch)


def _former_file(built: Stack, patch: Patch, patches: Sequence[Patch]) -> bytes:
    """Return the file that held this patch, under any name. It is empty for a new patch."""
    slugs = {other.slug for other in patches}
    renamed = (
        slug
        for slug, old in built.saved.items()
        if slug not in slugs and (old.subject == patch.subject or old.date == patch.date)
    )
    slug = patch.slug if patch.slug in built.saved else next(renamed, None)
    return patchfile.read(series_file.path_of(built.workspace, slug)) if slug else b""


def _require_patches(patches: Sequence[Patch]) -> None:
    if len(patches) > series_file.MAX_PATCHES:
        raise WorkspaceError(
            f"more than the limit of {series_file.MAX_PATCHES} commits: use {_REWORD}"
        )
    for patch in patches:
        if re.match(r"(fixup|squash|amend)! ", patch.subject):
            raise WorkspaceError(
                f"{_named(patch)} is still to be folded in: "
                "run `git rebase -i --autosquash pin` in .work/patched"
            )
        stack.with_dependencies(patches, patch.slug)


def _render(workspace: Workspace, patch: Patch, former: bytes) -> bytes:
    """Return the patch file, proven to give back this commit. Git drops some text silently."""
    repo = workspace.patched
    if not git(repo, "diff-tree", "--name-only", patch.id):
        raise WorkspaceError(f"{_named(patch)} changes no file: drop it with {_REWORD}")
    stored = replace(patch, message=_stored_message(patch))
    commit_id = commits.write(repo, stored, tree_of(repo, patch.id), f"{patch.id}^")
    text = patchfile.with_notes_of(former, patchfile.render(workspace, "-1", commit_id))
    if len(text) > patchfile.MAX_BYTES:
        raise WorkspaceError(
            f"{_named(patch)} is larger than the limit of "
            f"{patchfile.MAX_BYTES // files.MEGABYTE} MB: take the large files out with {_REWORD}"
        )
    if cut := re.search(r"^(---( .*)?|diff -.*|Index: .*)$", stored.full_body, re.MULTILINE):
        raise WorkspaceError(
            f"git would cut the message of {_named(patch)} at its line {cut[0]!r}: "
            f"indent or remove that line with {_REWORD}"
        )
    if not _round_trips(workspace, text, patch, Hints()):
        raise WorkspaceError(
            f"{_named(patch)} would not come back the same from a patch file: give it a plain "
            f"subject and a body that does not begin like a mail header, with {_REWORD}"
        )
    return text


def _round_trips(workspace: Workspace, text: bytes, patch: Patch, hints: Hints) -> bool:
    """Return whether applying `text` gives back the commit's tree, message and author."""

    def key(commit: Patch) -> tuple[object, ...]:
        lines = [line.rstrip() for line in _stored_message(commit).splitlines()]
        letters = re.findall(r"\w", commit.author_name)  # A mail header loses punctuation.
        return lines, letters, commit.author_email, tree_of(workspace.patched, commit.id)

    name = patch.slug + series_file.SUFFIX
    try:
        made = patchfile.apply_text(workspace, text, f"{patch.id}^", name, hints)[-1]
    except DoesNotApply:
        return False
    return key(made) == key(patch)


def _stored_message(patch: Patch) -> str:
    body = commits.without_trailers(patch.full_body, commits.NAME_TRAILER)
    return commits.join_message(patch.subject, body)


def _named(patch: Patch) -> str:
    return f"commit {patch.id[:7]} ({patch.subject[:50]})"
