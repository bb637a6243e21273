"""What differs between git trees, and trees made from others. No working files are involved."""

import os
from collections.abc import Iterable
from pathlib import Path

from coreml_workspace.git.run import git, git_bytes, paths, private_index

Entry = tuple[str, str, str]
"""A file's mode, object id and path. A deleted one has zeros."""


def between(repo: Path, old: str, new: str, *options: str) -> bytes:
    return git_bytes(
        repo,
        *("diff-tree", "--patch", "--binary", "--full-index", "--find-renames"),
        *("--src-prefix=a/", "--dst-prefix=b/", *options, old, new),
    )


def changed_paths(repo: Path, old: str, new: str, *options: str) -> list[str]:
    return paths(repo, "diff-tree", "-r", "--name-only", *options, old, new)


def raw(repo: Path, old: str, new: str) -> list[tuple[str, str, str, str]]:
    """The new mode, both object ids and the path of each file that differs. Absent is zeros."""
    fields = paths(repo, "diff-tree", "-r", old, new)
    records = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, before, after, _ = header.split()
        records.append((mode, before, after, path))
    return records


def entries(repo: Path, old: str, new: str) -> list[Entry]:
    """Each file that differs, as it is in `new`."""
    return [(mode, blob, path) for mode, _, blob, path in raw(repo, old, new)]


def listing(repo: Path, tree: str) -> dict[str, tuple[str, str]]:
    """The mode and the object id of every file, by its path."""
    records = (entry.partition("\t") for entry in paths(repo, "ls-tree", "-r", tree))
    return {path: (fields[:6], fields.rpartition(" ")[2]) for fields, _, path in records}


def with_entries(repo: Path, tree: str, changes: Iterable[Entry]) -> str:
    """The id of the tree that has these files in place of its own."""
    records = "".join(f"{mode} {blob}\t{path}\0" for mode, blob, path in changes)
    with private_index() as env:
        git(repo, "read-tree", tree, env=env)
        git(repo, "update-index", "-z", "--index-info", input=os.fsencode(records), env=env)
        return git(repo, "write-tree", env=env)
