"""Whatever the person has put into the workspace, or told git, nothing of theirs is destroyed."""

import shutil

import pytest

import fake_upstream
from coreml_workspace.series import stack
from fake_upstream import OPS
from sandbox import write

BUMP = ("bump", "2.0", "--commit", "2" * 40, "--no-test")


@pytest.mark.parametrize("flag", ["assume-unchanged", "skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_unsaved_work(sandbox, flag):
    sandbox.git("update-index", f"--{flag}", OPS)
    assert sandbox.run("status").endswith("Unsaved: nothing\n")
    sandbox.edit(sandbox.with_result("pool", "'mine'"))
    assert f"uncommitted {OPS} (hidden from git: `git update-index --no-{flag}`)" in sandbox.run(
        "status"
    )
    assert "'mine'" in sandbox.git("show", f"{stack.load(sandbox.workspace).working_tree}:{OPS}")
    assert sandbox.git("status", "--porcelain") == ""  # the flag is still theirs
    write(sandbox.root, {"patches/series": "fix-pad.patch\n"})
    assert "--set-aside" in sandbox.refused("build")
    sandbox.run("build", "--set-aside")
    assert b"'mine'" not in sandbox.sources()["ops.py"]
    assert "'mine'" in sandbox.git("log", "--patch", "--glob=refs/backup")


def test_files_that_a_sparse_checkout_leaves_out_are_not_deleted_ones(sandbox):
    sandbox.git("update-index", "--refresh")
    sandbox.git("sparse-checkout", "set", "--no-cone", "/coremltools/")
    assert not (sandbox.patched / "setup.py").exists()
    tree = stack.load(sandbox.workspace).working_tree
    assert tree == sandbox.git("rev-parse", "HEAD^{tree}").strip()
    assert sandbox.run("status").endswith("Unsaved: nothing\n")


def test_an_ignored_source_file_is_named_and_never_overwritten(sandbox):
    sandbox.commit("Add a file", {"coremltools/local.py": "theirs = 1\n"})
    sandbox.run("save")
    listed = sandbox.patches()["series"]
    write(sandbox.root, {"patches/series": "fix-pad.patch\n"})
    sandbox.run("build")
    sandbox.edit({".git/info/exclude": "local.py\n*.so\n", "coremltools/local.py": "mine = 1\n"})
    assert "Ignored: coremltools/local.py, which no patch" in sandbox.run("status")
    write(sandbox.root, {"patches/series": listed})
    assert "local.py, which git ignores, is in the way" in sandbox.refused("build", "--set-aside")


def test_the_persons_own_libraries_stay_and_the_tools_are_replaced(sandbox):
    assert "Ignored" not in sandbox.run("status")
    sandbox.edit({"coremltools/libmine.so": "mine"})
    shutil.rmtree(sandbox.workspace.work / "native")
    fake_upstream.release(sandbox.downloads, "2.0")
    sandbox.run(*BUMP)
    assert sandbox.sources()["libnative.so"] == b"machine code of 2.0"

    sandbox.edit({"coremltools/libnative.so": "my debug build"})
    assert "libnative.so is your own, and stays" in sandbox.run("build")
    sources = sandbox.sources()
    assert (sources["libmine.so"], sources["libnative.so"]) == (b"mine", b"my debug build")
    assert sandbox.run("status").count("which no patch or backup holds") == 2


def test_notes_below_the_dashes_outlive_a_change_and_a_new_name(sandbox, fresh_clone):
    path, notes = (
        sandbox.workspace.patches / "fix-conv.patch",
        "v2: asked for in review\n\n- a list",
    )
    stat = f" {OPS} | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n"
    path.write_text(path.read_text().replace("diff --git", f"---\n{notes}\n\n{stat}\ndiff --git"))
    sandbox.run("build")
    sandbox.edit(sandbox.with_result("conv", "1"))
    sandbox.git("commit", "--all", "--amend", "--no-edit", "--trailer", "Patch-Name: conv")
    sandbox.run("save")
    assert f"\n---\n{notes}\n\ndiff --git".encode() in sandbox.patches()["conv.patch"]
    assert "review" not in fresh_clone(sandbox).git("log")


def test_deleted_tags_come_back(sandbox):
    before = sandbox.git("rev-parse", "pin", "saved")
    sandbox.git("tag", "--delete", "pin", "saved")
    assert "Up to date" in sandbox.run("build")
    assert sandbox.git("rev-parse", "pin", "saved") == before
