"""What the last build or save left in .work/patched."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from coreml_workspace import files
from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace


@dataclass(frozen=True)
class Origin:
    source: str
    """Where the Python source came from: "sdist" or "submodule"."""
    native: str
    """Where the native libraries came from: "wheel" or "cmake"."""
    native_id: str
    version: str
    commit: str
    """Upstream's commit."""
    wheel_tag: str
    """The Python and the platform that the native libraries are for."""


@dataclass(frozen=True)
class State:
    origin: Origin
    pin_digest: str
    """Of the pin in workspace.toml."""
    pin_commit: str
    """The commit in .work/patched that the patches sit on."""
    head: str
    """The commit in .work/patched that equals patches/."""
    patches: list[list[str]]
    """The slug and the file's SHA-256, for each commit of pin..head."""

    @property
    def slugs(self) -> list[str]:
        return [slug for slug, _ in self.patches]


def from_json(fields: dict[str, Any]) -> State:
    origin = Origin(**fields["origin"])
    return State(origin, fields["pin_digest"], fields["pin"], fields["head"], fields["patches"])


def to_json(state: State) -> dict[str, Any]:
    fields = asdict(state)
    fields["pin"] = fields.pop("pin_commit")
    return fields


def read(workspace: Workspace) -> State | None:
    """None before the first build, and for a damaged record, which a build replaces."""
    try:
        return from_json(json.loads(_path(workspace).read_bytes()))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def require(workspace: Workspace) -> State:
    if state := read(workspace):
        return state
    raise WorkspaceError("nothing is built yet: run `build`")


def write(workspace: Workspace, state: State) -> None:
    files.write_atomically(_path(workspace), json.dumps(to_json(state), indent=1))


def digest_of(record: State | Pin) -> str:
    fields = to_json(record) if isinstance(record, State) else asdict(record)
    return files.sha256(json.dumps(fields, sort_keys=True).encode())


def journal_path(workspace: Workspace) -> Path:
    """Exists while a change to the tree and the patches is under way."""
    return workspace.records / "journal.json"


def bump_path(workspace: Workspace) -> Path:
    """Exists while a bump is under way."""
    return workspace.records / "bump.json"


def _path(workspace: Workspace) -> Path:
    return workspace.records / "state.json"
