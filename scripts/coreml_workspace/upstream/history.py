"""Brings upstream's commits beyond the pin into .work/patched, under refs/upstream/."""

import re

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import GitError, git, is_ancestor, resolve, user_git
from coreml_workspace.output import note
from coreml_workspace.series import repository
from coreml_workspace.upstream import submodule
from coreml_workspace.workspace import Workspace

_MAIN = "refs/upstream/main"
_MAIN_IN_THE_SUBMODULE = ("refs/remotes/upstream/main", "refs/remotes/origin/main")


def pull_request_ref(number: int) -> str:
    return f"refs/upstream/pull/{number}"


def fetch_pull_request(workspace: Workspace, number: int) -> str:
    """Fetch a pull request and upstream's main, and return the pull request's head."""
    pin, ref = config.load(workspace).pin, pull_request_ref(number)
    # What the submodule has need not come over the network again.
    has_history = main(workspace) or resolve(workspace.patched, pin.commit)
    history = "" if has_history else ", with upstream's whole history this once"
    note(f"Fetching pull request {number} from {pin.repository}{history}")
    options = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
    refspecs = (f"+refs/pull/{number}/head:{ref}", f"+HEAD:{_MAIN}")
    try:
        user_git(workspace.patched, "fetch", *options, "--", pin.repository, *refspecs)
    except GitError as error:
        raise WorkspaceError(
            f"cannot fetch pull request {number} from {pin.repository} ({error.cause}): check the "
            f"number and the network, or download its .patch and run `test --patch {number}.patch`"
        ) from None
    return git(workspace.patched, "rev-parse", ref)


def main(workspace: Workspace) -> str | None:
    """Return upstream's main as last seen, here or in the submodule, without the network."""
    newest = resolve(workspace.patched, _MAIN)
    for name in _MAIN_IN_THE_SUBMODULE:
        found = submodule.copy_commit(workspace, name)
        if found and (not newest or is_ancestor(workspace.patched, newest, found)):
            newest = found
            repository.set_ref(workspace, _MAIN, newest)
    return newest


def merged_pull_requests(workspace: Workspace, revisions: str) -> dict[int, str]:
    """Find the commit that merged each pull request, by the subject that GitHub gives it."""
    log = git(workspace.patched, "log", "--first-parent", "--format=%H %s", revisions, "--")
    found = re.findall(r"^(\w+) (?:Merge pull request #(\d+) .*|.*\(#(\d+)\))$", log, re.MULTILINE)
    return {int(merged or squashed): commit for commit, merged, squashed in found}
