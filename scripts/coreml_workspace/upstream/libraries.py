"""The store of native libraries in .work/native, and their copies in the trees."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.series import trees
from coreml_workspace.workspace import Workspace

_KEPT = 4
_PATTERNS = ("*.so", "*.dylib", "_deps/kmeans1d/*")


def is_native(path: str) -> bool:
    """Whether upstream's CMake build adds this file. kmeans1d comes with Python of its own."""
    return path.startswith("coremltools/") and any(map(Path(path).match, _PATTERNS))


def found_in(tree: Path) -> list[str]:
    """The native files that lie in a folder, whoever put them there."""
    names = (
        os.path.relpath(Path(folder, name), tree)
        for folder, _, file_names in os.walk(tree / "coremltools")
        for name in file_names
    )
    return sorted(filter(is_native, names))


def folder(workspace: Workspace, native_id: str) -> Path:
    return workspace.work / "native" / native_id


def is_stored(workspace: Workspace, native_id: str) -> bool:
    return bool(found_in(folder(workspace, native_id)))


def store(workspace: Workspace, native_id: str, contents: Mapping[str, bytes]) -> None:
    """Add a set of libraries, and forget all but the newest few."""
    destination = folder(workspace, native_id)
    with files.new_folder(destination) as draft:
        files.write_together({draft / name: data for name, data in contents.items()})
    by_age = sorted(destination.parent.iterdir(), key=lambda path: -path.stat().st_mtime)
    for old in by_age[_KEPT:]:
        shutil.rmtree(old)


def names(workspace: Workspace, native_id: str) -> list[str]:
    if found := found_in(folder(workspace, native_id)):
        return found
    raise WorkspaceError("the native libraries are gone from .work/native: run `build`")


def lay_out(workspace: Workspace, native_id: str, tree: str, directory: Path) -> None:
    """Make `directory` hold exactly a git tree and these libraries, ready to be imported."""
    trees.checkout(workspace, tree, directory, names(workspace, native_id))
    install(workspace, native_id, directory)


def install(workspace: Workspace, native_id: str, tree: Path) -> None:
    """Copy the libraries that `tree` lacks or has in another version."""
    for name in names(workspace, native_id):
        original, copy = folder(workspace, native_id) / name, tree / name
        data = original.read_bytes()
        if not copy.is_file() or copy.read_bytes() != data:
            files.remove_drafts(copy.parent)
            files.write_atomically(copy, data)
