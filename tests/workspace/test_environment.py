"""The Python of .work/venv, and the packages that the person adds to it."""

import ast
import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from coreml_workspace import config, environment
from coreml_workspace.environment import interpreter, versions
from coreml_workspace.environment.interpreter import Interpreter
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.upstream import cmake, sources
from coreml_workspace.workspace import Workspace
from sandbox import SCRIPTS, Sandbox

MAC = Interpreter("python", "3.12.4", "CPython", "darwin", "arm64", "15.1")
LINUX = replace(MAC, system="linux", machine="x86_64", release="2.36")


@pytest.mark.parametrize(
    ("python", "way_out"),
    [
        (replace(MAC, version="3.9.6"), r"3\.9\.6 cannot work here: use CPython 3\.11\.4 to 3\.14"),
        (replace(LINUX, version="3.11.2"), "--python"),
        (replace(LINUX, kind="free-threaded"), "use CPython"),
        (replace(LINUX, version="3.15.0"), r"no wheel for Python 3\.15.*3\.11\.4 to 3\.14"),
        (replace(LINUX, system="win32"), "WSL"),
        (replace(LINUX, release="2.17"), r"glibc 2\.28"),
        (replace(MAC, release="13.6"), r"macOS 13\.6 .arm64.: run `build --torch 2\.8\.0`"),
        (replace(MAC, release="13.6", version="3.14.0"), r"run `build --torch 2\.11\.0`"),
        (replace(MAC, machine="x86_64"), r"run `build --torch 2\.2\.2 --with 'numpy<2'`"),
        (replace(MAC, machine="x86_64", version="3.13.1"), r"to 3\.12, .* and `--torch 2\.2\.2"),
    ],
)
def test_a_python_that_cannot_work_is_told_which_would(tmp_path, monkeypatch, python, way_out):
    sandbox = Sandbox.create(tmp_path)
    shutil.rmtree(sandbox.workspace.venv)
    monkeypatch.setattr(interpreter, "probe", lambda _: python)
    (line,) = sandbox.run("build", status=2).splitlines()
    assert re.search(way_out, line)
    assert not sandbox.workspace.venv.exists()


def test_a_machine_without_upstreams_wheel_downloads_nothing(tmp_path, monkeypatch):
    sandbox = Sandbox.create(tmp_path)
    shutil.rmtree(sandbox.workspace.venv)
    running = interpreter.probe(sys.executable)
    other = replace(running, version="3.12.9" if running.minor == "3.11" else "3.11.9")
    monkeypatch.setattr(interpreter, "probe", lambda _: other)
    assert f"give --python a Python {running.minor}" in sandbox.run("build", status=2)
    assert not sandbox.workspace.venv.exists()


def test_a_path_that_is_no_python_changes_nothing(sandbox):
    for path in ("/no/such/python", shutil.which("git")):
        assert "does not run as a Python" in sandbox.refused("build", "--python", path)
    assert "Up to date" in sandbox.run("build", "--python", sys.executable)


@pytest.fixture
def pip_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(environment, "pip", lambda _, *arguments: calls.append(arguments))
    monkeypatch.setattr(environment, "_warn_of_cuda", lambda *_: None)
    return calls


def test_another_python_remakes_the_venv_and_keeps_the_choices(sandbox, pip_calls, tmp_path):
    sandbox.run("build", "--torch", "2.9.1", "--with", "torchvision")
    # The same Python under another name, and without the seconds that ensurepip takes.
    other, running = tmp_path / "python", interpreter.probe(sys.executable)
    facts = json.dumps({**vars(running), "executable": str(other)})
    other.write_text(
        f"#!/bin/sh\ncase $1 in -ESc) echo '{facts}';; *) exec '{running.executable}' \"$@\" "
        "--without-pip;; esac\n"
    )
    other.chmod(0o755)
    marker = sandbox.workspace.venv / "marker"
    marker.touch()
    pip_calls.clear()
    assert "torch 2.9.1, torchvision" in sandbox.run("build", "--python", other)
    assert not marker.exists()
    assert ("torch==2.9.1" in pip_calls[0], pip_calls[1][-1]) == (True, "torchvision")


def test_what_nox_imports_is_written_for_an_old_python():
    code = (
        "import sys, coreml_workspace.cli.nox_sessions; "
        "print(*(m.__file__ for n, m in sys.modules.items() if 'coreml_workspace' in n), sep='\\n')"
    )
    for path in subprocess.check_output([sys.executable, "-c", code], cwd=SCRIPTS).splitlines():
        source = Path(path.decode()).read_text()
        ast.parse(source, feature_version=(3, 9))
        assert " | None" not in source or "from __future__ import annotations" in source, path


def wheel(folder, name, version, requires=(), script=None):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    texts = {
        f"{name}/__init__.py": "def main(): print('released', __name__)\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script} = {name}:main\n" * bool(script),
    }
    texts[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*texts, f"{info}/RECORD"))
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in texts.items():
            archive.writestr(path, text)


