"""Where things are in a workspace."""

from dataclasses import dataclass
from pathlib import Path

from coreml_workspace.errors import WorkspaceError

CONFIG_NAME = "workspace.toml"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def config(self) -> Path:
        return self.root / CONFIG_NAME

    @property
    def patches(self) -> Path:
        return self.root / "patches"

    @property
    def series(self) -> Path:
        return self.patches / "series"

    @property
    def upstream(self) -> Path:
        return self.root / "upstream"

    @property
    def sweeps(self) -> Path:
        return self.root / "tests" / "conversion"

    @property
    def work(self) -> Path:
        return self.root / ".work"

    @property
    def patched(self) -> Path:
        return self.work / "patched"

    @property
    def records(self) -> Path:
        """The tool's notes on `patched`. They lie inside its .git, so they share its fate."""
        return self.patched / ".git" / "workspace"

    @property
    def main(self) -> Path:
        """The pin with the patched tree's tests laid over it."""
        return self.work / "base"

    @property
    def venv(self) -> Path:
        return self.work / "venv"

    @property
    def python(self) -> Path:
        return self.venv / "bin" / "python"

    @property
    def report(self) -> Path:
        return self.work / "report"

    @property
    def cache(self) -> Path:
        return self.work / "cache"


def find(start: Path) -> Workspace:
    """The workspace that holds the folder `start`."""
    start = start.absolute()
    for folder in (start, *start.parents):
        if (folder / CONFIG_NAME).is_file():
            return Workspace(folder)
    raise WorkspaceError(
        f"no {CONFIG_NAME} in {start} or above it: go to a workspace, or make one with `init DIR`"
    )
