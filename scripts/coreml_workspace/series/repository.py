"""Creates, inspects and backs up the git repository in .work/patched."""

import os
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, paths, private_index, resolve, tree_of, unmerged
from coreml_workspace.workspace import Workspace

BRANCH = "patched"
_IGNORED = """\
*.so
*.dylib
/coremltools/_deps/kmeans1d/
__pycache__/
*.egg-info/
.hypothesis/
.*_cache/
.*.draft
.DS_Store
.idea/
.vscode/
*.orig
*.sw[op]
*~
"""
_OPERATIONS = {
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "rebase-merge": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}


def create(workspace: Workspace) -> None:
    """Make the repository, unless it is there."""
    if (workspace.patched / ".git").is_dir():
        return
    if workspace.patched.exists() and any(workspace.patched.iterdir()):
        raise WorkspaceError(".work/patched has files but no .git: move it away, then `build`")
    with files.new_folder(workspace.patched) as folder:
        git(folder, "init", "--template=", f"--initial-branch={BRANCH}")
        # For the user's own git: files keep the bytes that the patches expect.
        git(folder, "config", "core.autocrlf", "false")
        files.write_atomically(folder / ".git/info/attributes", "* -text -filter -ident\n")
        files.write_atomically(folder / ".git/info/exclude", _IGNORED)
        (folder / workspace.metadata.relative_to(workspace.patched)).mkdir()


def head(workspace: Workspace) -> str | None:
    return resolve(workspace.patched, "HEAD")


def is_on_branch(workspace: Workspace) -> bool:
    return git(workspace.patched, "branch", "--show-current") == BRANCH


def require_branch(workspace: Workspace) -> None:
    """Any other branch is the user's own: it is neither moved nor taken for the series."""
    if not is_on_branch(workspace):
        raise WorkspaceError(
            f".work/patched is not on the branch {BRANCH}: run `git switch {BRANCH}` there, or "
            f"`git switch -C {BRANCH}` to make what is checked out the series"
        )


def operation_in_progress(workspace: Workspace) -> str | None:
    """Return the git command that the user is in the middle of."""
    folder = workspace.patched / ".git"
    return next((verb for mark, verb in _OPERATIONS.items() if (folder / mark).exists()), None)


def uncommitted(workspace: Workspace) -> list[str]:
    """Return the edited, staged and new files, also those that git was told not to look at."""
    options = ("--porcelain", "--no-renames", "--untracked-files=all")
    with private_index() as env:
        _copy_index(workspace.patched, env)
        unhide(workspace.patched, hidden(workspace.patched, env), env)
        return [entry[3:] for entry in paths(workspace.patched, "status", *options, env=env)]


def hidden(tree: Path, env: dict[str, str] | None = None) -> dict[str, str]:
    """Return the files whose edits git does not see, each with the flag that hides it."""
    flags = {}
    for entry in paths(tree, "ls-files", "-v", env=env):
        mark, path = entry[0], entry[2:]
        if mark in "Ss":
            if os.path.lexists(tree / path):  # A sparse checkout's gaps are no edits.
                flags[path] = "skip-worktree"
        elif mark.islower():
            flags[path] = "assume-unchanged"
    return flags


def unhide(tree: Path, names: Collection[str], env: dict[str, str]) -> None:
    """Take the flags that hide edits off these files, in the index that `env` names."""
    listed = b"\0".join(map(os.fsencode, names))
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if names else ():
        git(tree, "update-index", flag, "-z", "--stdin", input=listed, env=env)


def ignored(workspace: Workspace) -> list[str]:
    """Return the files that git ignores, and that no commit or backup therefore holds."""
    return paths(workspace.patched, "ls-files", "--others", "--ignored", "--exclude-standard")


def snapshot(tree: Path) -> str:
    """Return the git tree of a checkout's working files, leaving the user's index alone."""
    folder = _git_folder(tree)
    theirs, ours = folder / "index", folder / "snapshot-index"
    with private_index(ours) as env:
        # Our index knows which files need no hashing. A newer one of the user's knows which
        # ignored files they have added by force.
        if _change_time(theirs) >= _change_time(ours):
            _copy_index(tree, env)
        unhide(tree, hidden(tree, env), env)
        git(tree, "add", "--all", env=env)
        return git(tree, "write-tree", env=env)


def _copy_index(tree: Path, env: dict[str, str]) -> None:
    if (index := _git_folder(tree) / "index").exists():
        shutil.copy2(index, env["GIT_INDEX_FILE"])


def _git_folder(tree: Path) -> Path:
    folder = tree / ".git"
    return folder if folder.is_dir() else Path(git(tree, "rev-parse", "--absolute-git-dir"))


def _change_time(path: Path) -> int:
    return path.stat().st_ctime_ns if path.exists() else 0


def set_ref(workspace: Workspace, ref: str, commit_id: str) -> None:
    """Move a ref that only the tool writes. A lock on it can only be a killed command's."""
    (workspace.patched / ".git" / f"{ref}.lock").unlink(missing_ok=True)
    git(workspace.patched, "update-ref", ref, commit_id)


def set_tags(workspace: Workspace, pin_commit: str, saved: str) -> None:
    """Put the tags `pin` and `saved` right, if they were moved or deleted."""
    form = "--format=%(refname:strip=2) %(objectname)"
    listing = git(workspace.patched, "for-each-ref", form, "refs/tags")
    found = dict(line.split() for line in listing.splitlines())
    for tag, commit_id in (("pin", pin_commit), ("saved", saved)):
        if found.get(tag) != commit_id:
            set_ref(workspace, f"refs/tags/{tag}", commit_id)


def back_up(workspace: Workspace, commit_id: str) -> str:
    """Keep a commit for good, and return the name that git knows it by."""
    name = f"backup/{time.strftime('%Y%m%d-%H%M%S')}-{commit_id[:7]}"
    set_ref(workspace, f"refs/{name}", commit_id)
    return name


def commit_everything(tree: Path) -> str:
    """Return HEAD with the staged and the unstaged edits as commits on top of it."""
    tip = resolve(tree, "HEAD")
    layers = {"Uncommitted edits": snapshot(tree)}
    if not unmerged(tree):
        with private_index() as env:  # `git write-tree` locks the index that it reads.
            _copy_index(tree, env)
            layers = {"Staged edits": git(tree, "write-tree", env=env), **layers}
    for subject, layer in layers.items():
        if not tip or layer != tree_of(tree, tip):
            tip = git(tree, "commit-tree", layer, *(("-p", tip) if tip else ()), "-m", subject)
    assert tip
    return tip
