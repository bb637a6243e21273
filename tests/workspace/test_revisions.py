"""The two sides of a review, from a local repository with upstream's kinds of refs."""

import pytest

import fake_upstream
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.series import stack
from coreml_workspace.upstream import revisions
from fake_upstream import OPS
from sandbox import git, publish, write

SUBMODULE = ("build", "--source", "submodule", "--native", "wheel")


def open_pull_request(sandbox, remote, *results, function="pool"):
    """Number 7, with a commit for each result, on a main that is newer than the pin."""
    base = publish(remote, {OPS: "\n" + fake_upstream.FILES[OPS], "docs/a.md": "a\n"})
    git(remote, "switch", "--create", "feature")
    for result in results:
        publish(remote, sandbox.with_result(function, result, remote), f"Return {result}")
    git(remote, "update-ref", "refs/pull/7/head", "HEAD")
    git(remote, "switch", "main")
    publish(remote, {"later.txt": ""})
    return base


def changes(sandbox, comparison):
    """The lines that the comparison adds. Each patch must stand on the one before."""
    ids = [comparison.base, *(patch.id for patch in comparison.patches)]
    assert sandbox.git("rev-parse", *(f"{id}^@" for id in ids[1:])).split() == ids[:-1]
    diff = sandbox.git("diff", comparison.base, comparison.tip).splitlines()
    return [line[1:].strip() for line in diff if line[0] == "+" and line[:3] != "+++"]


def untouched(sandbox):
    return sandbox.sources(), sandbox.git("for-each-ref", "refs/heads", "refs/tags")


@pytest.mark.parametrize("source", ["sdist", "submodule"])
def test_a_pull_request_stands_on_its_own_base(sandbox, remote, source):
    if source == "submodule":
        sandbox.run(*SUBMODULE)
    base, before = open_pull_request(sandbox, remote, "1", "2"), untouched(sandbox)
    built = stack.load(sandbox.workspace)
    found = revisions.of_pull_request(built, 7)
    assert (found.base, found.base_label) == (base, f"upstream's main at {base[:7]}")
    assert (found.label, found.notes) == (f"pull request 7 at {found.tip[:7]}", ())
    assert [patch.slug for patch in found.patches] == ["return-1", "return-2"]
    assert changes(sandbox, found) == ["return 2"]
    assert untouched(sandbox) == before
    with pytest.raises(WorkspaceError, match=r"refs/pull/8/head.*check the number"):
        revisions.of_pull_request(built, 8)

    remote.rename(remote.with_name("out of reach"))
    offline = revisions.of_pull_request(built, 7)
    assert (offline.base, offline.tip) == (found.base, found.tip)
    assert "could not be fetched" in offline.notes[0]
    with pytest.raises(WorkspaceError, match=r"the network.*test --patch 8\.patch"):
        revisions.of_pull_request(built, 8)


def test_a_pull_request_that_has_merged_main_shows_only_its_own_change(sandbox, remote):
    open_pull_request(sandbox, remote, "1")
    git(remote, "switch", "feature")
    git(remote, "merge", "main")
    git(remote, "update-ref", "refs/pull/7/head", "HEAD")
    git(remote, "switch", "main")
    found = revisions.of_pull_request(stack.load(sandbox.workspace), 7)
    assert found.base == git(remote, "rev-parse", "main").strip()
    assert changes(sandbox, found) == ["return 1"]


@pytest.mark.parametrize("way", ["--squash", "--no-ff"])
def test_a_merged_pull_request_says_so_and_keeps_its_base(sandbox, remote, way):
    base = open_pull_request(sandbox, remote, "1", "2")
    git(remote, "merge", way, "--no-commit", "feature")
    merge = publish(remote, {}, "Fix pool (#7)")
    found = revisions.of_pull_request(stack.load(sandbox.workspace), 7)
    assert (found.base, changes(sandbox, found)) == (base, ["return 2"])
    assert found.notes == (f"Pull request 7 is already merged, as {merge[:7]}.",)


