"""Rebuilding the native libraries from upstream's C++."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

from coreml_workspace import environment
from coreml_workspace import files
from coreml_workspace.upstream import libraries
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, paths, private_index
from coreml_workspace.output import note
from coreml_workspace.workspace import Workspace

_WAY_OUT = "or take the release's libraries with `build --native wheel`"
_PYTHON_PATHS = """\
import sysconfig
print(sysconfig.get_path("include"))
print(*sysconfig.get_config_vars("LIBDIR", "LDLIBRARY"), sep="/")
"""


def wheel_tag(python_tag: str) -> str:
    """A local build promises no more than this machine's own platform."""
    return f"{python_tag}-none-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"


def sources_digest(workspace: Workspace, pin_commit: str) -> str:
    """Of all but the Python source. deps/ counts whole, because the build copies Python from it."""
    entries = paths(workspace.patched, "ls-tree", "-r", pin_commit)
    inputs = (entry for entry in entries if not entry.endswith(".py") or "\tdeps/" in entry)
    return files.sha256(os.fsencode("\n".join(inputs)))


def build(workspace: Workspace, pin_commit: str) -> dict[str, bytes]:
    """Configure and build a copy of the pin, and return the files that this adds to the package."""
    include, library = subprocess.check_output(
        [workspace.python, "-c", _PYTHON_PATHS], text=True, env=environment.variables(workspace)
    ).splitlines()
    _require_tools(workspace, Path(include))
    scratch, log = workspace.work / "cmake", workspace.work / "cmake.log"
    source, binary = scratch / "source", scratch / "build"
    shutil.rmtree(scratch, ignore_errors=True)
    with private_index() as env:
        git(workspace.patched, "read-tree", pin_commit, env=env)
        git(workspace.patched, "checkout-index", "--all", f"--prefix={source}/", env=env)
    note(f"Building the native libraries with CMake; the log is {log}")
    log.write_bytes(b"")
    settings = (
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DPYTHON_EXECUTABLE={workspace.python}",
        f"-DPYTHON_INCLUDE_DIR={include}",
        f"-DPYTHON_LIBRARY={library}",
    )
    _cmake(workspace, log, "-S", source, "-B", binary, *settings)
    _cmake(workspace, log, "--build", binary, "--parallel", str(os.cpu_count() or 1))
    built = {name: (source / name).read_bytes() for name in libraries.found_in(source)}
    if not built:
        raise WorkspaceError(f"CMake put no library into coremltools/: see {log}, {_WAY_OUT}")
    shutil.rmtree(scratch)
    return built


def _require_tools(workspace: Workspace, include: Path) -> None:
    search = environment.variables(workspace)["PATH"]
    compiler = (os.environ.get("CXX", "").split() or ["c++"])[0]
    for program, meaning in (("cmake", "CMake"), (compiler, "a C++ compiler")):
        if not shutil.which(program, path=search):
            raise WorkspaceError(f"{program} is not on the PATH: install {meaning}, {_WAY_OUT}")
    if not (include / "Python.h").exists():
        raise WorkspaceError(f"Python.h is not in {include}: install Python's headers, {_WAY_OUT}")


def _cmake(workspace: Workspace, log: Path, *arguments: str | Path) -> None:
    shown = 0
    with (
        log.open("ab", buffering=0) as stream,
        subprocess.Popen(
            ["cmake", *arguments],
            env={**environment.variables(workspace), "LC_ALL": "C"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        for line in process.stdout or ():
            stream.write(line)
            if (percent := re.match(rb"\[ *(\d+)%\]", line)) and int(percent[1]) >= shown + 10:
                shown = int(percent[1])
                note(f"  {shown}%")
    if process.returncode:
        raise WorkspaceError(f"{_cause(log.read_text('utf-8', 'replace'))} (see {log}), {_WAY_OUT}")


def _cause(output: str) -> str:
    if header := re.search(r"fatal error: '?([^\s:']+)(: No such file|' file not found)", output):
        return f"the header {header[1]} is missing: install the package that has it"
    first = re.search(r"^.*error:.*|^CMake Error.*\n?.*", output, re.MULTILINE)
    return f"CMake failed: {' '.join(first[0].split()) if first else 'no reason given'}; mend that"
