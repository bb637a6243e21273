"""Works out which packages to install, from versions.toml and the options of `build`."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from coreml_workspace.errors import WorkspaceError

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib  # nox depends on it.

VERSIONS = tomllib.loads((Path(__file__).parents[1] / "versions.toml").read_text("utf-8"))
DEFAULT_TORCH: str = VERSIONS["trees"]["torch"]


def package_name(requirement: str) -> str:
    """Return the requirement's name, normalised as pip compares names."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


@dataclass(frozen=True)
class PackageOptions:
    """The values of --torch, --executorch and --with."""

    torch: str = DEFAULT_TORCH
    executorch: bool = False
    extras: list[str] = field(default_factory=list)

    def pins(self, groups: Iterable[str]) -> dict[str, str]:
        """Return the versions for these tables of versions.toml. An extra replaces its pin."""
        pins = {name: version for group in groups for name, version in VERSIONS[group].items()}
        if "torch" in pins:
            pins["torch"] = self.torch
        replaced = set(map(package_name, self.additions() if "torch" in pins else self.extras))
        return {name: version for name, version in pins.items() if name not in replaced}

    def additions(self) -> list[str]:
        """Return the requirements beyond the pins."""
        if not self.executorch or "executorch" in map(package_name, self.extras):
            return self.extras
        pairs, torch = VERSIONS["executorch"], self.torch.partition("+")[0]
        if torch not in pairs:
            raise WorkspaceError(
                f"no ExecuTorch is known to suit torch {torch}: give `--torch {' or '.join(pairs)}`"
                ", `--with executorch==VERSION` or `--no-executorch`"
            )
        return [*pairs[torch], *self.extras]
