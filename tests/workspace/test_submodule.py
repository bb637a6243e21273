"""Upstream as a real submodule, with a real extension that CMake compiles."""

import shutil
import subprocess

import pytest

import fake_upstream
from coreml_workspace import config
from coreml_workspace.series import stack
from coreml_workspace.upstream import submodule
from fake_upstream import OPS
from sandbox import PINNED_COMMIT, git, write

NATIVE_SOURCES = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.15)
project(fake CXX)
add_library(native MODULE native.cpp)
target_include_directories(native PRIVATE ${PYTHON_INCLUDE_DIR})
if(APPLE)
  target_link_options(native PRIVATE -undefined dynamic_lookup)
endif()
set_target_properties(native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/coremltools)
""",
    "native.cpp": """\
#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "libnative", "compiled here"};
PyMODINIT_FUNC PyInit_libnative() { return PyModule_Create(&module); }
""",
}
needs_compiler = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("c++")), reason="needs CMake and a C++ compiler"
)


def publish(remote, files):
    write(remote, files)
    git(remote, "add", "--all")
    git(remote, "commit", "--message", "Upstream's own work")
    return git(remote, "rev-parse", "HEAD").strip()


@pytest.fixture
def remote(sandbox, tmp_path):
    """Upstream's repository, recorded in the sandbox as in a plain clone of this project."""
    folder = tmp_path / "remote"
    git(tmp_path, "init", "--initial-branch=main", folder)
    publish(folder, NATIVE_SOURCES)
    commit = publish(folder, fake_upstream.files_of("1.0"))
    settings = sandbox.workspace.config.read_text().replace(PINNED_COMMIT, commit)
    settings = settings.replace(config.load(sandbox.workspace).pin.repository, str(folder))
    modules = f'[submodule "upstream"]\npath = upstream\nurl = {folder}\nupdate = none\n'
    write(sandbox.root, {"workspace.toml": settings, ".gitmodules": modules})
    sandbox.workspace.upstream.mkdir()
    git(sandbox.root, "init")
    git(sandbox.root, "update-index", "--add", "--cacheinfo", f"160000,{commit},upstream")
    sandbox.run("build")
    return folder


def test_submodule_and_sdist_give_the_same_package(sandbox, remote):
    from_sdist = sandbox.sources()
    sandbox.run("build", "--source", "submodule", "--native", "wheel")
    assert sandbox.sources() == from_sdist
    assert sandbox.git("log", "pin") == git(remote, "log")
    assert "(submodule, libraries from wheel)" in sandbox.run("build")
    sandbox.run("build", "--source", "sdist")
    assert "(sdist, libraries from wheel)" in sandbox.run("build")


def test_a_workspace_without_git_clones_upstream(sandbox, remote):
    shutil.rmtree(sandbox.root / ".git")
    sandbox.run("build", "--source", "submodule", "--native", "wheel")
    assert sandbox.git("log", "pin") == git(remote, "log")


@needs_compiler
def test_libraries_are_compiled_once_until_their_sources_change(sandbox, remote):
    output = sandbox.run("build", "--source", "submodule")
    assert output.count("with CMake") == 1
    assert "100%" in output
    for tree in (sandbox.workspace.main, sandbox.patched):
        code = "from coremltools import libnative as n; print(n.__doc__, n.__file__)"
        shown = subprocess.check_output([sandbox.workspace.python, "-c", code], cwd=tree, text=True)
        assert shown == f"compiled here {tree}/coremltools/libnative.so\n"
    assert git(sandbox.workspace.upstream, "status", "--porcelain", "--ignored") == ""

    commit = publish(remote, {OPS: "\n" + fake_upstream.FILES[OPS]})
    assert "with CMake" not in sandbox.run("bump", "main", "--no-test")
    pin = config.load(sandbox.workspace).pin
    assert (pin.commit, pin.sdist, submodule.gitlink(sandbox.workspace)) == (commit, None, commit)
    assert git(sandbox.workspace.upstream, "rev-parse", "HEAD").strip() == commit
    assert "has no sdist" in sandbox.refused("build", "--source", "sdist")
    assert "Up to date" in sandbox.run("build")

    broken = publish(remote, {"native.cpp": "#include <uuid/absent.h>\n"})
    message = sandbox.refused("bump", broken, "--no-test")
    assert "the header uuid/absent.h is missing" in message
    assert "--native wheel" in message
    assert submodule.gitlink(sandbox.workspace) == commit


@needs_compiler
def test_a_missing_compiler_is_named(sandbox, remote, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-c++")
    message = sandbox.refused("build", "--source", "submodule")
    assert "no-such-c++ is not on the PATH" in message
    assert "--native wheel" in message


@pytest.mark.parametrize("options", [[], ["--source", "submodule", "--native", "wheel"]])
def test_a_release_finds_its_commit_by_its_tag(sandbox, remote, options):
    sandbox.run("build", *options)
    commit = publish(remote, fake_upstream.files_of("2.0"))
    git(remote, "tag", "--annotate", "--message", "Release", "2.0")
    publish(remote, {"later.txt": ""})
    fake_upstream.release(sandbox.downloads, "2.0")
    sandbox.run("bump", "2.0", "--no-test")
    assert (
        stack.load(sandbox.workspace).origin.commit
        == submodule.gitlink(sandbox.workspace)
        == commit
    )
