"""The git repository in .work/patched: making it, looking at it and backing it up."""

import shutil
import time
from pathlib import Path

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, paths, private_index, resolve, tree_of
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
        # For the person's own git: files keep the bytes that the patches expect.
        git(folder, "config", "core.autocrlf", "false")
        files.write_atomically(folder / ".git/info/attributes", "* -text -filter -ident\n")
        files.write_atomically(folder / ".git/info/exclude", _IGNORED)
        (folder / workspace.records.relative_to(workspace.patched)).mkdir()


def head(workspace: Workspace) -> str | None:
    return resolve(workspace.patched, "HEAD")


def is_on_branch(workspace: Workspace) -> bool:
    return git(workspace.patched, "branch", "--show-current") == BRANCH


def require_branch(workspace: Workspace) -> None:
    """Any other branch is the person's own: it is neither moved nor taken for the series."""
    if not is_on_branch(workspace):
        raise WorkspaceError(
            f".work/patched is not on the branch {BRANCH}: run `git switch {BRANCH}` there, or "
            f"`git switch -C {BRANCH}` to make what is checked out the series"
        )


def operation_in_progress(workspace: Workspace) -> str | None:
    """The git command that the person is in the middle of."""
    folder = workspace.patched / ".git"
    return next((verb for mark, verb in _OPERATIONS.items() if (folder / mark).exists()), None)


def unmerged(tree: Path) -> list[str]:
    return sorted({entry.partition("\t")[2] for entry in paths(tree, "ls-files", "--unmerged")})


def uncommitted(workspace: Workspace) -> list[str]:
    """The files that are edited, staged or new."""
    options = ("--porcelain", "--no-renames", "--untracked-files=all")
    return [entry[3:] for entry in paths(workspace.patched, "status", *options)]


def snapshot(tree: Path) -> str:
    """The git tree of a checkout's working files, leaving the person's index alone."""
    folder = _git_folder(tree)
    theirs, ours = folder / "index", folder / "snapshot-index"
    with private_index(ours) as env:
        # Ours remembers which files need no hashing; theirs knows what they have added by force.
        if theirs.exists() and not (ours.exists() and _age(ours) < _age(theirs)):
            shutil.copy2(theirs, env["GIT_INDEX_FILE"])
        git(tree, "add", "--all", env=env)
        return git(tree, "write-tree", env=env)


def _git_folder(tree: Path) -> Path:
    folder = tree / ".git"
    return folder if folder.is_dir() else Path(git(tree, "rev-parse", "--absolute-git-dir"))


def _age(path: Path) -> int:
    return -path.stat().st_ctime_ns


def set_ref(workspace: Workspace, ref: str, commit_id: str) -> None:
    """Move a ref that only the tool writes. A lock on it can only be a killed command's."""
    (workspace.patched / ".git" / f"{ref}.lock").unlink(missing_ok=True)
    git(workspace.patched, "update-ref", ref, commit_id)


def back_up(workspace: Workspace, commit_id: str) -> str:
    """Keep a commit for good, and return the name that git knows it by."""
    name = f"backup/{time.strftime('%Y%m%d-%H%M%S')}-{commit_id[:7]}"
    set_ref(workspace, f"refs/{name}", commit_id)
    return name


def commit_everything(tree: Path) -> str:
    """HEAD, with what is staged and what is only in the working files as commits on top."""
    tip = resolve(tree, "HEAD")
    layers = {"Uncommitted edits": snapshot(tree)}
    if not unmerged(tree):
        with private_index() as env:  # write-tree locks the index that it reads
            if (index := _git_folder(tree) / "index").exists():
                shutil.copy2(index, env["GIT_INDEX_FILE"])
            layers = {"Staged edits": git(tree, "write-tree", env=env), **layers}
    for subject, layer in layers.items():
        if not tip or layer != tree_of(tree, tip):
            tip = git(tree, "commit-tree", layer, *(("-p", tip) if tip else ()), "-m", subject)
    assert tip
    return tip
