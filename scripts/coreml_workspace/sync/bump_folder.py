"""Manages .work/bump, the worktree in which a bump merges and the user resolves conflicts."""

import os
import shutil

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git
from coreml_workspace.workspace import Workspace


def require_free(workspace: Workspace) -> None:
    """Call this before a bump starts. From then until it ends, the folder is the tool's."""
    if workspace.bump.exists() and any(workspace.bump.iterdir()):
        raise WorkspaceError(
            ".work/bump holds files, and a bump needs that folder: move it away "
            "(a worktree, with `git worktree move`)"
        )


def create(workspace: Workspace, commit_id: str) -> None:
    remove(workspace)
    # The lock and the relative link keep the worktree alive if the workspace is moved. Forcing
    # twice replaces a locked one that the user has deleted.
    options = ("--force", "--force", "--lock", "--detach")
    git(workspace.patched, "worktree", "add", *options, workspace.bump, commit_id)
    record = git(workspace.bump, "rev-parse", "--absolute-git-dir")
    link = f"gitdir: {os.path.relpath(record, workspace.bump.resolve())}\n"
    files.write_atomically(workspace.bump / ".git", link)


def exists(workspace: Workspace) -> bool:
    return (workspace.bump / ".git").is_file()


def remove(workspace: Workspace) -> None:
    """`git worktree remove` no longer finds the worktree once the workspace has moved."""
    link = (workspace.bump / ".git").read_bytes() if exists(workspace) else b""
    shutil.rmtree(workspace.bump, ignore_errors=True)
    if name := os.fsdecode(link.strip().rpartition(b"/")[2]):
        shutil.rmtree(workspace.patched / ".git" / "worktrees" / name, ignore_errors=True)
