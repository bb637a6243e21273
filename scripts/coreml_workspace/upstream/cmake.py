"""Compiles the native libraries from upstream's C++."""

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from coreml_workspace import environment, files
from coreml_workspace.environment import interpreter
from coreml_workspace.environment.interpreter import Interpreter
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, index_of
from coreml_workspace.output import count, note
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

_WAY_OUT = "or take the release's libraries with `build --native wheel`"
# These two are what upstream's scripts/build.sh and CMakeLists.txt give its own wheels.
_DEPLOYMENT_TARGET = "12.3"
_MACOS_IN_THE_TAG = {"x86_64": "10_15", "arm64": "11_0"}
_PYTHON_PATHS = """\
import sysconfig
print(sysconfig.get_path("include"))
print(*sysconfig.get_config_vars("LIBDIR", "LDLIBRARY"), sep="/")
"""


def wheel_tag(python: Interpreter) -> str:
    """The tag names one architecture, and on Linux promises nothing beyond this machine."""
    system = f"macosx_{_MACOS_IN_THE_TAG[python.machine]}" if python.system == "darwin" else "linux"
    return f"{python.tag}-none-{system}_{python.machine}"


def configure_command(python: Interpreter, ccache: str | None) -> list[str]:
    command = ["cmake", "-DCMAKE_BUILD_TYPE=Release"]
    if ccache:
        # Upstream's CMakeLists.txt would put ccache in front a second time.
        command += [f"-DCMAKE_{language}_COMPILER_LAUNCHER={ccache}" for language in ("C", "CXX")]
        command.append("-DHAS_CCACHE=OFF")
    if python.system != "darwin":
        return command
    return [
        *("xcrun", "--sdk", "macosx", *command),
        f"-DCMAKE_OSX_DEPLOYMENT_TARGET={_DEPLOYMENT_TARGET}",
        f"-DCMAKE_OSX_ARCHITECTURES={python.machine}",
    ]


def build(workspace: Workspace, tree: str) -> dict[str, bytes]:
    """Configure and build a copy of a tree, and return the files that this adds to the package.

    Each build starts afresh, because upstream's rules do not see a changed .proto file. It does so
    in the same folder, which is what lets ccache help.
    """
    include, library = subprocess.check_output(
        [workspace.python, "-c", _PYTHON_PATHS], text=True, env=environment.variables(workspace)
    ).splitlines()
    _require_tools(workspace, Path(include))
    scratch, log = workspace.work / "cmake", workspace.work / "cmake.log"
    source, binary = scratch / "source", scratch / "build"
    shutil.rmtree(scratch, ignore_errors=True)
    with index_of(workspace.patched, tree) as env:
        git(workspace.patched, "checkout-index", "--all", f"--prefix={source}/", env=env)
    note(f"Building the native libraries with CMake (`--native wheel` needs no build); see {log}")
    log.write_bytes(b"")
    ccache = shutil.which("ccache", path=environment.variables(workspace)["PATH"])
    settings = (
        f"-DPYTHON_EXECUTABLE={workspace.python}",
        f"-DPYTHON_INCLUDE_DIR={include}",
        f"-DPYTHON_LIBRARY={library}",
    )
    files.write_atomically(binary / ".cmake/api/v1/query/codemodel-v2", b"")
    configure = configure_command(interpreter.probe(workspace.python), ccache)
    _run(workspace, log, [*configure, "-S", source, "-B", binary, *settings])
    targets, to_compile = _libraries(binary)
    cores = os.cpu_count() or 1
    hint = "with ccache" if ccache else "ccache would shorten the next build"
    note(f"  {count(to_compile, 'file')} to compile on {count(cores, 'core')} ({hint})")
    if targets:
        command = ["cmake", "--build", str(binary), "--parallel", str(cores), "--target", *targets]
        _run(workspace, log, command, to_compile)
    built = {name: (source / name).read_bytes() for name in libraries.found_in(source)}
    if not built:
        raise WorkspaceError(f"CMake put no library into coremltools/: see {log}, {_WAY_OUT}")
    shutil.rmtree(scratch)
    return built


def _libraries(binary: Path) -> tuple[list[str], int]:
    """Return the targets that Python can load, and how many files they take to compile."""
    replies = (binary / ".cmake/api/v1/reply").glob("target-*.json")
    targets = {target["id"]: target for target in (json.loads(p.read_bytes()) for p in replies)}
    loadable = ("SHARED_LIBRARY", "MODULE_LIBRARY")
    needed = [key for key, target in targets.items() if target["type"] in loadable]
    names = sorted(targets[key]["name"] for key in needed)
    for key in needed:  # The list grows as dependencies are found.
        needed += {other["id"] for other in targets[key].get("dependencies", ())} - set(needed)
    sources = (source for key in needed for source in targets[key]["sources"])
    return names, sum("compileGroupIndex" in source for source in sources)


def _require_tools(workspace: Workspace, include: Path) -> None:
    search = environment.variables(workspace)["PATH"]
    compiler = (os.environ.get("CXX", "").split() or ["c++"])[0]
    for program, meaning in (("cmake", "CMake"), (compiler, "a C++ compiler")):
        if not shutil.which(program, path=search):
            raise WorkspaceError(f"{program} is not on the PATH: install {meaning}, {_WAY_OUT}")
    if not (include / "Python.h").exists():
        raise WorkspaceError(f"Python.h is not in {include}: install Python's headers, {_WAY_OUT}")


def _run(workspace: Workspace, log: Path, command: Sequence[str | Path], total: int = 0) -> None:
    """At each tenth of the `total` files, say how long the rest should take at the pace so far."""
    env, since, done = environment.variables(workspace) | {"LC_ALL": "C"}, time.monotonic(), -1
    process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with process, log.open("ab", buffering=0) as stream:
        for line in process.stdout or ():
            stream.write(line)
            if total and re.search(rb"Building \w+ object", line):
                done += 1
                if done and 10 * done // total > 10 * (done - 1) // total:
                    minutes = round((time.monotonic() - since) / done * (total - done) / 60)
                    note(f"  {done} of {total}, about {count(max(minutes, 1), 'minute')} left")
    if process.returncode:
        first = re.search(r".*error:.*|CMake Error.*\n?.*", log.read_text("utf-8", "replace"))
        cause = " ".join(first[0].split()) if first else "no reason given"
        raise WorkspaceError(f"CMake failed: {cause} (see {log}); mend that, {_WAY_OUT}")
