"""Links the venv to the workspace by relative paths, so that the workspace can be moved."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.workspace import Workspace

_LINK = "__editable__.coremltools.pth"
# pip writes the second form when the path is long or has a space.
_PIPS_LAUNCHER = re.compile(
    rb"#!/.*/venv/bin/python[\d.]*\n"
    rb"|#!/bin/sh\n'''exec' \"?/.*/venv/bin/python[\d.]*\"? .*\n' '''\n"
)
# To sh this is a command, and to Python a string.
_LAUNCHER = b"""\
#!/bin/sh
'''exec' "$(dirname -- "$(realpath -- "$0" 2>/dev/null || printf %s "$0")")/python" "$0" "$@"
' '''
"""
_WRITE_ACTIVATE = (
    "import sys, venv; b = venv.EnvBuilder(); b.setup_scripts(b.ensure_directories(sys.prefix))"
)


def installed(workspace: Workspace) -> set[Path]:
    """Return the top-level entries of site-packages."""
    return set(workspace.venv.glob("lib/*/site-packages/[!_]*"))


def linked_version(workspace: Workspace) -> str | None:
    """Return the version under which .work/patched is installed, if it is."""
    infos = workspace.venv.glob("lib/*/site-packages/coremltools-*.dist-info")
    linked = (info for info in infos if info.with_name(_LINK).exists())
    return next((info.stem.partition("-")[2] for info in linked), None)


def refresh(workspace: Workspace, version: str | None) -> None:
    for site in workspace.venv.glob("lib/*/site-packages"):
        _link_patched_tree(workspace, site, version)
        _make_movable(workspace, site)


def _link_patched_tree(workspace: Workspace, site: Path, version: str | None) -> None:
    """Make .work/patched the venv's only coremltools. With no version, leave it none.

    These are the files of `pip install -e`, which would also leave build products in the tree,
    and an absolute path that breaks when the workspace moves.
    """
    info = f"coremltools-{version}.dist-info"
    texts = {
        _LINK: os.path.relpath(workspace.patched, site) + "\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: coremltools\nVersion: {version}\n",
    }
    texts[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*texts, f"{info}/RECORD"))
    if all((site / name).exists() for name in texts) and not (site / "coremltools").exists():
        return
    for other in (site / "coremltools", *site.glob("coremltools-*.dist-info")):
        shutil.rmtree(other, ignore_errors=True)  # It is the last pin's, or a dependency.
    if version:
        files.write_together({site / name: text.encode() for name, text in texts.items()})


def _make_movable(workspace: Workspace, site: Path) -> None:
    """pip and venv write absolute paths into the scripts, and into the tool's own link."""
    folder = workspace.python.parent
    for script in folder.iterdir():
        if script.is_file() and not script.is_symlink():
            _make_launcher_relative(script)
    source = workspace.root / "scripts"
    relative = os.path.relpath(source, site)
    for link in site.glob("*coreml_workspace.pth"):
        # If .work is a symbolic link, no relative path holds for both of its names.
        if link.read_bytes().strip() == os.fsencode(source) and (site / relative).is_dir():
            files.write_atomically(link, f"{relative}\n")
    activate = folder / "activate"  # A sourced script cannot know where it lies.
    if activate.exists() and os.fsencode(workspace.venv) not in activate.read_bytes():
        subprocess.run([workspace.python, "-Ic", _WRITE_ACTIVATE], capture_output=True)


def _make_launcher_relative(script: Path) -> None:
    with script.open("rb") as stream:
        found = _PIPS_LAUNCHER.match(stream.read(4096))
    # A string above a script's docstring would make its `from __future__` an error.
    if found and b"from __future__" not in (text := script.read_bytes()):
        files.write_together({script: _LAUNCHER + text[found.end() :]}, mode=0o777)
