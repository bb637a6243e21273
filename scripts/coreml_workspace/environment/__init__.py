"""The one virtual environment, .work/venv.

The noxfile imports this package before anything is installed, and on whichever Python runs nox. So
it, and the modules below it, keep to Python 3.9 and to the packages that nox itself needs.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.environment import interpreter, links, versions
from coreml_workspace.environment.interpreter import Interpreter
from coreml_workspace.environment.versions import Choices, package_name
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.locking import exclusive
from coreml_workspace.output import note
from coreml_workspace.workspace import Workspace

_TOOL = "coreml-workspace"
_UNFINISHED = "?"  # among `Contents.added`, it has the next build start them afresh
_CPU_INDEX = "PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu"


@dataclass
class Contents:
    """What the tool has put into the venv, so that a run with nothing to do needs no pip."""

    python: str
    """Its version, such as 3.11."""
    packages: dict[str, str] = field(default_factory=dict)
    torch: str | None = None
    executorch: bool = False
    extras: list[str] = field(default_factory=list)
    """These three are the person's `Choices`."""
    added: list[str] = field(default_factory=list)
    """The requirements beyond the pins that are installed, after the torch that they suit."""
    brought: list[str] = field(default_factory=list)
    """The names of all the packages that came with those."""
    installing: bool = False

    @property
    def choices(self) -> Choices:
        return Choices(self.torch, self.executorch, tuple(self.extras))

    def remember(self, choices: Choices) -> None:
        self.torch = None if choices.torch == Choices().torch_version else choices.torch
        self.executorch, self.extras = choices.executorch, list(choices.extras)


def versions_of(group: str) -> dict[str, str]:
    return versions.table(group)


def contents(workspace: Workspace) -> Contents | None:
    """None if the venv is missing, was never finished, or has lost its Python."""
    return _read(workspace) if workspace.python.exists() else None


def choices(workspace: Workspace) -> Choices:
    """They last until the next ones, also when the venv is remade."""
    found = _read(workspace)
    return found.choices if found else Choices()


def record(workspace: Workspace, found: Contents) -> None:
    files.write_atomically(_record_path(workspace), json.dumps(asdict(found), indent=1))


