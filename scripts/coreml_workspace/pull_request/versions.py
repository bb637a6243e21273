"""Finds the version of a pull request that was sent before, and compares the new one with it."""

from dataclasses import dataclass

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, git_bytes, try_git
from coreml_workspace.output import note
from coreml_workspace.pull_request import branch
from coreml_workspace.series import progress
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack
from coreml_workspace.upstream import history


@dataclass(frozen=True)
class Version:
    tip: str
    label: str
    remote: str | None = None
    """The remote of .work/patched that git saw it pushed to."""
    is_public: bool = False
    """Whether it is known to be in the fork. The tool never pushes, so it does not always know."""


def last_sent(built: Stack, patch: Patch) -> Version | None:
    """Go by a push that git remembers, or else the pull request, or else the last `pr`."""
    workspace = built.workspace
    number = progress.status_of(patch).number_in(config.load(workspace).pin.repository)
    listing = ("for-each-ref", "--format=%(objectname) %(refname)", f"refs/remotes/*/{patch.slug}")
    if pushed := git(workspace.patched, *listing).split():
        remote = pushed[1].split("/")[2]
        return Version(pushed[0], f"what you pushed to {remote}", remote, is_public=True)
    if number and built.origin.source == "submodule":
        try:
            tip = history.fetch_pull_request(workspace, number)
            return Version(tip, f"pull request {number} as it is", is_public=True)
        except WorkspaceError as error:
            note(f"What was sent is not known for sure: {error}")
    earlier = branch.earlier_version(workspace, patch.slug)
    return Version(earlier, "the version that `pr` prepared before") if earlier else None


def range_diff(built: Stack, old: str, new: str) -> bytes:
    repo = built.workspace.patched
    # Two sdists share no history: each is a commit with no parent.
    base = try_git(repo, "merge-base", old, built.pin_commit)
    base = base or git(repo, "rev-list", "--max-parents=0", old)
    # Git's own threshold takes a small patch that was reworked for another patch.
    options = ("--no-color", "--no-notes", "--creation-factor=999")
    return git_bytes(repo, "range-diff", *options, f"{base}..{old}", f"{built.pin_commit}..{new}")
