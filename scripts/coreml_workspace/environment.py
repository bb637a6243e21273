"""The one virtual environment, .work/venv.

The noxfile imports this module before anything is installed, so it needs no third-party package
until there is something to do.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.locking import exclusive
from coreml_workspace.output import note
from coreml_workspace.workspace import Workspace

_VERSIONS = Path(__file__).with_name("versions.toml")


@dataclass
class Contents:
    """What the tool has put into the venv, so that a run with nothing to do needs no pip."""

    python: str
    """Its version, such as 3.11."""
    packages: dict[str, str] = field(default_factory=dict)
    torch: str | None = None
    """The version that the person chose in place of the default."""
    installing: bool = False

    @property
    def python_tag(self) -> str:
        return "cp" + self.python.replace(".", "")


def versions_of(group: str) -> dict[str, str]:
    return dict(tomllib.loads(_VERSIONS.read_text("utf-8"))[group])


def contents(workspace: Workspace) -> Contents | None:
    """None if the venv is missing, was never finished, or has lost its Python."""
    try:
        found = Contents(**json.loads(_record_path(workspace).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return found if workspace.python.exists() else None


def record(workspace: Workspace, found: Contents) -> None:
    files.write_atomically(_record_path(workspace), json.dumps(asdict(found), indent=1))


def _record_path(workspace: Workspace) -> Path:
    return workspace.venv / "workspace.json"


def ensure(workspace: Workspace, group: str, torch: str | None = None) -> Contents:
    """Make the venv hold a group of versions.toml. A choice of torch lasts until the next one."""
    wanted, found = versions_of(group), contents(workspace)
    default = wanted.get("torch")
    if default:
        wanted["torch"] = torch or (found and found.torch) or default
    if found and wanted.items() <= found.packages.items():
        return found
    with _changing(workspace) as found:
        if missing := dict(sorted(wanted.items() - found.packages.items())):
            _install(workspace, found, missing)
        if default:
            found.torch = None if wanted["torch"] == default else wanted["torch"]
    return found


def ensure_tool(workspace: Workspace) -> None:
    """Install this checkout's own two packages as editable source, with their commands."""
    edition = f"{workspace.root} {files.file_sha256(workspace.root / 'pyproject.toml')}"
    if ensure(workspace, "tool").packages.get("coreml-workspace") != edition:
        with _changing(workspace) as found:
            pip(workspace, "install", "--no-deps", "--editable", workspace.root)
            found.packages["coreml-workspace"] = edition


@contextmanager
def _changing(workspace: Workspace) -> Iterator[Contents]:
    # A lock of its own: nox comes here before any verb holds the workspace's.
    with exclusive(workspace.work / "venv.lock"):
        found = contents(workspace) or _create(workspace)
        yield found
        record(workspace, found)


def _create(workspace: Workspace) -> Contents:
    note("Making .work/venv")
    try:
        venv.create(workspace.venv, clear=True, symlinks=True, with_pip=True)
    except (subprocess.CalledProcessError, SystemExit):
        raise WorkspaceError(
            "cannot put pip into .work/venv: check the disk and, on Debian, install python3-venv"
        ) from None
    found = Contents(python="{}.{}".format(*sys.version_info))
    record(workspace, found)
    return found


def _install(workspace: Workspace, found: Contents, packages: dict[str, str]) -> None:
    requirements = [f"{name}=={version}" for name, version in packages.items()]
    note(f"Installing into .work/venv: {' '.join(requirements)}")
    # After a killed pip, a package can look installed and lack half its files.
    repair = ["--ignore-installed"] if found.installing else []
    safe = {name: version for name, version in found.packages.items() if name not in packages}
    record(workspace, replace(found, packages=safe, installing=True))
    try:
        pip(workspace, "install", *requirements, *repair)
    except WorkspaceError:
        record(workspace, found)  # pip ended by itself, and has undone its work
        raise
    found.packages.update(packages)
    found.installing = False


def variables(workspace: Workspace) -> dict[str, str]:
    """The environment for a process of the venv, which must see none of the caller's packages."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    return {**kept, "PATH": f"{workspace.python.parent}{os.pathsep}{os.environ.get('PATH', '')}"}


def pip(workspace: Workspace, verb: str, *arguments: str | Path) -> None:
    log = workspace.work / "pip.log"
    command = (workspace.python, "-m", "pip", "--disable-pip-version-check", "--no-input", verb)
    with log.open("wb") as stream:
        status = subprocess.call(
            [*command, *arguments], env=variables(workspace), stdout=stream, stderr=stream
        )
    if status:
        output = log.read_text("utf-8", "replace").strip()
        errors = re.findall(r"^ERROR: (?!ResolutionImpossible)(.*)", output, re.MULTILINE)
        errors = errors or re.findall(r"^\s*(\w+Error: .*)", output, re.MULTILINE)  # of a build
        cause = errors[-1] if errors else output.rpartition("\n")[2]
        raise WorkspaceError(f"pip {verb} failed: {cause.rstrip('.')}; see {log}")


def site_packages(workspace: Workspace, found: Contents) -> Path:
    return workspace.venv / "lib" / f"python{found.python}" / "site-packages"


def link_patched_tree(workspace: Workspace, found: Contents, version: str) -> None:
    """Install .work/patched as editable source.

    These are the files of `pip install -e`, which would also leave build products in the tree,
    and an absolute path that breaks when the workspace moves.
    """
    site, info = site_packages(workspace, found), f"coremltools-{version}.dist-info"
    texts = {
        "__editable__.coremltools.pth": os.path.relpath(workspace.patched, site) + "\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: coremltools\nVersion: {version}\n",
    }
    texts[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in (*texts, f"{info}/RECORD"))
    if all((site / name).exists() for name in texts):
        return
    for other in (site / "coremltools", *site.glob("coremltools-*.dist-info")):
        shutil.rmtree(other, ignore_errors=True)  # the last pin's, or a release that pip put here
    files.write_together({site / name: text.encode() for name, text in texts.items()})
