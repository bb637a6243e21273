"""Upstream as a real submodule, with a real extension that CMake compiles."""

import shutil
import subprocess
import sys

import pytest

import fake_upstream
from coreml_workspace import config
from coreml_workspace.series import stack
from coreml_workspace.upstream import libraries, native_sources, revisions, sources, submodule
from fake_upstream import OPS
from sandbox import git, publish

needs_compiler = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("c++")), reason="needs CMake and a C++ compiler"
)


def loaded(sandbox, tree):
    code = "from coremltools import libnative as n; print(n.__doc__, n.__file__)"
    return subprocess.check_output([sandbox.workspace.python, "-c", code], cwd=tree, text=True)


def changed_cpp(text):
    return {"native.cpp": fake_upstream.NATIVE_SOURCES["native.cpp"].replace("compiled here", text)}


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
    assert "2 files to compile" in output
    assert "1 of 2, about 1 minute left" in output
    assert "--native wheel" in output
    for tree in (sandbox.workspace.main, sandbox.patched):
        assert loaded(sandbox, tree) == f"compiled here {tree}/coremltools/libnative.so\n"
    assert git(sandbox.workspace.upstream, "status", "--porcelain", "--ignored") == ""

    commit = publish(remote, {OPS: "\n" + fake_upstream.FILES[OPS], "README.md": "News"})
    assert "with CMake" not in sandbox.run("bump", "main", "--no-test")
    pin = config.load(sandbox.workspace).pin
    assert (pin.commit, pin.sdist, submodule.gitlink(sandbox.workspace)) == (commit, None, commit)
    assert git(sandbox.workspace.upstream, "rev-parse", "HEAD").strip() == commit
    assert "has no sdist" in sandbox.refused("build", "--source", "sdist")
    assert "Up to date" in sandbox.run("build")

    broken = publish(remote, {"native.cpp": "#include <uuid/absent.h>\n"})
    message = sandbox.refused("bump", broken, "--no-test")
    assert "uuid/absent.h" in message
    assert "--native wheel" in message
    assert submodule.gitlink(sandbox.workspace) == commit


@needs_compiler
def test_a_patch_to_cpp_is_compiled_for_the_patched_tree_alone(sandbox, remote):
    log, ccache = sandbox.root / "ccache.log", sandbox.workspace.venv / "bin" / "ccache"
    ccache.write_text(f'#!/bin/sh\necho "$@" >> \'{log}\'\nexec "$@"\n')
    ccache.chmod(0o755)
    sandbox.run("build", "--source", "submodule")
    assert "native.cpp" in log.read_text()
    sandbox.edit(changed_cpp("patched"))
    assert sandbox.run("build").count("with CMake") == 1
    assert loaded(sandbox, sandbox.patched).startswith("patched ")
    assert loaded(sandbox, sandbox.workspace.main).startswith("compiled here ")
    assert "with CMake" not in sandbox.run("build")
    if sys.platform != "darwin":
        sandbox.edit({"coremlpython/Proxy.mm": ""})
        assert "coremlpython/ compiles only on macOS" in sandbox.run("build")
    sandbox.git("stash", "--include-untracked")
    assert "with CMake" not in sandbox.run("build")
    assert loaded(sandbox, sandbox.patched).startswith("compiled here ")


def test_with_a_wheels_libraries_changed_cpp_has_none(sandbox, remote):
    sandbox.run("build", "--source", "submodule", "--native", "wheel")
    sandbox.edit(changed_cpp("patched"))
    assert "native.cpp is changed, but the native libraries are the pin's" in sandbox.run("build")
    built = stack.load(sandbox.workspace)
    assert sources.libraries_for(built, built.working_tree) is None
    assert sources.libraries_for(built, "HEAD") == built.origin.native_id


def test_without_the_submodule_each_tree_gets_the_wheel_that_suits_it(sandbox, remote):
    git(remote, "switch", "--detach")
    for number, files in enumerate(({"coremltools/new.py": ""}, changed_cpp("theirs")), 1):
        git(remote, "update-ref", f"refs/pull/{number}/head", publish(remote, files))
    git(remote, "switch", "main")
    fake_upstream.release(sandbox.downloads, "0.9")
    built = stack.load(sandbox.workspace)
    tips = [revisions.of_pull_request(built, number).tip for number in (1, 2)]
    assert [sources.libraries_for(built, tip) for tip in tips] == [built.origin.native_id, None]
    older = sources.libraries_for(built, revisions.of_ref(built, "0.9").tip)
    library = libraries.folder(sandbox.workspace, older) / "coremltools/libnative.so"
    assert library.read_text() == "machine code of 0.9"


def test_which_paths_the_native_build_reads():
    read = [
        "CMakeLists.txt",
        "deps/kmeans1d/kmeans1d/core.py",
        "mlmodel/format/Model.proto",
        "coremlpython/exported_symbols_osx.ver",
        "new/folder/file.cpp",
    ]
    others = ["README.md", "deps/README.md", "docs-guides/a.cpp", "mlmodel/tests/a.cpp", OPS]
    assert list(filter(native_sources.is_native_source, read + others)) == read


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
