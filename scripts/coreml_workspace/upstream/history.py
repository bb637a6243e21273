"""Upstream's commits beyond the pin, brought into .work/patched under refs/upstream/."""

import re

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import GitError, git, is_ancestor, personal_git, resolve
from coreml_workspace.output import note
from coreml_workspace.series import repository
from coreml_workspace.upstream import submodule
from coreml_workspace.workspace import Workspace

_MAIN = "refs/upstream/main"
_MAIN_IN_THE_SUBMODULE = ("refs/remotes/upstream/main", "refs/remotes/origin/main")


def pull_request_ref(number: int) -> str:
    return f"refs/upstream/pull/{number}"


def fetch_pull_request(workspace: Workspace, number: int) -> str:
    """Fetch its head, which is returned, and upstream's main."""
    pin, ref = config.load(workspace).pin, pull_request_ref(number)
    # What the submodule has need not come over the network again.
    has_history = main(workspace) or resolve(workspace.patched, pin.commit)
    history = "" if has_history else ", with upstream's whole history this once"
    note(f"Fetching pull request {number} from {pin.repository}{history}")
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
    refspecs = (f"+refs/pull/{number}/head:{ref}", f"+HEAD:{_MAIN}")
    try:
        personal_git(workspace.patched, "fetch", *options, "--", pin.repository, *refspecs)
    except GitError as error:
        if f"refs/pull/{number}/head" in error.stderr:
            raise WorkspaceError(
                f"{pin.repository} has no pull request {number}: check the number"
            ) from None
        raise WorkspaceError(
            f"cannot fetch pull request {number} from {pin.repository} ({error.cause}): check the "
            f"network, or get its .patch another way and run `test --patch {number}.patch`"
        ) from None
    return git(workspace.patched, "rev-parse", ref)


def main(workspace: Workspace) -> str | None:
    """Upstream's main as last seen, here or in the submodule. The network is not asked."""
    newest = resolve(workspace.patched, _MAIN)
    for name in _MAIN_IN_THE_SUBMODULE:
        found = submodule.borrow(workspace, name)
        if (
            found
            and found != newest
            and (not newest or is_ancestor(workspace.patched, newest, found))
        ):
            newest = found
            repository.set_ref(workspace, _MAIN, newest)
    return newest


def merged_pull_requests(workspace: Workspace, revisions: str) -> dict[int, str]:
    """The commit that merged each pull request, by the subject that GitHub gives such a commit."""
    log = git(workspace.patched, "log", "--first-parent", "--format=%H %s", revisions, "--")
    found = re.findall(r"^(\w+) (?:Merge pull request #(\d+) .*|.*\(#(\d+)\))$", log, re.MULTILINE)
    return {int(merged or squashed): commit for commit, merged, squashed in found}
