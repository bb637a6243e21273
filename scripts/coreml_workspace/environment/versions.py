"""versions.toml, and what the person has chosen beside it."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coreml_workspace.errors import WorkspaceError

if sys.version_info >= (3, 11):  # noqa: UP036
    import tomllib
else:
    import tomli as tomllib  # nox brings it


def table(name: str) -> dict[str, Any]:
    text = (Path(__file__).parents[1] / "versions.toml").read_text("utf-8")
    return dict(tomllib.loads(text)[name])


def package_name(requirement: str) -> str:
    """As pip compares names."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


@dataclass(frozen=True)
class Choices:
    torch: str | None = None
    """In place of the default."""
    executorch: bool = False
    extras: tuple[str, ...] = ()
    """Requirements, as pip reads them."""

    @property
    def torch_version(self) -> str:
        return self.torch or str(table("trees")["torch"])

    def pins(self, group: str) -> dict[str, str]:
        replaced = set(map(package_name, self.additions()))
        pins = {name: version for name, version in table(group).items() if name not in replaced}
        return {**pins, "torch": self.torch_version} if "torch" in pins else pins

    def additions(self) -> list[str]:
        """The requirements beyond the pins. One that names a pinned package replaces the pin."""
        if not self.executorch or "executorch" in map(package_name, self.extras):
            return list(self.extras)
        pairs, torch = table("executorch"), self.torch_version.partition("+")[0]
        if torch not in pairs:
            raise WorkspaceError(
                f"no ExecuTorch is known to suit torch {torch}: give `--torch {' or '.join(pairs)}`"
                ", `--with executorch==VERSION` or `--no-executorch`"
            )
        return [*pairs[torch], *self.extras]
