"""Add someone's patch to the end of the series, and to .work/patched.

It takes a pull request's .diff or .patch, a saved mail, and the output of `git diff`, `git show`,
`git log -p` or `git format-patch`. One patch is one pull request, so several commits become one,
which keeps every message and author.
Read it first: it becomes part of .work/venv, and testing it runs its code.

examples:
  coreml-workspace import 2701.patch
  coreml-workspace import fix.diff --name pad-any-axes --subject "Pad on any axes"
"""

import argparse
import re
import time
from dataclasses import replace
from pathlib import Path

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits, diffs
from coreml_workspace.git.commits import CommitData
from coreml_workspace.git.run import TOOL_IDENTITY, git, tree_of, user_identity
from coreml_workspace.output import count, say
from coreml_workspace.series import patchfile, series_file, stack
from coreml_workspace.series.patch import Patch, slug_for
from coreml_workspace.series.stack import Stack
from coreml_workspace.sync import layout, saving, transaction
from coreml_workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="the .patch or .diff")
    parser.add_argument("--name", type=_slug, help="its name in patches/ (default: by its subject)")
    parser.add_argument("--subject", help="its subject (default: its own, or the file's name)")


def _slug(text: str) -> str:
    if not re.fullmatch(series_file.SLUG, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of {series_file.SLUG_RULE}")
    return text.removesuffix(series_file.SUFFIX)


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    built = stack.require_saved(workspace)
    text = patchfile.read(args.file)
    if twin := _already_in(built, text):
        layout.refresh(workspace)
        say(f"{args.file.name} is already in the series, as {twin.slug}")
        return 0
    clues = patchfile.clues_for_anyones(workspace)
    parts = patchfile.apply_text(workspace, text, built.state.head, args.file.name, clues)
    taken = [*built.state.slugs, *series_file.unlisted(workspace)]
    if args.name and args.name.lower() in map(str.lower, taken):
        raise WorkspaceError(f"patches/ already has a patch named {args.name}: choose another")
    joined = _as_one(workspace, parts, args.subject)
    tree = tree_of(workspace.patched, parts[-1].id)
    if tree == tree_of(workspace.patched, built.state.head):
        raise WorkspaceError(f"{args.file.name} changes nothing in the end: is it the right file?")
    commit_id = commits.write(workspace.patched, joined, tree, built.state.head)
    patch = Patch.of(joined, commit_id, args.name or slug_for(joined.subject, taken))
    saved = saving.files_for(built, [*built.patches, patch])
    transaction.commit(
        workspace, replace(built.state, head=patch.id, patches=saved.digests), saved.contents
    )
    layout.refresh(workspace)
    say(f"Added patches/{patch.slug}{series_file.SUFFIX}, from {count(len(parts), 'commit')}")
    return 0


def _already_in(built: Stack, text: bytes) -> Patch | None:
    """The patch that this file gives, whatever later patches have done to its lines."""
    workspace, repo = built.workspace, built.workspace.patched
    clues = patchfile.clues_for_anyones(workspace)
    added = {line for line in text.splitlines() if line.startswith(b"+") and line[:3] != b"+++"}
    for patch in built.patches:
        own = diffs.between(repo, f"{patch.id}^", patch.id).splitlines()
        if added and added.isdisjoint(own):
            continue
        try:
            made = patchfile.apply_text(workspace, text, f"{patch.id}^", "patch", clues)[-1]
        except WorkspaceError:
            continue
        if not git(repo, "diff-tree", "--name-only", made.id, patch.id):
            return patch
    return None


def _as_one(workspace: Workspace, parts: list[Patch], subject: str | None) -> CommitData:
    first, *later = parts
    if (first.author_name, first.author_email) == TOOL_IDENTITY:  # a bare diff names no author
        name, email = user_identity(workspace) or TOOL_IDENTITY
        date = f"@{int(time.time())} {time.strftime('%z')}"
        first = replace(first, author_name=name, author_email=email, date=date)
    co_authors = dict.fromkeys(
        f"Co-authored-by: {part.author_name} <{part.author_email}>"
        for part in later
        if part.author_email != first.author_email
    )
    message = commits.join_message(
        subject or first.subject,
        first.full_body,
        *(part.message for part in later),
        "\n".join(co_authors),
    )
    return replace(first, message=message)
