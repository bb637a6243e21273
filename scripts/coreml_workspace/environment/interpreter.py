"""Checks that a Python and its platform can work, before anything is downloaded."""

from __future__ import annotations

import json
import os
import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coreml_workspace.environment.versions import DEFAULT_TORCH, VERSIONS
from coreml_workspace.errors import WorkspaceError

OLDEST = "3.11.4"
_PROBE = """\
import json, os, platform, sys, sysconfig
print(json.dumps({
    "executable": os.path.realpath(getattr(sys, "_base_executable", sys.executable)),
    "version": platform.python_version(),
    "kind": "free-threaded" if sysconfig.get_config_var("Py_GIL_DISABLED")
        else platform.python_implementation(),
    "system": sys.platform,
    "machine": platform.machine(),
    "release": platform.mac_ver()[0] or platform.libc_ver()[1],
}))
"""


@dataclass(frozen=True)
class Interpreter:
    executable: str
    """The real file, behind any venv and symbolic link."""
    version: str
    kind: str
    system: str
    machine: str
    release: str
    """The version of macOS, or of glibc."""

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def tag(self) -> str:
        return "cp" + self.minor.replace(".", "")


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def probe(python: str | Path) -> Interpreter:
    """Ask a Python about itself. `python` is a path, or a name on the PATH."""
    # Without this, a Python built for an old macOS is told that every later one is 10.16.
    env = {**os.environ, "SYSTEM_VERSION_COMPAT": "0"}
    command = [os.path.expanduser(python), "-ESc", _PROBE]  # noqa: PTH111
    try:
        done = subprocess.run(command, env=env, input=b"", capture_output=True)
        return Interpreter(**json.loads(done.stdout))
    except (OSError, ValueError, TypeError):
        raise WorkspaceError(
            f"{python} does not run as a Python: give --python the path of one, or a name such "
            "as python3.12"
        ) from None


def require_supported(python: Interpreter, torch: str | None) -> None:
    """Raise, with a way out. A torch that versions.toml does not list is left to pip."""
    releases = VERSIONS["torch-wheels"]
    if python.system not in ("linux", "darwin"):
        raise WorkspaceError(
            f"coremltools has no native libraries for {python.system}: use macOS or Linux, "
            "which on Windows is WSL"
        )
    if numbers(python.version) < numbers(OLDEST) or python.kind != "CPython":
        way_out = _use_python(releases[DEFAULT_TORCH])
        raise WorkspaceError(f"{python.kind} {python.version} cannot work here: {way_out}")
    wanted = torch and releases.get(torch.partition("+")[0])
    if not wanted or _has_wheel(wanted, python):
        return
    system = "macOS" if python.system == "darwin" else "Linux with glibc"
    platform = f"{system} {python.release or '(none)'} ({python.machine})"
    problem = f"torch {torch} has no wheel for Python {python.minor} on {platform}"
    for candidate in (python, replace(python, version=OLDEST)):
        for version, release in releases.items():
            if _has_wheel(release, candidate):
                options = f"--torch {version} {release.get('needs', '')}".strip()
                if candidate is python:
                    raise WorkspaceError(f"{problem}: run `build {options}`")
                raise WorkspaceError(f"{problem}: {_use_python(release)} and `{options}`")
    raise WorkspaceError(f"{problem}: use macOS, or Linux with glibc 2.28 on x86_64 or aarch64")


def _has_wheel(release: dict[str, Any], python: Interpreter) -> bool:
    oldest = release.get(f"{python.system}-{python.machine}")
    return (
        oldest is not None
        and numbers(python.release) >= numbers(oldest)
        and numbers(python.minor) <= numbers(release["python"])
    )


def _use_python(release: dict[str, Any]) -> str:
    return f"use CPython {OLDEST} to {release['python']}, with `build --python PATH`"
