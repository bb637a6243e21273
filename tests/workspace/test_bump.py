import re

import pytest

import ab_sandbox
import fake_upstream
from coreml_workspace import config
from coreml_workspace.series import stack
from coreml_workspace.upstream import submodule
from fake_upstream import OPS, function
from sandbox import Sandbox, git, write

NEW_COMMIT = "2" * 40
BUMP = ("bump", "2.0", "--commit", NEW_COMMIT, "--no-test")


def release(sandbox, pad="x", conv="x", files=None):
    """Version 2.0, in which every line has moved."""
    ops = '"""Ops."""\n\n\n' + function("pad", pad) + function("pool", "x") + function("conv", conv)
    return fake_upstream.release(sandbox.downloads, "2.0", {OPS: ops, **(files or {})})


def recorded(sandbox):
    return sandbox.patches(), sandbox.sources(), sandbox.workspace.config.read_bytes()


def test_pin_gitlink_and_trees_move_and_the_patches_keep_their_bytes(sandbox, fresh_clone):
    git(sandbox.root, "init")
    git(sandbox.root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},upstream")
    sdist, wheel = release(sandbox)
    patches = sandbox.patches()
    sandbox.run(*BUMP)
    pin = config.load(sandbox.workspace).pin
    assert (pin.version, pin.commit, pin.sdist) == ("2.0", NEW_COMMIT, sdist)
    assert pin.wheels == {fake_upstream.TAG: wheel}
    assert "# moved by bump" in sandbox.workspace.config.read_text()
    assert submodule.gitlink(sandbox.workspace) == NEW_COMMIT
    assert sandbox.patches() == patches
    assert sandbox.sources()["libnative.so"] == b"machine code of 2.0"
    assert b"2.0" in (sandbox.workspace.main / "coremltools/version.py").read_bytes()
    assert fresh_clone(sandbox).sources() == sandbox.sources()
    assert "Nothing to bump" in sandbox.run(*BUMP)


def test_a_merged_patch_is_dropped_and_not_applied_to_a_look_alike(sandbox):
    test = {"coremltools/test/test_pad.py": sandbox.sources()["test/test_pad.py"].decode()}
    release(sandbox, pad="2 * x", files=test)
    assert "upstream has fix-pad" in sandbox.run(*BUMP)
    assert sandbox.patches().keys() == {"series", "fix-conv.patch"}
    assert sandbox.sources()["ops.py"].count(b"2 * x") == 1
    assert b"Depends-On" not in sandbox.patches()["fix-conv.patch"]


def test_a_patch_whose_fault_upstream_mended_another_way_is_named(make_sandbox):
    sandbox = make_sandbox(ab_sandbox.FILES)
    ab_sandbox.commit_fix(sandbox)
    sandbox.run("save")
    mended = fake_upstream.FILES[OPS] + "def pad(x):\n    return x + x\n"
    fake_upstream.release(sandbox.downloads, "2.0", {**ab_sandbox.FILES, OPS: mended})
    assert "The tests of fix-pad now pass without it" in sandbox.run(*BUMP[:-1])
    assert "fix-pad.patch" in sandbox.patches()


@pytest.fixture
def conflicted(sandbox):
    release(sandbox, conv="-x")
    before = recorded(sandbox)
    output = sandbox.run(*BUMP, status=1)
    assert f"fix-conv conflicts with the new pin in:\n  .work/bump/{OPS}" in output
    assert recorded(sandbox) == before
    return sandbox


def resolve(sandbox):
    folder = sandbox.workspace.work / "bump"
    git(folder, "checkout", "HEAD", "--", OPS)
    write(folder, sandbox.with_result("conv", "-pad(x)", folder))
    git(folder, "add", OPS)


def test_a_conflict_stops_until_it_is_resolved(conflicted, fresh_clone):
    for verb in ("build", "save"):
        assert "a bump is in progress" in conflicted.refused(verb)
    git(conflicted.workspace.work / "bump", "add", OPS)
    assert "still has a conflict" in conflicted.refused("bump", "--continue")
    resolve(conflicted)
    conflicted.run(*BUMP, status=1)  # asking again must not undo the resolution
    assert "updated patches/fix-conv.patch" in conflicted.run("bump", "--continue", "--no-test")
    assert b"return -pad(x)" in fresh_clone(conflicted).sources()["ops.py"]
    assert stack.load(conflicted.workspace).origin.version == "2.0"


def test_abort_changes_nothing_and_keeps_the_resolution(conflicted):
    before = recorded(conflicted)
    resolve(conflicted)
    conflicted.run("bump", "--abort")
    assert recorded(conflicted) == before
    assert "Up to date" in conflicted.run("build")
    assert "-pad(x)" in conflicted.git("log", "--patch", "--glob=refs/backup")


def test_work_done_during_a_bump_is_not_overwritten(conflicted):
    resolve(conflicted)
    conflicted.edit(conflicted.with_result("pool", "1"))
    assert "uncommitted edits" in conflicted.refused("bump", "--continue")


def test_a_release_whose_libraries_fail_moves_nothing(sandbox):
    release(sandbox, files={"coremltools/libmodelpackage.py": "raise ImportError"})
    before = recorded(sandbox)
    assert "libraries do not work" in sandbox.refused(*BUMP)
    assert recorded(sandbox) == before


def test_a_target_that_cannot_be_found_is_explained(sandbox):
    assert "build --source submodule" in sandbox.refused("bump", "main")
    assert "bump 2.0 --commit ID" in sandbox.refused("bump", "2.0")
    assert "pip could not fetch coremltools-2.0.tar.gz" in sandbox.refused(*BUMP)
    assert "Up to date" in sandbox.run("build")


