"""Turning commits into the files of patches/."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coreml_workspace import commit, files, patchfile, series, stack, state
from coreml_workspace.commit import Commit
from coreml_workspace.diffs import DoesNotApply
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import git, tree_of
from coreml_workspace.workspace import Workspace

_REWORD = "`git rebase -i pin` in .work/patched"


@dataclass(frozen=True)
class Plan:
    contents: dict[Path, bytes | None]
    """The files that change. None deletes one."""
    patches: list[list[str]]
    """As in State."""
    changes: list[str]
    """A line for the person about each."""


def plan(workspace: Workspace, commits: Sequence[Commit]) -> Plan:
    built = state.require(workspace)
    saved = {slug: patch.id for slug, patch in stack.saved_commits(workspace, built).items()}
    _require_patches(commits)
    contents: dict[Path, bytes | None] = {}
    changes, patches = [], []
    for patch in commits:
        path = series.path_of(workspace, patch.slug)
        listed = patch.slug in saved
        if listed and (
            patch.id == saved[patch.slug] or _gives(workspace, patchfile.read(path), patch)
        ):
            text = path.read_bytes()
        elif path.exists() and not listed:
            raise WorkspaceError(f"patches/{path.name} exists outside the series: move it away")
        else:
            contents[path] = text = _render(workspace, patch)
            changes.append(f"{'updated' if listed else 'added'} patches/{path.name}")
        patches.append([patch.slug, files.sha256(text)])
    slugs = [patch.slug for patch in commits]
    for path in (series.path_of(workspace, slug) for slug in built.slugs if slug not in slugs):
        contents[path] = None
        changes.append(f"removed patches/{path.name}")
    if slugs != built.slugs:
        text = series.with_order(files.read_typed(workspace.series), slugs).encode()
        contents[workspace.series] = text
        changes.append("updated patches/series")
    return Plan(contents, patches, changes)


def _require_patches(commits: Sequence[Commit]) -> None:
    if len(commits) > series.MAX_PATCHES:
        raise WorkspaceError(f"more than the limit of {series.MAX_PATCHES} commits: use {_REWORD}")
    for patch in commits:
        if re.match(r"(fixup|squash|amend)! ", patch.subject):
            raise WorkspaceError(
                f"{_named(patch)} is still to be folded in: "
                "run `git rebase -i --autosquash pin` in .work/patched"
            )
        stack.with_dependencies(commits, patch.slug)


def _render(workspace: Workspace, patch: Commit) -> bytes:
    """The patch file, proven to give back this commit: git drops some text without a word."""
    repo = workspace.patched
    if not git(repo, "diff-tree", "--name-only", patch.id):
        raise WorkspaceError(f"{_named(patch)} changes no file: drop it with {_REWORD}")
    stored = replace(patch, message=_stored_message(patch))
    text = patchfile.render(
        workspace, commit.write(repo, stored, tree_of(repo, patch.id), f"{patch.id}^")
    )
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
    if not _same(workspace, _applied(workspace, text, patch), patch):
        raise WorkspaceError(
            f"{_named(patch)} would not come back the same from a patch file: give it a plain "
            f"subject and a body that does not begin like a mail header, with {_REWORD}"
        )
    return text


def _gives(workspace: Workspace, text: bytes, patch: Commit) -> bool:
    """Whether an old file still makes this commit, as it does when only line numbers moved."""
    try:
        return _same(workspace, _applied(workspace, text, patch), patch)
    except DoesNotApply:
        return False


def _applied(workspace: Workspace, text: bytes, patch: Commit) -> Commit:
    return patchfile.apply_text(workspace, text, f"{patch.id}^", patch.slug + series.SUFFIX)[-1]


def _same(workspace: Workspace, one: Commit, other: Commit) -> bool:
    def essence(patch: Commit) -> tuple[object, ...]:
        lines = [line.rstrip() for line in _stored_message(patch).splitlines()]
        return lines, patch.author_email, tree_of(workspace.patched, patch.id)

    return essence(one) == essence(other) and _letters(one) == _letters(other)


def _letters(patch: Commit) -> list[str]:
    """The author's name without the punctuation that a mail header loses."""
    return re.findall(r"\w", patch.author_name)


def _stored_message(patch: Commit) -> str:
    body = commit.without_trailers(patch.full_body, commit.NAME_TRAILER)
    return commit.join_message(patch.subject, body)


def _named(patch: Commit) -> str:
    return f"commit {patch.id[:7]} ({patch.subject[:50]})"
