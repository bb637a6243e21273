"""Tells which of upstream's files the native libraries are built from."""

import os
import sys

from coreml_workspace import files
from coreml_workspace.git import diffs
from coreml_workspace.workspace import Workspace

_MACOS_ONLY = "coremlpython/"
# deps/ counts whole, because the build also copies Python from it.
_FOLDERS = ("cmake/", "deps/", "milstoragepython/", "mlmodel/", "modelpackage/", _MACOS_ONLY)
_SUFFIXES = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inc", ".m", ".mm"),
    *(".proto", ".cmake", "CMakeLists.txt"),
)
_NEVER_BUILT = ("docs", "examples/", "mlmodel/docs/", "mlmodel/tests/", "coremltools/modelrunner/")


def is_native_source(path: str) -> bool:
    """Return whether the native build reads this path, on macOS or on Linux."""
    if path.startswith(_NEVER_BUILT) or path.endswith((".md", ".rst")):
        return False
    return path.startswith(_FOLDERS) or path.endswith(_SUFFIXES)


def is_built_here(path: str) -> bool:
    return sys.platform == "darwin" or not path.startswith(_MACOS_ONLY)


def changed(workspace: Workspace, old: str, new: str) -> list[str]:
    return list(filter(is_native_source, diffs.changed_paths(workspace.patched, old, new)))


def of(workspace: Workspace, tree: str) -> list[diffs.Entry]:
    listing = diffs.listing(workspace.patched, tree)
    return [entry for path, entry in listing.items() if is_native_source(path)]


def digest(workspace: Workspace, tree: str) -> str:
    read = [(path, (mode, blob)) for mode, blob, path in of(workspace, tree) if is_built_here(path)]
    return files.sha256(os.fsencode(repr(read)))