def _read(workspace: Workspace) -> Contents | None:
    try:
        return Contents(**json.loads(_record_path(workspace).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _record_path(workspace: Workspace) -> Path:
    return workspace.venv / "workspace.json"


def choose_python(workspace: Workspace, asked: str | None, torch: str) -> Interpreter:
    """The Python that was asked for, or the venv's, or the running one. It changes nothing."""
    found = contents(workspace)
    in_use = found and "torch" in found.packages  # an unused venv may be one that cannot work
    python = interpreter.probe(asked or (workspace.python if in_use else sys.executable))
    if found and not (asked or in_use):
        python = _first_that_works([interpreter.probe(workspace.python), python], torch)
    interpreter.require_usable(python)
    if asked or not found or found.packages.get("torch") != torch:
        interpreter.require_torch(python, torch)
    return python


def _first_that_works(pythons: list[Interpreter], torch: str) -> Interpreter:
    for python in pythons:
        try:
            interpreter.require_usable(python)
            interpreter.require_torch(python, torch)
        except WorkspaceError:
            continue
        return python
    return pythons[0]


def use_python(workspace: Workspace, python: Interpreter) -> None:
    """Make the venv, unless there is one of this Python."""
    with _lock(workspace):
        if contents(workspace) and interpreter.probe(workspace.python) == python:
            return
        if Path(sys.prefix).resolve() == workspace.venv.resolve():
            raise WorkspaceError(
                "this command runs from .work/venv, so it cannot remake it: run "
                f"`nox -s build -- --python {python.executable}`"
            )
        _create(workspace, python)


def ensure(workspace: Workspace, group: str, chosen: Choices | None = None) -> Contents:
    """Make the venv hold a group of versions.toml and, with "trees", what the person has chosen."""
    chosen, found = chosen or choices(workspace), contents(workspace)
    pins, for_trees = chosen.pins(group), group == "trees"
    additions = chosen.additions() if for_trees else []
    added = [f"torch=={chosen.torch_version}", *additions] if additions else []
    installed = found and pins.items() <= found.packages.items()
    if found and installed and (not for_trees or (found.added, found.choices) == (added, chosen)):
        return found
    with _changing(workspace) as found:
        outdated = for_trees and not set(found.added) <= set(added)
        if outdated:
            _remove_additions(workspace, found)
        if missing := dict(sorted(pins.items() - found.packages.items())):
            _install(workspace, found, missing)
        if outdated or (for_trees and found.added != added):
            _add(workspace, found, additions)
            found.added = added
        found.remember(chosen)
    return found


def ensure_tool(workspace: Workspace) -> None:
    """Install this checkout's own packages as editable source, with their commands."""
    edition = f"{workspace.root} {files.file_sha256(workspace.root / 'pyproject.toml')}"
    if ensure(workspace, "tool").packages.get(_TOOL) != edition:
        with _changing(workspace) as found:
            pip(workspace, "install", "--no-deps", "--editable", workspace.root)
            found.packages[_TOOL] = edition


def link_patched_tree(workspace: Workspace, found: Contents, version: str | None) -> None:
    links.link_patched_tree(workspace, site_packages(workspace, found), version)
    links.make_movable(workspace, site_packages(workspace, found))


def _lock(workspace: Workspace) -> AbstractContextManager[None]:
    # A lock of its own: nox comes here before any verb holds the workspace's.
    return exclusive(workspace.work / "venv.lock")


@contextmanager
def _changing(workspace: Workspace) -> Iterator[Contents]:
    with _lock(workspace):
        found = contents(workspace) or _create(workspace, interpreter.probe(sys.executable))
        version = links.linked_version(site_packages(workspace, found))
        try:
            yield found
        finally:  # a package that needs coremltools has pip put a release in the tree's place
            link_patched_tree(workspace, found, version)
        record(workspace, found)


def _create(workspace: Workspace, python: Interpreter) -> Contents:
    interpreter.require_usable(python)
    note(f"Making .work/venv with Python {python.version}")
    found = Contents(python.minor)
    found.remember(choices(workspace))
    command = [python.executable, "-I", "-m", "venv", "--clear", "--symlinks", str(workspace.venv)]
    if subprocess.run(command, capture_output=True).returncode:
        raise WorkspaceError(
            "cannot put pip into .work/venv: check the disk and, on Debian, install python3-venv"
        )
    record(workspace, found)
    return found


def _install(
    workspace: Workspace, found: Contents, pins: dict[str, str], others: Sequence[str] = ()
) -> None:
    requirements = [f"{name}=={version}" for name, version in pins.items()]
    new = {name: version for name, version in pins.items() if found.packages.get(name) != version}
    if named := [*(f"{name}=={version}" for name, version in new.items()), *others]:
        note(f"Installing into .work/venv: {' '.join(named)}")
    if "torch" in new:
        _warn_of_cuda(workspace, new["torch"])
    # After a killed pip, a package can look installed and lack half its files.
    repair = ["--ignore-installed"] if found.installing else []
    safe = {name: version for name, version in found.packages.items() if name not in new}
    record(workspace, replace(found, packages=safe, installing=True))
    try:
        pip(workspace, "install", *requirements, *others, *repair)
    except WorkspaceError:
        record(workspace, found)  # pip ended by itself, and has undone its work
        raise
    found.packages.update(pins)
    found.installing = False


def _add(workspace: Workspace, found: Contents, additions: list[str]) -> None:
    """With the pins beside them, pip keeps those and whatever they need."""
    for name in map(package_name, additions):
        found.packages.pop(name, None)
    pins = {name: version for name, version in found.packages.items() if name != _TOOL}
    before = _distributions(workspace, found)
    try:
        _install(workspace, found, pins, additions)
    finally:
        if new := _distributions(workspace, found) - before:
            found.brought = sorted({*found.brought, *new})
            recorded = _read(workspace) or found
            record(workspace, replace(recorded, added=[_UNFINISHED], brought=found.brought))


def _remove_additions(workspace: Workspace, found: Contents) -> None:
    """With all that they brought: upstream's tests change as soon as such a package imports."""
    if names := sorted(set(found.brought) - set(found.packages)):
        note(f"Removing from .work/venv: {' '.join(names)}")
        record(workspace, replace(found, added=[_UNFINISHED]))
        pip(workspace, "uninstall", "--yes", *names)
    found.added, found.brought = [_UNFINISHED], []


def _distributions(workspace: Workspace, found: Contents) -> set[str]:
    infos = site_packages(workspace, found).glob("*.dist-info")
    return {package_name(info.name.partition("-")[0]) for info in infos} - {"coremltools"}


def _warn_of_cuda(workspace: Workspace, torch: str) -> None:
    if sys.platform != "linux" or "+" in torch:
        return
    command = (workspace.python, "-m", "pip", "--no-input", "index", "versions", "torch")
    listed = subprocess.run(command, env=variables(workspace), capture_output=True, text=True)
    offered = re.split(r"[\s,]+", listed.stdout)
    if offered[1:] and f"{torch}+cpu" not in offered:
        note(
            f"pip finds no CPU build of torch {torch}, so it is about to fetch about 3 GB of CUDA "
            f"libraries that nothing here uses. To avoid that, press Ctrl-C and set {_CPU_INDEX}"
        )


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
        errors = re.findall(r"^ERROR: (?!ResolutionImpossible|Exception:)(.*)", output, re.M)
        # pip indents what a package's build printed.
        errors = errors or re.findall(r"^\s*(\w+Error: .*|(?<=  )error: .*)", output, re.M)
        cause = errors[-1] if errors else output.rpartition("\n")[2]
        raise WorkspaceError(f"pip {verb} failed: {cause.rstrip('.')}; see {log}")


def site_packages(workspace: Workspace, found: Contents) -> Path:
    return workspace.venv / "lib" / f"python{found.python}" / "site-packages"
