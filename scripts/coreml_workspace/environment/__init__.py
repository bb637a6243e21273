"""Makes .work/venv, and installs packages into it.

Missing packages are added. On any other mismatch with its stamp, the venv is made again.

The noxfile imports this package before anything is installed, and on whichever Python runs nox. So
it, and the modules below it, keep to Python 3.9 and to the packages that nox itself needs.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.environment import interpreter, links, stamp
from coreml_workspace.environment.interpreter import Interpreter
from coreml_workspace.environment.stamp import Stamp
from coreml_workspace.environment.versions import PackageOptions, package_name
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.locking import exclusive
from coreml_workspace.output import note, some
from coreml_workspace.workspace import Workspace

TREES = ("trees",)
# The linters come at once: a package that `check` added later would void every stored result.
CHECKOUT = ("tool", "check")
_TOOL = "coreml-workspace"
# pip compiles no bytecode here, so without it every start would compile all that it imports.
_DROPPED_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE")


def choose_python(workspace: Workspace, asked: str | None, torch: str | None) -> Interpreter:
    """Return the Python that was asked for, or the venv's, or the running one, if it can work."""
    python = interpreter.probe(asked) if asked else _python_of(workspace)
    python = python or interpreter.probe(sys.executable)
    interpreter.require_supported(python, torch)
    return python


def _python_of(workspace: Workspace) -> Interpreter | None:
    return interpreter.probe(workspace.python) if workspace.python.exists() else None


def ensure(
    workspace: Workspace,
    groups: tuple[str, ...] = TREES,
    options: PackageOptions | None = None,
    python: Interpreter | None = None,
) -> None:
    """Make the venv hold these tables of versions.toml. What is not given stays as it is."""
    old = stamp.read(workspace)
    options = options or old.options
    same_python = not python or python == _python_of(workspace)
    wanted = _stamp_for(workspace, groups, options, old)
    if same_python and wanted == old:
        return
    # The venv has a lock of its own, because nox comes here before any verb holds the workspace's.
    with exclusive(workspace.work / "venv.lock"):
        old, version = stamp.read(workspace), links.linked_version(workspace)
        groups += CHECKOUT if _TOOL in old.packages else ()
        groups += TREES if "torch" in old.packages and same_python else ()
        wanted = _stamp_for(workspace, groups, options, old)
        if same_python and _only_adds(old, wanted):
            _install(workspace, old, wanted)
        elif not same_python and Path(sys.prefix).resolve() == workspace.venv.resolve():
            raise WorkspaceError(
                "this command runs from .work/venv, so it cannot change that venv's Python: use "
                "`nox -s build -- --python PATH`"
            )
        else:
            empty = Stamp(options)
            with _new_venv(workspace, python or choose_python(workspace, None, None), old.options):
                _install(workspace, empty, _stamp_for(workspace, groups, options, empty))
        links.refresh(workspace, version)


def _stamp_for(
    workspace: Workspace, groups: tuple[str, ...], options: PackageOptions, old: Stamp
) -> Stamp:
    packages = {**old.packages, **options.pins(groups)}
    if "tool" in groups:
        packages[_TOOL] = f"{workspace.root} {files.file_sha256(workspace.root / 'pyproject.toml')}"
    return Stamp(options, packages, options.additions() if "trees" in groups else old.added)


def _only_adds(old: Stamp, wanted: Stamp) -> bool:
    """pip removes no dependencies, and upstream's tests change with what they can import."""
    changed = {name for name, version in old.packages.items() if wanted.packages[name] != version}
    changed |= set(map(package_name, wanted.added)) & old.packages.keys()
    return not old.installing and changed <= {_TOOL} and set(old.added) <= set(wanted.added)


@contextmanager
def _new_venv(workspace: Workspace, python: Interpreter, options: PackageOptions) -> Iterator[None]:
    """Replace the venv by an empty one. If filling it fails, the old one comes back."""
    note(f"Making .work/venv with Python {python.version}")
    previous = workspace.work / "venv.previous"
    shutil.rmtree(previous, ignore_errors=True)
    workspace.venv.mkdir(exist_ok=True)
    workspace.venv.rename(previous)
    try:
        stamp.write(workspace, Stamp(options, installing=True))
        command = [python.executable, "-I", "-m", "venv", "--symlinks", str(workspace.venv)]
        if subprocess.run(command, capture_output=True).returncode:
            raise WorkspaceError(
                "cannot put pip into .work/venv: check the disk; on Debian, install python3-venv"
            )
        yield
    except BaseException:
        shutil.rmtree(workspace.venv, ignore_errors=True)
        previous.rename(workspace.venv)
        raise
    shutil.rmtree(previous)


def _install(workspace: Workspace, old: Stamp, wanted: Stamp) -> None:
    def requirements(of: Stamp) -> list[str]:
        return [f"{name}=={pin}" for name, pin in of.packages.items() if name != _TOOL] + of.added

    if "torch" in wanted.packages.keys() - old.packages.keys():
        _warn_of_cuda(workspace, wanted.options.torch)
    before = links.installed(workspace)
    stamp.write(workspace, replace(old, installing=True))
    try:
        if new := [one for one in requirements(wanted) if one not in requirements(old)]:
            note(f"Installing into .work/venv: {' '.join(new)}")
            # Python compiles a module when it is first imported, and most of torch never is.
            pip(workspace, f"install {some(new)}", "install", "--no-compile", *requirements(wanted))
        if wanted.packages.get(_TOOL) != old.packages.get(_TOOL):
            editable = ("--no-deps", "--no-build-isolation", "--editable", workspace.root)
            pip(workspace, "install this checkout", "install", *editable)
    except BaseException:
        if links.installed(workspace) == before:
            stamp.write(workspace, old)
        raise
    stamp.write(workspace, wanted)


def _warn_of_cuda(workspace: Workspace, torch: str) -> None:
    if sys.platform != "linux" or "+" in torch:
        return
    command = (workspace.python, "-m", "pip", "--no-input", "index", "versions", "torch")
    listed = subprocess.run(command, env=variables(workspace), capture_output=True, text=True)
    if listed.stdout and f"{torch}+cpu" not in re.split(r"[\s,]+", listed.stdout):
        note(
            f"pip finds no CPU build of torch {torch}, so it is about to fetch about 3 GB of CUDA "
            "libraries that nothing here uses. To avoid that, press Ctrl-C and set "
            "PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu"
        )


def variables(workspace: Workspace) -> dict[str, str]:
    """Return the environment for a process of the venv, which sees none of our own packages."""
    kept = {k: v for k, v in os.environ.items() if k not in _DROPPED_VARIABLES}
    return {**kept, "PATH": f"{workspace.python.parent}{os.pathsep}{os.environ.get('PATH', '')}"}


def pip(workspace: Workspace, purpose: str, *arguments: str | Path) -> None:
    """Run the venv's pip. `purpose` completes the error "pip could not ..."."""
    log = workspace.work / "pip.log"
    command = (workspace.python, "-m", "pip", "--disable-pip-version-check", "--no-input")
    with log.open("wb") as stream:
        env = variables(workspace)
        if subprocess.call([*command, *arguments], env=env, stdout=stream, stderr=stream):
            last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2].strip()
            raise WorkspaceError(f"pip could not {purpose} ({last_line}): see {log}")
