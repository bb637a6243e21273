"""Records what .work/venv holds, so that a build with nothing to do runs no pip."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace

from coreml_workspace import files
from coreml_workspace.environment.versions import DEFAULT_TORCH, PackageOptions
from coreml_workspace.workspace import Workspace


@dataclass(frozen=True)
class Stamp:
    options: PackageOptions = field(default_factory=PackageOptions)
    packages: dict[str, str] = field(default_factory=dict)
    """The version of each pinned package."""
    added: list[str] = field(default_factory=list)
    """The requirements beyond the pins."""
    installing: bool = False
    """After a killed pip, a package can look installed and lack half of its files."""


def read(workspace: Workspace) -> Stamp:
    """A venv that is missing or damaged counts as unfinished."""
    try:
        saved = json.loads((workspace.venv / "workspace.json").read_bytes())
        torch = saved["torch"] or DEFAULT_TORCH
        options = PackageOptions(torch, saved.get("executorch", False), saved.get("extras", []))
        stamp = Stamp(options, saved["packages"], saved.get("added", []), saved["installing"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return Stamp(installing=True)
    return stamp if workspace.python.exists() else replace(stamp, installing=True)


def write(workspace: Workspace, stamp: Stamp) -> None:
    saved = asdict(stamp)
    saved.update(saved.pop("options"))
    if saved["torch"] == DEFAULT_TORCH:
        saved["torch"] = None  # The default follows versions.toml.
    files.write_atomically(workspace.venv / "workspace.json", json.dumps(saved, indent=1))
