"""Keeps native libraries in .work/native, and copies them into the trees."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import paths
from coreml_workspace.series import repository, state, trees
from coreml_workspace.workspace import Workspace

_KEPT = 4
_RECORD = "installed-libraries"
_IMPORTABLE = (".py", ".pyc", ".so", ".dylib")
_NATIVE = re.compile(r"coremltools/(.*\.(so|dylib)|_deps/kmeans1d/[^/]+)")


def is_native(path: str) -> bool:
    """Return whether upstream's CMake build adds this file. kmeans1d has Python of its own."""
    return bool(_NATIVE.fullmatch(path))


def found_in(tree: Path) -> list[str]:
    """Return the native files that lie in a folder, whoever put them there."""
    names = []
    for folder, _, file_names in os.walk(tree / "coremltools"):
        relative = os.path.relpath(folder, tree)
        names += [f"{relative}/{name}" for name in file_names]
    return sorted(filter(is_native, names))


def folder(workspace: Workspace, native_id: str) -> Path:
    return workspace.native / native_id


def is_stored(workspace: Workspace, native_id: str) -> bool:
    return bool(found_in(folder(workspace, native_id)))


def store(workspace: Workspace, native_id: str, contents: Mapping[str, bytes]) -> None:
    """Add a set of libraries, and forget all but the pin's and the newest few."""
    destination = folder(workspace, native_id)
    with files.new_folder(destination) as draft:
        files.write_together({draft / name: data for name, data in contents.items()})
    by_age = sorted(destination.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
    built = state.read(workspace)
    for old in by_age[_KEPT:]:
        if not (built and old.name == built.origin.native_id):
            shutil.rmtree(old)


def _names(workspace: Workspace, native_id: str) -> list[str]:
    if found := found_in(folder(workspace, native_id)):
        return found
    raise WorkspaceError("the native libraries are gone from .work/native: run `build`")


def lay_out(workspace: Workspace, native_id: str, tree: str, directory: Path) -> None:
    """Make `directory` hold exactly a git tree and these libraries, ready to be imported."""
    trees.checkout(workspace, tree, directory, _names(workspace, native_id))
    _copy(workspace, native_id, _names(workspace, native_id), directory)


def install(workspace: Workspace, native_id: str) -> list[str]:
    """Give .work/patched these libraries in place of the tool's last ones.

    A file that the user has put there stays. Those that stand in for a library are returned.
    """
    tree, wanted = workspace.patched, _names(workspace, native_id)
    present, ours = found_in(tree), _installed(workspace)
    theirs = [name for name in wanted if name in present and name not in ours]
    if obsolete := set(ours) - set(wanted):
        for name in obsolete - set(paths(tree, "ls-files")):
            (tree / name).unlink()
    _copy(workspace, native_id, [name for name in wanted if name not in theirs], tree)
    # The hashes are recorded, because the store forgets old sets and can be deleted.
    record = "".join(f"{files.file_sha256(tree / name)}\n" for name in wanted if name not in theirs)
    if record != _read_record(workspace):
        files.write_atomically(workspace.metadata / _RECORD, record)
    return theirs


def ignored_code(workspace: Workspace) -> list[str]:
    """Return the user's importable files in .work/patched that git ignores."""
    ours = _installed(workspace)
    return [
        name
        for name in repository.ignored(workspace)
        if name.startswith("coremltools/") and name.endswith(_IMPORTABLE)
        if "/__pycache__/" not in name and name not in ours
    ]


def _installed(workspace: Workspace) -> list[str]:
    """Return the native files of .work/patched that are as the tool wrote them."""
    recorded, sets = _read_record(workspace), list(workspace.native.glob("*"))

    def is_ours(name: str) -> bool:
        digest = files.file_sha256(workspace.patched / name)
        stored = (files.file_sha256(one / name) for one in sets)
        return digest is not None and (digest in recorded or digest in stored)

    return list(filter(is_ours, found_in(workspace.patched)))


def _read_record(workspace: Workspace) -> str:
    path = workspace.metadata / _RECORD
    return path.read_text("utf-8") if path.exists() else ""


def _copy(workspace: Workspace, native_id: str, wanted: list[str], tree: Path) -> None:
    """Copy the libraries that `tree` lacks or has in another version."""
    for name in wanted:
        original, copy = folder(workspace, native_id) / name, tree / name
        data = original.read_bytes()
        if not copy.is_file() or copy.read_bytes() != data:
            files.remove_drafts(copy.parent)
            files.write_atomically(copy, data)
