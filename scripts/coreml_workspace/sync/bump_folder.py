""".work/bump: the worktree in which a bump merges, and in which the person resolves a conflict."""

import os
import shutil
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git
from coreml_workspace.workspace import Workspace


def path(workspace: Workspace) -> Path:
    return workspace.work / "bump"


def require_free(workspace: Workspace) -> None:
    """Call before a bump starts. From then until it ends, the folder is the tool's."""
    if path(workspace).exists() and any(path(workspace).iterdir()):
        raise WorkspaceError(
            ".work/bump holds files, and a bump needs that folder: move it away "
            "(a worktree, with `git worktree move`)"
        )


def create(workspace: Workspace, commit_id: str) -> Path:
    remove(workspace)
    # The lock keeps `git gc` from pruning it once the workspace has moved.
    git(workspace.patched, "worktree", "add", "--lock", "--detach", path(workspace), commit_id)
    reconnect(workspace)
    return path(workspace)


def reconnect(workspace: Workspace) -> bool:
    """Whether the worktree is there. Git links it by absolute paths, which a move breaks."""
    link, records = path(workspace) / ".git", _records(workspace)
    if not link.is_file():
        return False
    if not records:
        raise WorkspaceError("git has lost track of .work/bump: move it away, and run this again")
    files.write_together(
        {
            link: os.fsencode(
                f"gitdir: {os.path.relpath(records[0].resolve(), link.parent.resolve())}\n"
            ),
            records[0] / "gitdir": os.fsencode(f"{link.resolve()}\n"),
        }
    )
    return True


def remove(workspace: Workspace) -> None:
    for folder in (path(workspace), *_records(workspace)):
        shutil.rmtree(folder, ignore_errors=True)


def _records(workspace: Workspace) -> list[Path]:
    """Git's folder for the worktree. It is bump1 if the person has one of their own named bump."""
    links = (workspace.patched / ".git" / "worktrees").glob("bump*/gitdir")
    ending = os.fsencode(f"/{workspace.work.resolve().name}/bump/.git\n")
    return [link.parent for link in links if link.read_bytes().endswith(ending)]
