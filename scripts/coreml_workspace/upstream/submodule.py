"""Reads and moves the submodule in upstream/. Nothing is edited or built there."""

from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import GitError, git, resolve, user_git
from coreml_workspace.output import note
from coreml_workspace.series import repository
from coreml_workspace.workspace import Workspace


def is_checked_out(workspace: Workspace) -> bool:
    return (workspace.upstream / ".git").exists()


def gitlink(workspace: Workspace) -> str | None:
    """Return the commit that the workspace's repository records. A ZIP or `init` has none."""
    try:
        entry = user_git(workspace.root, "ls-files", "--stage", "--", "upstream").split()
    except GitError:
        return None
    return entry[1] if entry[:1] == ["160000"] else None


def check_out(workspace: Workspace, pin: Pin) -> None:
    note(f"Cloning {pin.repository} into upstream/")
    try:
        if gitlink(workspace):
            # --checkout outranks `update = none`, which spares everyone else this clone.
            user_git(workspace.root, "submodule", "update", "--init", "--checkout", "upstream")
        else:
            user_git(workspace.root, "clone", "--", pin.repository, "upstream")
            user_git(workspace.upstream, "checkout", "--detach", pin.commit)
    except GitError as error:
        raise WorkspaceError(f"{error}; without --source, `build` uses the sdist") from None


def fetch(workspace: Workspace, pin: Pin, revision: str) -> str:
    """Fetch `revision` from upstream into the submodule, and return its commit."""
    known = resolve(workspace.upstream, revision)
    if known and known.startswith(revision):
        return known
    try:
        user_git(workspace.upstream, "fetch", "--no-tags", "--", pin.repository, revision)
    except GitError as error:
        raise WorkspaceError(
            f"cannot fetch {revision!r} from {pin.repository}: give a release, a branch or a full "
            f"commit id, and check the network ({error})"
        ) from None
    return git(workspace.upstream, "rev-parse", "FETCH_HEAD^{commit}")


def commit_of_pin(workspace: Workspace, pin: Pin) -> str:
    """Bring the pin and its history into .work/patched."""
    fetch(workspace, pin, pin.commit)
    _copy(workspace, pin.commit)
    repository.set_ref(workspace, "refs/upstream/fetched", pin.commit)  # The next fetch is shorter.
    return pin.commit


def copy_commit(workspace: Workspace, revision: str) -> str | None:
    """Copy a commit from the submodule, if it has it, into .work/patched, and return its id."""
    found = resolve(workspace.upstream, revision) if is_checked_out(workspace) else None
    if found:
        _copy(workspace, found)
    return found


def _copy(workspace: Workspace, commit_id: str) -> None:
    options = ("--no-tags", "--update-shallow", "--no-write-fetch-head")
    git(workspace.patched, "fetch", *options, workspace.upstream, commit_id)


def move(workspace: Workspace, commit_id: str) -> None:
    """Point the checkout, if there is one, and the gitlink, if there is one, at a commit."""
    if is_checked_out(workspace) and resolve(workspace.upstream, "HEAD") != commit_id:
        user_git(workspace.upstream, "checkout", "--detach", commit_id)
    if gitlink(workspace) not in (None, commit_id):
        prefix = user_git(workspace.root, "rev-parse", "--show-prefix")
        entry = f"160000,{commit_id},{prefix}upstream"
        user_git(workspace.root, "update-index", "--cacheinfo", entry)
