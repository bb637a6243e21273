import py_compile
import shutil
from pathlib import Path

import pytest

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.series import stack, trees
from coreml_workspace.upstream import libraries
from fake_upstream import OPS, TESTS
from sandbox import read, write


def lay_out(sandbox, tree, folder):
    native_id = stack.load(sandbox.workspace).origin.native_id
    libraries.lay_out(sandbox.workspace, native_id, tree, folder)


def test_which_paths_are_tests():
    tests = [
        "a/test/x.py",
        "a/tests/b/data.json",
        "conftest.py",
        "a/testing_reqs.py",
        "a/test_x.py",
    ]
    others = ["a/ops.py", "a/latest/x.py", "a/test", "a/contest_x.py"]
    assert list(filter(trees.is_test_path, tests + others)) == tests


def test_a_snapshot_sees_every_edit_and_leaves_the_index_alone(sandbox):
    index = sandbox.patched / ".git" / "index"
    assert (
        stack.load(sandbox.workspace).working_tree
        == sandbox.git("rev-parse", "HEAD^{tree}").strip()
    )
    sandbox.edit({"forced.so": "ignored, but added"})
    sandbox.git("add", "--force", "forced.so")
    before = index.read_bytes()
    for digit in "123":  # the same size, within the same second
        sandbox.edit({"new.py": digit, "setup.py": digit, "forced.so": digit})
        tree = stack.load(sandbox.workspace).working_tree
        shown = sandbox.git(
            "show", *(f"{tree}:{name}" for name in ("new.py", "setup.py", "forced.so"))
        )
        assert shown == digit * 3
    assert index.read_bytes() == before


def test_tests_are_added_changed_and_removed_over_other_sources(sandbox):
    sandbox.edit({TESTS: None, "coremltools/test/__init__.py": "changed = 1\n"})
    tree = trees.with_tests_of(sandbox.workspace, "pin", stack.load(sandbox.workspace).working_tree)
    assert sandbox.git("diff", "--name-status", "--no-renames", "pin", tree).split() == [
        *("M", "coremltools/test/__init__.py", "D", TESTS, "A", "coremltools/test/test_pad.py"),
    ]


@pytest.mark.parametrize("index", ["kept", "damaged", "lost"])
def test_a_checkout_heals(sandbox, tmp_path, index):
    folder = tmp_path / "scratch"
    lay_out(sandbox, "HEAD", folder)
    write(
        folder,
        {OPS: "edited", TESTS: None, "coremltools/stray/x.so": "", "coremltools/libnative.so": ""},
    )
    if index == "damaged":
        write(folder, {"__pycache__/index": "nonsense"})
    elif index == "lost":
        shutil.rmtree(folder / "__pycache__")
    lay_out(sandbox, "HEAD", folder)
    assert read(folder / "coremltools") == sandbox.sources()


def test_a_checkout_keeps_only_the_bytecode_of_unchanged_files(sandbox, tmp_path):
    folder = tmp_path / "scratch"
    lay_out(sandbox, "pin", folder)
    changed, unchanged = (Path(py_compile.compile(folder / name)) for name in (OPS, TESTS))
    written = (folder / TESTS).stat().st_mtime_ns
    lay_out(sandbox, "HEAD", folder)
    assert (changed.exists(), unchanged.exists()) == (False, True)
    assert (folder / TESTS).stat().st_mtime_ns == written


def test_trailers_are_read_and_kept_out_of_the_body(sandbox):
    trailers = "depends-on: fix-pad.patch, fix-conv\nRelated: one\n  two\nSigned-off-by: Me <m@x>"
    sandbox.commit(f"Subject\n\nWhy.\n\n{trailers}", sandbox.with_result("pool", "1"))
    patch = stack.load(sandbox.workspace).patches[-1]
    assert patch.body == "Why.\n\nSigned-off-by: Me <m@x>"
    assert {key: values for key, values in patch.trailers.items() if values} == {
        "Depends-On": ["fix-pad", "fix-conv"],
        "Related": ["one two"],
    }


def test_a_patch_is_replayed_with_only_what_it_depends_on(sandbox):
    workspace = sandbox.workspace
    sandbox.commit("Fix pool", sandbox.with_result("pool", "'pool'"))
    sandbox.commit("More\n\nDepends-On: fix-conv", sandbox.with_result("conv", "'more'"))
    commits = stack.load(workspace).patches
    needed = stack.with_dependencies(commits, "more")
    assert [patch.slug for patch in needed] == ["fix-pad", "fix-conv", "more"]
    ops = sandbox.git("show", f"{stack.load(workspace).replay(needed)[-1]}:{OPS}")
    assert ("'more'" in ops, "'pool'" in ops) == (True, False)
    with pytest.raises(WorkspaceError, match=f"more, with only its Depends-On, conflicts in {OPS}"):
        stack.load(workspace).replay(needed[-1:])
