"""Patch files: reading anyone's, and writing the series' own."""

import os
import re
import tempfile
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits, diffs
from coreml_workspace.git.commits import CommitData
from coreml_workspace.git.run import TOOL_IDENTITY, git, git_bytes
from coreml_workspace.series.patch import Patch, slug_for
from coreml_workspace.workspace import Workspace

MAX_BYTES = 16 * files.MEGABYTE
MAX_COMMITS = 250
UNDATED = "@946684800 +0000"

_MAIL_START = re.compile(rb"^(?=From [0-9a-f]{40} Mon Sep 17 00:00:00 2001$)", re.MULTILINE)
_MAIL_HEADER = re.compile(rb"From[ :]|Subject:|Date:")
_DIFF_START = re.compile(rb"^(diff --git .*|--- .*\n\+\+\+ .*)\n", re.MULTILINE)


def apply_file(workspace: Workspace, path: Path, onto: str) -> list[Patch]:
    """The commits that the file makes on top of `onto`. No ref and no working file changes."""
    return apply_text(workspace, read(path), onto, path.name)


def read(path: Path) -> bytes:
    """The patch as git wrote it, undoing what browsers, editors and Windows do to a file."""
    if not path.exists() or path.is_dir():
        raise WorkspaceError(f"{path} is not a file: give the path of a .patch or .diff file")
    data = files.read_bounded(path, MAX_BYTES).lstrip()
    start = _DIFF_START.search(data)
    if not start:
        raise WorkspaceError(
            f"{path} holds no diff: give the output of `git diff` or `git format-patch`, "
            "or a pull request's .diff or .patch"
        )
    # A patch of a CRLF file has CRs of its own, but never in its headers.
    if start[0].endswith(b"\r\n"):
        data = data.replace(b"\r\n", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def apply_text(workspace: Workspace, text: bytes, onto: str, name: str) -> list[Patch]:
    mails = [mail for mail in _MAIL_START.split(text) if _DIFF_START.search(mail)]
    if len(mails) > MAX_COMMITS:
        raise WorkspaceError(
            f"{name} has {len(mails)} commits, over the limit of {MAX_COMMITS}: use its .diff"
        )
    made: list[Patch] = []
    for number, mail in enumerate(mails, 1):
        label = name if len(mails) == 1 else f"{name} (commit {number} of {len(mails)})"
        draft, diff = _parse(workspace, mail, name)
        tree = diffs.apply(workspace.patched, diff, onto, label)
        onto = commits.write(workspace.patched, draft, tree, onto)
        slug = slug_for(draft.subject, [earlier.slug for earlier in made])
        made.append(Patch.of(draft, onto, slug))
    return made


def _parse(workspace: Workspace, mail: bytes, name: str) -> tuple[CommitData, bytes]:
    title = Path(name).stem
    if not _MAIL_HEADER.match(mail):
        return CommitData(title, *TOOL_IDENTITY, UNDATED), mail
    with tempfile.TemporaryDirectory() as folder:
        body, diff = Path(folder, "body"), Path(folder, "diff")
        info = git(workspace.patched, "mailinfo", "-k", "--no-scissors", body, diff, input=mail)
        headers = dict(re.findall(r"^(\w+): (.+)$", info, re.MULTILINE))
        subject = re.sub(r"^\[PATCH[^]]*\]\s*", "", headers.get("Subject", "")) or title
        draft = CommitData(
            message=commits.join_message(subject, body.read_text("utf-8", "replace").strip("\n")),
            author_name=headers.get("Author", TOOL_IDENTITY[0]),
            author_email=headers.get("Email", TOOL_IDENTITY[1]),
            date=headers.get("Date", UNDATED),
        )
        return draft, diff.read_bytes()


def render(workspace: Workspace, commit_id: str) -> bytes:
    """The commit as a patch file, whatever `format.*` the person has set in the repository."""
    return git_bytes(
        workspace.patched,
        *("format-patch", "-1", "--stdout", "--keep-subject", "--no-stat", "--no-signature"),
        *("--zero-commit", "--full-index", "--src-prefix=a/", "--dst-prefix=b/", "--unified=3"),
        *("--no-signoff", "--no-numbered", "--no-cover-letter", "--no-thread", "--no-attach"),
        *("--no-notes", "--no-base", "--no-from", "--no-add-header", "--find-renames"),
        *("--no-to", "--no-cc", "--diff-algorithm=myers", f"-O{os.devnull}"),
        commit_id,
    )
