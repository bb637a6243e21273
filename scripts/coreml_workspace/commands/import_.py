"""Add someone's patch to the end of the series, and to .work/patched.

It takes a pull request's .diff or .patch, and the output of `git diff` or `git format-patch`. One
patch is one pull request, so several commits become one, which keeps every message and author.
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

from coreml_workspace import commit, diffs, layout, patchfile, saving, series, stack, transaction
from coreml_workspace.commit import Commit
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import TOOL_IDENTITY, git, tree_of, user_identity
from coreml_workspace.output import count, say
from coreml_workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="the .patch or .diff")
    parser.add_argument("--name", type=_slug, help="its name in patches/ (default: by its subject)")
    parser.add_argument("--subject", help="its subject (default: its own, or the file's name)")


def _slug(text: str) -> str:
    if not re.fullmatch(series.SLUG, text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a name of {series.SLUG_RULE}")
    return text.removesuffix(series.SUFFIX)


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    built = stack.require_saved(workspace)
    commits = stack.commits(workspace)
    text = patchfile.read(args.file)
    if twin := _already_in(workspace, commits, text):
        layout.refresh(workspace)
        say(f"{args.file.name} is already in the series, as {twin.slug}")
        return 0
    parts = patchfile.apply_text(workspace, text, built.head, args.file.name)
    taken = [*built.slugs, *series.unlisted(workspace)]
    if args.name and args.name.lower() in map(str.lower, taken):
        raise WorkspaceError(f"patches/ already has a patch named {args.name}: choose another")
    patch = _as_one(workspace, parts, args.subject)
    tree = tree_of(workspace.patched, parts[-1].id)
    if tree == tree_of(workspace.patched, built.head):
        raise WorkspaceError(f"{args.file.name} changes nothing in the end: is it the right file?")
    patch = replace(
        patch,
        id=commit.write(workspace.patched, patch, tree, built.head),
        slug=args.name or commit.slug_for(patch.subject, taken),
    )
    plan = saving.plan(workspace, [*commits, patch])
    transaction.commit(
        workspace, replace(built, head=patch.id, patches=plan.patches), plan.contents
    )
    layout.refresh(workspace)
    say(f"Added patches/{patch.slug}{series.SUFFIX}, from {count(len(parts), 'commit')}")
    return 0


def _already_in(workspace: Workspace, commits: list[Commit], text: bytes) -> Commit | None:
    """The patch that this file gives. Applied twice, a file can land on look-alike lines."""
    repo = workspace.patched
    added = {line for line in text.splitlines() if line.startswith(b"+") and line[:3] != b"+++"}
    for patch in commits:
        own = diffs.between(repo, f"{patch.id}^", patch.id).splitlines()
        if added and added.isdisjoint(own):
            continue
        try:
            made = patchfile.apply_text(workspace, text, f"{patch.id}^", "")[-1]
        except WorkspaceError:
            continue
        if not git(repo, "diff-tree", "--name-only", made.id, patch.id):
            return patch
    return None


def _as_one(workspace: Workspace, parts: list[Commit], subject: str | None) -> Commit:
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
    message = commit.join_message(
        subject or first.subject,
        first.full_body,
        *(part.message for part in later),
        "\n".join(co_authors),
    )
    return replace(first, message=message)
