"""What commits do to upstream's tests."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from coreml_workspace.ab import cache, conditions, definitions
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import diffs
from coreml_workspace.git.run import git_bytes
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.trees import is_test_path
from coreml_workspace.workspace import Workspace


@dataclass
class Changes:
    # Node ids of the tests that are added or edited.
    tests: set[str] = field(default_factory=set)
    # Existing test code that is edited or removed, as (file, name in the file).
    edited: set[tuple[str, str]] = field(default_factory=set)
    touches_source: bool = False


def between(workspace: Workspace, old: str, new: str) -> Changes:
    changes = Changes()
    for path, before, after in _changed_files(workspace, old, new):
        if not is_test_path(path):
            changes.touches_source |= path.startswith("coremltools/")
            continue
        to_run, changed = _compare_blobs(workspace, path, before, after)
        changes.edited.update((path, name) for name in changed)
        if PurePosixPath(path).name.startswith("test_"):
            changes.tests.update(f"{path}::{name}" for name in to_run)
    return changes


def authors(workspace: Workspace, commits: list[Patch]) -> dict[str, list[str]]:
    """For each node id, the patches that add or edit it."""
    key = ["authors", conditions.tool_id(), [(commit.id, commit.slug) for commit in commits]]
    slugs: dict[str, list[str]] | None = cache.load(workspace, key)
    if slugs is None:
        slugs = {}
        for commit in commits:
            for test in between(workspace, f"{commit.id}^", commit.id).tests:
                slugs.setdefault(test, []).append(commit.slug)
        cache.store(workspace, key, slugs)
    return slugs


def undeclared(changes: Changes, commits: list[Patch], accepted: Iterable[str] = ()) -> list[str]:
    """The edited upstream tests that no `Changes-Test` trailer names."""
    trailers = [name for commit in commits for name in commit.trailers.get("Changes-Test", [])]
    declared = {name.strip() for line in (*trailers, *accepted) for name in line.split(",")}
    missing = set()
    for path, name in changes.edited:
        file = PurePosixPath(path).name
        if "::" in name or name.lower().startswith("test"):
            spellings = [name, f"{file}::{name}", f"{path}::{name}", name.partition("::")[0]]
        else:
            spellings = [name or file, file, path]
        if declared.isdisjoint(spellings):
            missing.add(spellings[0])
    return sorted(missing)


def _changed_files(workspace: Workspace, old: str, new: str) -> Iterator[tuple[str, str, str]]:
    for _, before, after, path in diffs.raw(workspace.patched, old, new):
        yield path, before if before.strip("0") else "", after if after.strip("0") else ""


def _compare_blobs(workspace: Workspace, path: str, before: str, after: str) -> list[list[str]]:
    if not path.endswith(".py"):
        return [[], [""] if before else []]
    old, new = (
        git_bytes(workspace.patched, "cat-file", "blob", blob).decode(errors="replace")
        if blob
        else ""
        for blob in (before, after)
    )
    try:
        edit = definitions.compare(old, new)
    except SyntaxError as error:
        raise WorkspaceError(
            f"{path}, line {error.lineno}, is not valid Python ({error.msg}): correct it"
        ) from error
    # A new file's own code reaches no existing test, unless pytest loads it for all of them.
    harmless = not before and not path.endswith("/conftest.py")
    return [sorted(edit.to_run), [] if harmless else sorted(edit.changed)]
