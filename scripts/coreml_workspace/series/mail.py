"""Finds the commits in a file: one mail or several, `git show`, `git log -p` or a bare diff."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from coreml_workspace.git import commits
from coreml_workspace.git.commits import UNDATED, CommitData
from coreml_workspace.git.run import TOOL_IDENTITY, git_bytes, try_git

DIFF_START = re.compile(rb"^(diff --git .*|--- .*\n\+\+\+ .*)\n", re.MULTILINE)

_MAIL_START = re.compile(
    rb"^(?=From \S+ +\w{3} \w{3} +\d+ [\d:]{8}.* \d{4}\n[\w-]+:)", re.MULTILINE
)
_MAIL_HEADERS = re.compile(rb"(From .*\n)?([\w-]+:.*\n([ \t].*\n)*)*?(From|Subject|Date):")
_LOG_START = re.compile(rb"^(?=commit [0-9a-f]{7,}\b.*\n(?:.+\n)*?Author: )", re.MULTILINE)


@dataclass(frozen=True)
class Change:
    data: CommitData
    diff: bytes


def is_mail(text: bytes) -> bool:
    return bool(_MAIL_HEADERS.match(text))


def with_plain_newlines(text: bytes) -> bytes:
    """A patch of a CRLF file has CRs of its own, but never in its headers."""
    start = DIFF_START.search(text)
    header = start[0] if start else text[: text.find(b"\n") + 1]
    return text.replace(b"\r\n", b"\n") if header.endswith(b"\r\n") else text


def split(text: bytes) -> list[bytes]:
    """Return the text of each commit."""
    start = _MAIL_START if is_mail(text) or _MAIL_START.search(text) else _LOG_START
    return [part for part in start.split(text) if is_mail(part) or DIFF_START.search(part)]


def parse(repo: Path, parts: list[bytes], title: str) -> list[Change]:
    """Return those that change a file, oldest first. `title` stands in for a missing subject."""
    changes = [_change(repo, part, title) for part in parts]
    changes = [change for change in changes if DIFF_START.search(change.diff)]
    from_log = changes[1:] and _LOG_START.match(parts[0])
    return changes[::-1] if from_log and _is_newest_first(changes) else changes


def _change(repo: Path, part: bytes, title: str) -> Change:
    if _LOG_START.match(part):
        return _from_log(repo, part, title)
    if is_mail(part):
        return _from_mail(repo, part, title)
    return Change(CommitData(title), part)


def _from_mail(repo: Path, mail: bytes, title: str) -> Change:
    with tempfile.TemporaryDirectory() as folder:
        body, diff = Path(folder, "body"), Path(folder, "diff")
        info = git_bytes(repo, "mailinfo", "-k", "--no-scissors", body, diff, input=mail)
        headers = dict(re.findall(r"^(\w+): (.+)$", os.fsdecode(info), re.MULTILINE))
        subject = re.sub(r"^\[PATCH[^]]*\]\s*", "", headers.get("Subject", "")) or title
        text = os.fsdecode(body.read_bytes()).replace("\r\n", "\n")
        data = CommitData(
            message=commits.join_message(subject, text.strip("\n")),
            author_name=headers.get("Author", TOOL_IDENTITY[0]),
            author_email=headers.get("Email", TOOL_IDENTITY[1]),
            date=headers.get("Date", UNDATED),
        )
        return Change(data, with_plain_newlines(diff.read_bytes()))


def _from_log(repo: Path, entry: bytes, title: str) -> Change:
    head, _, rest = os.fsdecode(entry).partition("\n\n")
    author = re.search(r"^Author: +(.+) <(.*)>$", head, re.MULTILINE)
    date = re.search(r"^(?:Author)?Date: +(.+)$", head, re.MULTILINE)
    indented = re.split(r"^(?!    |$)", rest, maxsplit=1, flags=re.MULTILINE)[0]
    message = re.sub(r"^    ", "", indented, flags=re.MULTILINE).strip("\n")
    name, email = (author[1], author[2]) if author else TOOL_IDENTITY
    when = _as_timestamp(repo, date[1]) if date else UNDATED
    return Change(CommitData(message or title, name, email, when), entry)


def _as_timestamp(repo: Path, date: str) -> str:
    """Git refuses a relative date such as "2 days ago", and that is left out."""
    identity = try_git(repo, "var", "GIT_AUTHOR_IDENT", env={"GIT_AUTHOR_DATE": date})
    return "@" + identity.rpartition("> ")[2] if identity else UNDATED


def _is_newest_first(changes: list[Change]) -> bool:
    """`git log` writes them so, unless given --reverse. Blob ids tell, or else the dates."""
    steps = [re.findall(rb"^index (\w+)\.\.(\w+)", one.diff, re.MULTILINE) for one in changes]

    def builds_on_earlier(ordered: list[list[tuple[bytes, bytes]]]) -> bool:
        made: set[bytes] = set()
        for pairs in ordered:
            if any(old in made for old, _ in pairs):
                return True
            made.update(new for _, new in pairs if new.strip(b"0"))
        return False

    if (backward := builds_on_earlier(steps[::-1])) != builds_on_earlier(steps):
        return backward
    first, last = (int(changes[end].data.date[1:].split()[0]) for end in (0, -1))
    return first >= last
