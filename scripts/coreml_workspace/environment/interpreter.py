"""Which Pythons and platforms can work, found out before anything is downloaded."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from coreml_workspace.environment import versions
from coreml_workspace.errors import WorkspaceError

OLDEST = (3, 11, 4)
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
    """The one behind any venv and link."""
    version: str
    kind: str
    system: str
    machine: str
    release: str
    """Of macOS, or of glibc."""

    @property
    def minor(self) -> str:
        return ".".join(self.version.split(".")[:2])

    @property
    def tag(self) -> str:
        return "cp" + self.minor.replace(".", "")

    @property
    def platform(self) -> str:
        system = "macOS" if self.system == "darwin" else "Linux with glibc"
        return f"{system} {self.release or '(none)'} ({self.machine})"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def probe(python: str | Path) -> Interpreter:
    """`python` is a path, or a name on the PATH."""
    # Without this, a Python built for an old macOS is told that every later one is 10.16.
    env = {**os.environ, "SYSTEM_VERSION_COMPAT": "0"}
    command = [os.fspath(Path(python).expanduser()) if "~" in str(python) else python]
    try:
        done = subprocess.run([*command, "-ESc", _PROBE], env=env, input=b"", capture_output=True)
        return Interpreter(**json.loads(done.stdout))
    except (OSError, ValueError, TypeError):
        raise WorkspaceError(
            f"{python} does not run as a Python: give --python the path of one, or a name such "
            "as python3.12"
        ) from None


def require_usable(python: Interpreter) -> None:
    if python.system not in ("linux", "darwin"):
        raise WorkspaceError(
            f"coremltools has no native libraries for {python.system}: use macOS or Linux, "
            "which on Windows is WSL"
        )
    if numbers(python.version) < OLDEST or python.kind != "CPython":
        newest = versions.table("torch-wheels")[versions.Choices().torch_version]["python"]
        raise WorkspaceError(
            f"{python.kind} {python.version} cannot work here: {_choose_a_python(newest)}"
        )


def require_torch(python: Interpreter, torch: str) -> None:
    """Only the releases in versions.toml are checked. For any other, pip has the last word."""
    releases = versions.table("torch-wheels")
    wanted = releases.get(torch.partition("+")[0])
    if not wanted or _has_wheel(wanted, python):
        return
    problem = f"torch {torch} has no wheel for Python {python.minor} on {python.platform}"
    older_python = replace(python, version="3.11")
    for candidate in (python, older_python):
        for version, release in releases.items():
            if _has_wheel(release, candidate):
                options = f"--torch {version} {release.get('needs', '')}".strip()
                if candidate is python:
                    raise WorkspaceError(f"{problem}: run `build {options}`")
                also = "" if version == torch else f", and `{options}`"
                raise WorkspaceError(f"{problem}: {_choose_a_python(release['python'])}{also}")
    raise WorkspaceError(f"{problem}: use macOS, or Linux with glibc 2.28 on x86_64 or aarch64")


def _has_wheel(release: dict[str, Any], python: Interpreter) -> bool:
    oldest = release.get(f"{python.system}-{python.machine}")
    return (
        oldest is not None
        and numbers(python.release) >= numbers(oldest)
        and numbers(python.minor) <= numbers(release["python"])
    )


def _choose_a_python(newest: str) -> str:
    names = [f"python3.{minor}" for minor in range(OLDEST[1], numbers(newest)[1] + 1)]
    example = next(filter(_is_new_enough, filter(shutil.which, names)), "PATH")
    return (
        f"use CPython {'.'.join(map(str, OLDEST))} to {newest}, "
        f"with `nox -s build -- --python {example}` or `build --python {example}`"
    )


def _is_new_enough(name: str) -> bool:
    try:
        return numbers(probe(name).version) >= OLDEST
    except WorkspaceError:  # as pyenv's stand-in for a version that is not selected
        return False
