"""Changing patches/, the pin and .work/patched together.

The whole change is written to a journal first. Every step can be done twice, so the next command
finishes a change that was killed half-way.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import diffs
from coreml_workspace.git.run import EMPTY_TREE, git, git_bytes, paths, private_index, store
from coreml_workspace.output import note
from coreml_workspace.series import repository, state, trees
from coreml_workspace.series.state import State
from coreml_workspace.upstream import submodule
from coreml_workspace.workspace import Workspace


def commit(
    workspace: Workspace,
    new: State,
    contents: Mapping[Path, bytes | None] | None = None,
    *,
    replacing: str | None = None,
    move_submodule: bool = False,
) -> None:
    """Write `contents` (None deletes a file), move .work/patched to `new.head` and record `new`.

    `replacing` is a commit of the working files, if they differ from HEAD and are to be replaced.
    """
    repository.require_branch(workspace)
    head, old = repository.head(workspace), state.read(workspace)
    working = replacing or head or EMPTY_TREE
    _require_room(workspace, working, new.head)
    for superseded in {replacing or head, old and old.head} - {new.head}:
        if superseded:
            repository.back_up(workspace, superseded)
    journal = {
        "state": state.to_json(new),
        "head": head,
        "working": working,
        "move_submodule": move_submodule,
        "files": {
            str(path.relative_to(workspace.root)): {
                "before": files.file_sha256(path),
                "after": None if data is None else files.sha256(data),
                "blob": None if data is None else store(workspace.patched, data),
            }
            for path, data in (contents or {}).items()
        },
    }
    files.write_atomically(state.journal_path(workspace), json.dumps(journal))
    _carry_out(workspace, journal)


def recover(workspace: Workspace) -> None:
    """Finish the change that a killed command began, unless something has overtaken it.

    With nothing to finish, put back the tags that someone has deleted.
    """
    path = state.journal_path(workspace)
    if not path.exists():
        if built := state.read(workspace):
            repository.set_tags(workspace, built.pin_commit, built.head)
        return
    journal = json.loads(path.read_bytes())
    for folder in (workspace.root, workspace.patches):
        files.remove_drafts(folder)
    if _overtaken(workspace, journal):
        note("An interrupted command is not resumed, because files or commits changed after it")
        path.unlink()
        return
    _require_room(workspace, journal["working"], journal["state"]["head"])
    for lock in ("HEAD.lock", f"refs/heads/{repository.BRANCH}.lock"):
        (workspace.patched / ".git" / lock).unlink(missing_ok=True)
    backup = repository.back_up(workspace, repository.commit_everything(workspace.patched))
    note(f"Finishing an interrupted command (.work/patched as it was found is {backup})")
    _carry_out(workspace, journal)


def _require_room(workspace: Workspace, old: str, new: str) -> None:
    """Git overwrites an ignored file without a word, and no backup would have it."""
    added = set(diffs.changed_paths(workspace.patched, old, new, "--diff-filter=A"))
    folders = {str(folder) for name in added for folder in PurePosixPath(name).parents}
    for name in repository.ignored(workspace) if added else ():
        path = PurePosixPath(name)
        if name in folders or not added.isdisjoint(map(str, (path, *path.parents))):
            raise WorkspaceError(
                f".work/patched/{name}, which git ignores, is in the way of a file of the series: "
                "move it away"
            )


def _overtaken(workspace: Workspace, journal: dict[str, Any]) -> bool:
    return (
        repository.head(workspace) not in (journal["head"], journal["state"]["head"])
        or not repository.is_on_branch(workspace)
        or repository.operation_in_progress(workspace) is not None
        or any(
            files.file_sha256(workspace.root / name) not in (change["before"], change["after"])
            for name, change in journal["files"].items()
        )
    )


def _carry_out(workspace: Workspace, journal: dict[str, Any]) -> None:
    new = state.from_json(journal["state"])
    # First, because the person's own repository may be locked: then nothing has changed yet.
    if journal["move_submodule"]:
        submodule.move(workspace, new.origin.commit)
    _write_files(workspace, {name: change["blob"] for name, change in journal["files"].items()})
    if journal["working"] != new.head:
        _move_files(workspace, journal["working"], new.head)
        git(workspace.patched, "update-ref", "-m", "coreml-workspace", "HEAD", new.head)
    repository.set_tags(workspace, new.pin_commit, new.head)
    state.write(workspace, new)
    state.bump_path(workspace).unlink(missing_ok=True)
    state.journal_path(workspace).unlink()


def _write_files(workspace: Workspace, blobs: dict[str, str | None]) -> None:
    files.write_together(
        {
            workspace.root / name: git_bytes(workspace.patched, "cat-file", "blob", blob)
            for name, blob in blobs.items()
            if blob
        }
    )
    for name, blob in blobs.items():
        if not blob:
            (workspace.root / name).unlink(missing_ok=True)


def _move_files(workspace: Workspace, old: str, new: str) -> None:
    """Write only the files that differ, so that an edit to any other file is safe."""
    repo = workspace.patched
    removed = diffs.changed_paths(repo, old, new, "--diff-filter=D")
    written = diffs.changed_paths(repo, old, new, "--diff-filter=d")
    trees.forget_bytecode(repo, removed + written)
    for path in (repo / name for name in removed):
        if path.is_symlink() or path.is_file():
            path.unlink()
    with private_index(repo / ".git" / "index") as env:
        repository.reveal(repo, {*removed, *written} & set(paths(repo, "ls-files", env=env)), env)
        git(repo, "read-tree", "--reset", new, env=env)
        names = b"\0".join(map(os.fsencode, written))
        git(repo, "checkout-index", "--force", "--index", "-z", "--stdin", input=names, env=env)