@pytest.mark.parametrize("ending", ["--continue", "--abort"])
def test_the_workspace_can_be_renamed_during_a_conflict(conflicted, tmp_path, ending):
    moved = Sandbox(conflicted.root.rename(tmp_path / "renamed"))
    moved.git("worktree", "prune")
    resolve(moved)
    moved.run("bump", ending, "--no-test")
    assert "-pad(x)" in moved.git("log", "--patch", "--all")
    assert moved.git("worktree", "list").count("\n") == 1


def test_work_may_be_a_link_to_another_disk(sandbox, tmp_path):
    sandbox.workspace.work.symlink_to(sandbox.workspace.work.rename(tmp_path / "disk"))
    release(sandbox, conv="-x")
    sandbox.run(*BUMP, status=1)
    resolve(sandbox)
    sandbox.run("bump", "--continue", "--no-test")
    assert b"return -pad(x)" in sandbox.sources()["ops.py"]


def test_a_worktree_of_the_persons_own_named_bump_is_left_alone(sandbox, tmp_path):
    release(sandbox, conv="-x")
    sandbox.git("worktree", "add", "--detach", "../bump")
    sandbox.run("bump", "--abort")
    assert ".work/bump holds files" in sandbox.refused(*BUMP)
    sandbox.git("worktree", "move", "../bump", tmp_path / "bump")
    sandbox.run(*BUMP, status=1)
    sandbox.run("bump", "--abort")
    assert git(tmp_path / "bump", "status", "--porcelain") == ""


def test_a_merge_that_slips_into_a_look_alike_stops(sandbox):
    ops = fake_upstream.FILES[OPS].replace(
        "def conv(x):", "def conv(x):\n    ...\n\n\ndef copy(x):"
    )
    fake_upstream.release(sandbox.downloads, "2.0", {OPS: ops})
    assert "a change into copy, where it was not written" in sandbox.run(*BUMP, status=1)


def test_a_patch_merged_in_another_form_can_be_given_up_at_its_conflict(sandbox):
    release(sandbox, pad="x + x")
    assert "`bump --continue --merged fix-pad`" in sandbox.run(*BUMP, status=1)
    assert "no patch is named 'pad'" in sandbox.refused("bump", "--continue", "--merged", "pad")
    output = sandbox.run("bump", "--continue", "--merged", "fix-pad", "--no-test")
    assert "Sendable now: fix-conv" in output
    assert re.findall(rb"return (.*)", sandbox.sources()["ops.py"]) == [b"x + x", b"x", b"pad(x)"]


def test_a_rename_is_followed_but_a_real_conflict_stops_once(make_sandbox):
    mine, other = "coremltools/mine.py", {"coremltools/other.py": "_pool = 'unrelated'\n"}
    sandbox, text = make_sandbox(other), "def _pool(x):\n    a = 1\n    b = 2\n    return x\n"
    sandbox.commit("Add", {mine: text})
    sandbox.commit("Change", {mine: (text := text.replace("return x", "return x + a"))})
    again = {mine: text.replace("(x):", "(x, y):"), "coremltools/other.py": "_pool = 'still'\n"}
    sandbox.commit("Again", again)
    sandbox.run("save")
    theirs = "def _reduce(x):\n    a = 1\n    b = 2\n    return +x\n"
    fake_upstream.release(sandbox.downloads, "2.0", {**other, mine: theirs})
    assert "change conflicts" in sandbox.run(*BUMP, "--merged", "add", status=1)
    folder = sandbox.workspace.work / "bump"
    write(folder, {mine: theirs.replace("+x", "+x + a")})
    git(folder, "add", mine)
    sandbox.run("bump", "--continue", "--no-test")
    assert sandbox.sources()["mine.py"].startswith(b"def _reduce(x, y):")
    assert sandbox.sources()["other.py"] == b"_pool = 'still'\n"


def test_a_pin_that_cannot_have_the_patch_does_not_replace_it(sandbox):
    fake_upstream.release(sandbox.downloads, "2.0")
    assert "changed no file of fix-pad" in sandbox.refused(*BUMP, "--merged", "fix-pad")


def test_a_dependency_goes_with_the_pull_request_that_held_it(sandbox):
    release(sandbox, pad="x + x", conv="(pad(x))")
    sandbox.run(*BUMP, "--merged", "fix-conv")
    assert sandbox.patches() == {"series": b""}


def test_a_bump_says_which_pull_requests_need_attention(sandbox):
    sandbox.git("commit", "--amend", "--no-edit", "--trailer", "Upstream-Status: Submitted")
    sandbox.commit("Fix pool\n\nUpstream-Status: Merged", sandbox.with_result("pool", "1"))
    sandbox.run("save")
    release(sandbox, pad="x + x")
    output = sandbox.run(*BUMP, "--merged", "fix-pad")
    assert "holds commits now merged: run `pr fix-conv`" in output
    advice = re.search(r"fix-pool is marked as merged, but was carried over.*`(.*)`", output)
    sandbox.run(*advice[1].split(), "--no-test")
    assert sandbox.patches()["series"] == b"fix-conv.patch\n"


def test_what_a_dropped_patch_needed_is_handed_on(sandbox):
    sandbox.commit("Fix pool\n\nDepends-On: fix-conv", sandbox.with_result("pool", "1"))
    sandbox.run("save")
    release(sandbox, conv="pad(x)")
    sandbox.run(*BUMP)
    assert b"Depends-On: fix-pad\n" in sandbox.patches()["fix-pool.patch"]
