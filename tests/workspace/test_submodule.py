"""Upstream as a real submodule, with a real extension that CMake compiles."""

import shutil
import subprocess

import pytest

import fake_upstream
from coreml_workspace import config
from coreml_workspace.series import stack
from coreml_workspace.upstream import submodule
from fake_upstream import OPS
from sandbox import git, publish

needs_compiler = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("c++")), reason="needs CMake and a C++ compiler"
)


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