def test_refs_resolve_here_then_in_the_submodule(sandbox, remote):
    base = open_pull_request(sandbox, remote, "1")
    with pytest.raises(WorkspaceError, match="need the submodule"):
        revisions.of_ref(stack.load(sandbox.workspace), "feature")
    sandbox.run(*SUBMODULE)
    built = stack.load(sandbox.workspace)

    series = revisions.of_ref(built, "HEAD")
    assert (series.base, series.patches) == (built.pin_commit, tuple(built.patches))
    assert series.base_label == f"the pin (1.0 at {built.pin_commit[:7]})"
    assert changes(sandbox, revisions.of_ref(built, "fix-conv", "fix-pad")) == ["return pad(x)"]
    feature = revisions.of_ref(built, "feature")
    assert (feature.base, changes(sandbox, feature)) == (base, ["return 1"])
    on_main = revisions.of_ref(built, "main")
    assert (on_main.base, on_main.base_label) == (base, f"its parent, {base[:7]}")
    assert changes(sandbox, revisions.of_ref(built, "pin", "HEAD")) == ["return x", "return x"]
    for ref in ("absent", "--all"):
        with pytest.raises(WorkspaceError, match="is not a commit"):
            revisions.of_ref(built, ref)


def test_a_release_is_fetched_as_an_sdist(sandbox):
    fake_upstream.release(sandbox.downloads, "0.9")
    built = stack.load(sandbox.workspace)
    found = revisions.of_ref(built, "1.0", "0.9")
    assert (found.base_label, found.label) == ("coremltools 0.9", "the pin (1.0 at 1111111)")
    assert changes(sandbox, found) == ['__version__ = "1.0"']
    assert "its wheel's native libraries suit it" in found.notes[0]
    assert revisions.of_ref(built, "0.9").base == built.pin_commit
    with pytest.raises(WorkspaceError, match="give `--base REF`"):
        revisions.of_ref(built, "pin")
    with pytest.raises(WorkspaceError, match="has the same files as"):
        revisions.of_ref(built, "HEAD", "saved")


def test_a_file_that_does_not_fit_the_pin_finds_the_commit_that_it_was_made_on(sandbox, remote):
    base = publish(remote, sandbox.with_result("pool", "'newer'", remote))
    write(remote, sandbox.with_result("pool", "'theirs'", remote))
    write(sandbox.root, {"7.diff": git(remote, "diff")})
    publish(remote, sandbox.with_result("pool", "'newest'", remote))
    with pytest.raises(WorkspaceError, match=r"does not apply.*test --pr N"):
        revisions.of_file(stack.load(sandbox.workspace), sandbox.root / "7.diff")
    sandbox.run(*SUBMODULE)
    found = revisions.of_file(stack.load(sandbox.workspace), sandbox.root / "7.diff")
    assert (found.base, changes(sandbox, found)) == (base, ["return 'theirs'"])
    assert "does not fit the pin" in found.notes[0]


def test_rivals_are_brought_onto_one_base(sandbox, remote):
    open_pull_request(sandbox, remote, "x + x", function="pad")
    git(remote, "switch", "feature")
    git(remote, "update-ref", "refs/pull/7/head", publish(remote, {"docs/a.md": "b\n"}))
    git(remote, "switch", "main")
    built = stack.load(sandbox.workspace)
    ours, theirs = revisions.rivals(built, "fix-conv", revisions.of_pull_request(built, 7))
    assert ours.base == theirs.base == built.pin_commit
    assert (ours.label, changes(sandbox, theirs)) == ("fix-conv with fix-pad", ["return x + x"])
    assert "docs/a.md are left out" in theirs.notes[0]


def test_a_rival_that_needs_a_newer_main_takes_our_patch_there(sandbox, remote):
    base = publish(remote, sandbox.with_result("pool", "'newer'", remote))
    git(remote, "switch", "--detach")
    head = publish(remote, sandbox.with_result("pool", "'theirs'", remote))
    git(remote, "update-ref", "refs/pull/7/head", head)
    git(remote, "switch", "main")
    built = stack.load(sandbox.workspace)
    ours, theirs = revisions.rivals(built, "fix-pad", revisions.of_pull_request(built, 7))
    assert ours.base == theirs.base == base
    assert changes(sandbox, ours)[0] == "return 2 * x"
