"""Show the pin, each patch's size and standing, what to send next and what is unsaved.

A patch's trailer Upstream-Status is `Pending`, `Submitted URL`, `Merged URL` or `Local: reason`.
A pending patch is sendable once it has no Depends-On left. `status` changes nothing, and answers
while another command runs.

example:
  coreml-workspace status
"""

import argparse

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git
from coreml_workspace.output import count, say
from coreml_workspace.series import progress, repository, series_file, stack, state
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

_FILES_SHOWN = 20
_PATCHES_SUGGESTED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This verb takes no arguments."""


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    pin, recorded = config.load(workspace).pin, state.read(workspace)
    say(f"Pin:     coremltools {pin.version} at {pin.commit[:12]} ({pin.repository})")
    slugs = series_file.read(workspace)
    if recorded:
        built = Stack(workspace, recorded)
        say(f"Source:  {built.origin.source}, with native libraries from {built.origin.native}")
        in_progress = repository.operation_in_progress(workspace)
        patches = list(built.saved.values()) if in_progress else built.patches
        _show_patches(built, patches)
        _show_sendable(patches)
        _show_ignored(workspace)
        _show_unsaved(built)
    else:
        say(f"Series:  {count(len(slugs), 'patch')}")
        for slug in slugs:
            say(f"  {slug}")
    try:
        stack.require_built(workspace)
    except WorkspaceError as error:
        say(f"Next:    {error}")
    return 0


def _show_patches(built: Stack, patches: list[Patch]) -> None:
    saved = {patch.id for patch in built.saved.values()}
    rows = [
        (
            patch.slug,
            _size(built.workspace, patch),
            progress.describe(patch, patches),
            "" if patch.id in saved else "(rewritten)" if patch.slug in built.saved else "(new)",
        )
        for patch in patches
    ]
    say(f"Series:  {count(len(rows), 'patch')}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _show_sendable(patches: list[Patch]) -> None:
    ready = [
        f"pr {slug}" + (f" (before {count(waiting, 'other')})" if waiting else "")
        for slug, waiting in progress.sendable(patches).items()
    ]
    if patches:
        _show("Send:", _shortened(ready, _PATCHES_SUGGESTED) or ["nothing now"])


def _show_ignored(workspace: Workspace) -> None:
    names = [
        f"{name}, which no patch or backup holds" for name in libraries.ignored_code(workspace)
    ]
    _show("Ignored:", _shortened(names, _FILES_SHOWN))


def _size(workspace: Workspace, patch: Patch) -> str:
    stats = git(workspace.patched, "diff-tree", "-r", "--numstat", "--no-commit-id", patch.id)
    counts = [line.replace("-", "0").split("\t") for line in stats.splitlines()]  # "-" is binary
    added, removed = (sum(int(fields[column]) for fields in counts) for column in (0, 1))
    return f"+{added} -{removed}"


def _show_unsaved(built: Stack) -> None:
    lines = []
    if verb := repository.operation_in_progress(built.workspace):
        # HEAD lacks the commits that are still to be replayed, and they are not dropped.
        lines.append(f"an unfinished git {verb}")
    elif repository.head(built.workspace) != built.state.head:
        dropped = set(built.saved) - {patch.slug for patch in built.patches}
        lines += ["commits: run `save`", *(f"dropped {slug}" for slug in sorted(dropped))]
    edited = repository.uncommitted(built.workspace)
    flags = repository.hidden(built.workspace.patched)
    named = [
        f"uncommitted {path}"
        + (f" (hidden from git: `git update-index --no-{flags[path]}`)" if path in flags else "")
        for path in edited
    ]
    _show("Unsaved:", [*lines, *_shortened(named, _FILES_SHOWN)] or ["nothing"])


def _shortened(lines: list[str], shown: int) -> list[str]:
    return [*lines[:shown], f"and {len(lines) - shown} more"] if lines[shown:] else lines


def _show(label: str, lines: list[str]) -> None:
    for number, line in enumerate(lines):
        say(f"{'' if number else label:9}{line}")
