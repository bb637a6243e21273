"""A patch as a commit: its message, its trailers and its name."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from coreml_workspace.git import git, git_bytes

TRAILERS = ("Upstream-Status", "Depends-On", "Changes-Test", "Fixes", "Related", "Overlaps")
NAME_TRAILER = "Patch-Name"
_SLUG_LENGTH = 60


@dataclass(frozen=True)
class Commit:
    id: str
    slug: str
    message: str
    author_name: str
    author_email: str
    date: str
    """The author's date, in a form that git reads."""

    @property
    def subject(self) -> str:
        return " ".join(self.message.partition("\n\n")[0].split())

    @property
    def full_body(self) -> str:
        return self.message.partition("\n\n")[2].strip("\n")

    @property
    def body(self) -> str:
        """The message below the subject, without the workspace's trailers."""
        return without_trailers(self.full_body, *TRAILERS, NAME_TRAILER)

    @property
    def trailers(self) -> dict[str, list[str]]:
        """The values of each of TRAILERS: an empty list for one that is absent."""
        found = {key: trailer_values(self.full_body, key) for key in TRAILERS}
        names = " ".join(found["Depends-On"]).replace(",", " ").split()
        return {**found, "Depends-On": [name.removesuffix(".patch") for name in names]}


def _trailer(key: str) -> re.Pattern[str]:
    return re.compile(rf"^{key}:(.*(?:\n[ \t]+\S.*)*)\n?", re.IGNORECASE | re.MULTILINE)


def trailer_values(text: str, key: str) -> list[str]:
    return [" ".join(value.split()) for value in _trailer(key).findall(text) if value.strip()]


def without_trailers(text: str, *keys: str) -> str:
    for key in keys:
        text = _trailer(key).sub("", text)
    return text.strip("\n")


def join_message(*paragraphs: str) -> str:
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def slug_for(subject: str, taken: Collection[str] = ()) -> str:
    """A file name made from a subject, unlike any in `taken` even where case does not count."""
    plain = unicodedata.normalize("NFKD", subject).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall(r"[a-z0-9]+", plain)) or "patch"
    if len(stem) > _SLUG_LENGTH:
        stem = stem[: _SLUG_LENGTH + 1].rsplit("-", 1)[0]
    lowered = {name.lower() for name in taken}
    candidates = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return next(slug for slug in candidates if slug not in lowered)


def read(repo: Path, base: str, head: str) -> list[Commit]:
    """The commits of base..head, oldest first, not yet named."""
    log = git_bytes(
        repo,
        *("log", "-z", "--reverse", "--topo-order", "--date=raw"),
        *("--format=%H%n%an%n%ae%n%ad%n%B", f"{base}..{head}", "--"),
    )
    records = (record.split("\n", 4) for record in log.decode(errors="replace").split("\0")[:-1])
    return [
        Commit(id, "", message.strip("\n"), name, email, f"@{date}")
        for id, name, email, date, message in records
    ]


def write(repo: Path, like: Commit, tree: str, parent: str | None) -> str:
    """Commit `tree` with the message and author of `like`. The same input gives the same id."""
    author = {
        "GIT_AUTHOR_NAME": like.author_name,
        "GIT_AUTHOR_EMAIL": like.author_email,
        "GIT_AUTHOR_DATE": like.date,
        "GIT_COMMITTER_DATE": like.date,
    }
    parents = ("-p", parent) if parent else ()
    return git(repo, "commit-tree", tree, *parents, input=f"{like.message}\n".encode(), env=author)
