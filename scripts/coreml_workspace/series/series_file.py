"""Reads and rewrites patches/series, which lists the patches in order."""

import re
from collections.abc import Sequence
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace

SUFFIX = ".patch"
SLUG = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
SLUG_RULE = "up to 100 letters, digits, dots, dashes and underscores"
MAX_PATCHES = 1000


def path_of(workspace: Workspace, slug: str) -> Path:
    return workspace.patches / f"{slug}{SUFFIX}"


def read(workspace: Workspace) -> list[str]:
    """Return the slugs, in order. Each has its file."""
    if not workspace.series.is_file():
        raise WorkspaceError("patches/series is missing: restore it, or create it empty")
    slugs: list[str] = []
    for number, line in enumerate(files.read_text(workspace.series).splitlines(), 1):
        if name := _entry(line):
            slug = name.removesuffix(SUFFIX)
            if problem := _problem(workspace, name, slugs):
                raise WorkspaceError(f"patches/series, line {number}: {problem}")
            slugs.append(slug)
    return slugs


def _entry(line: str) -> str:
    return line.partition("#")[0].strip()


def _problem(workspace: Workspace, name: str, earlier: list[str]) -> str | None:
    slug = name.removesuffix(SUFFIX)
    if name.startswith("<<<<<<<"):
        return "a merge conflict: resolve it"
    if slug == name or not re.fullmatch(SLUG, slug):
        return f"{name[:120]!r} is not a file name like fix-pad{SUFFIX} ({SLUG_RULE})"
    if slug in earlier:
        return f"{name} is listed twice: remove one line"
    if not path_of(workspace, slug).is_file():
        return f"patches/{name} does not exist: restore it, or remove the line"
    if len(earlier) == MAX_PATCHES:
        return f"more than the limit of {MAX_PATCHES} patches: split the series"
    return None


def digests(workspace: Workspace) -> list[tuple[str, str]]:
    """Return the slug and the SHA-256 of each patch, in order."""
    return [(slug, files.sha256(path_of(workspace, slug).read_bytes())) for slug in read(workspace)]


def unlisted(workspace: Workspace) -> list[str]:
    """Return the slugs of patch files that the series does not name."""
    on_disk = {path.name.removesuffix(SUFFIX) for path in workspace.patches.glob(f"*{SUFFIX}")}
    return sorted(on_disk - set(read(workspace)))


def with_order(text: str, slugs: Sequence[str]) -> str:
    """Rewrite the series `text` to list `slugs`. A comment stays with its patch."""
    lines = text.splitlines()
    heading = next((n for n, line in enumerate(lines) if _entry(line)), len(lines))
    blocks: dict[str, list[str]] = {}
    comments: list[str] = []
    for line in lines[heading:]:
        if not (name := _entry(line)):
            comments.append(line)
        elif (slug := name.removesuffix(SUFFIX)) in slugs:
            blocks[slug], comments = [*comments, line], []
    entries = [line for slug in slugs for line in blocks.get(slug, [slug + SUFFIX])]
    return "".join(f"{line}\n" for line in (*lines[:heading], *entries, *comments))