def test_an_added_package_lasts_shadows_no_tree_moves_and_leaves_whole(
    sandbox, tmp_path, monkeypatch
):
    """With the real pip. pip itself stands in for the pins, which it would look up one by one."""
    index = tmp_path / "index"
    wheel(index, "frontend", "1.0", ["coremltools==0.9", "baggage"], script="front")
    wheel(index, "coremltools", "0.9")
    wheel(index, "baggage", "1.0")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    real_pip = environment.pip

    def pip(workspace, *words):
        real_pip(workspace, *dict.fromkeys("pip" if "==" in word else word for word in words))

    monkeypatch.setattr(environment, "pip", pip)
    assert "No matching distribution found for typo" in sandbox.refused("build", "--with", "typo")
    sandbox.run("build", "--with", "frontend")
    assert "Installing" not in sandbox.run("build")

    moved = Sandbox(sandbox.root.rename(tmp_path / "moved again"))
    code = "import coremltools, baggage; print(coremltools.__file__)"
    imported = subprocess.check_output([moved.workspace.python, "-Ic", code], text=True)
    assert imported == f"{moved.patched}/coremltools/__init__.py\n"
    assert subprocess.check_output(moved.workspace.venv / "bin/front") == b"released frontend\n"
    assert "Removing from .work/venv: baggage frontend" in moved.run(
        "build", "--without", "Frontend"
    )
    assert not list(moved.workspace.venv.rglob("baggage*"))
    assert str(moved.workspace.venv) in (moved.workspace.venv / "bin/activate").read_text()


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="torch 2.8.0 has no wheel")
def test_executorch_follows_torch_and_lasts_until_turned_off(sandbox, pip_calls):
    sandbox.run("build", "--executorch")
    assert "torch==2.13.0" in pip_calls[-1]
    assert pip_calls[-1][-1] == "executorch==1.4.1"
    assert "torch 2.8.0, executorch==0.7.0" in sandbox.run("build", "--torch", "2.8.0")
    assert [word for word in pip_calls[-1] if "setuptools" in word] == ["setuptools==80.10.2"]
    assert "no ExecuTorch is known to suit" in sandbox.refused("build", "--torch", "2.9.1")
    sandbox.run("build", "--no-executorch")
    pip_calls.clear()
    assert "executorch" not in sandbox.run("build")
    assert pip_calls == []


def test_what_the_tool_adds_does_not_depend_on_what_the_venv_came_with():
    added = [name for names in versions.table("executorch").values() for name in names]
    assert added
    assert [name for name in added if "==" not in name] == []


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        ("raise SystemExit('error: no such command')", "error: no such command"),
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_a_package_that_does_not_build_is_refused_with_its_own_words(
    sandbox, tmp_path, failure, cause
):
    project = tmp_path / "broken"
    project.mkdir()
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (project / "backend.py").write_text(failure)
    with pytest.raises(WorkspaceError, match=f"^pip install failed: {cause}; see .*pip.log$"):
        environment.pip(sandbox.workspace, "install", "--no-index", project)


def test_an_added_package_replaces_its_pin_until_it_is_taken_out(sandbox, pip_calls):
    pin = f"numpy=={environment.versions_of('trees')['numpy']}"
    sandbox.run("build", "--with", "numpy<2")
    assert (pin in pip_calls[-1], pip_calls[-1][-1]) == (False, "numpy<2")
    sandbox.run("build", "--without", "numpy")
    assert pin in pip_calls[-1]


@pytest.mark.parametrize("package", ["--index-url=x", "torch==2.8.0", "CoreMLTools", "a b"])
def test_what_is_no_package_to_add_is_refused(sandbox, package):
    with pytest.raises(SystemExit, match="2"):
        sandbox.run("build", f"--with={package}")


@pytest.mark.skipif(sys.platform != "linux", reason="only there does torch come with CUDA")
def test_a_cuda_download_is_announced_before_it_starts(sandbox, tmp_path, monkeypatch):
    wheel(tmp_path / "index", "torch", "2.9.0+cpu")
    wheel(tmp_path / "index", "torch", "2.9.1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    monkeypatch.setattr(environment, "pip", lambda *_: print("pip runs"))
    output = sandbox.run("build", "--torch", "2.9.1")
    assert output.index("PIP_EXTRA_INDEX_URL=https://") < output.index("pip runs")
    assert "CUDA" not in sandbox.run("build", "--torch", "2.9.0")


@pytest.mark.parametrize(("machine", "tag"), [("arm64", "11_0_arm64"), ("x86_64", "10_15_x86_64")])
def test_a_mac_builds_and_tags_as_upstream_does(machine, tag):
    python, wanted = replace(MAC, machine=machine), f"cp312-none-macosx_{tag}"
    assert cmake.wheel_tag(python) == wanted
    command = cmake.configure_command(python, None)
    assert command[:4] == ["xcrun", "--sdk", "macosx", "cmake"]
    assert "-DCMAKE_OSX_DEPLOYMENT_TARGET=12.3" in command
    assert sources.released_tag(config.load(Workspace(SCRIPTS.parent)).pin, python) == wanted
