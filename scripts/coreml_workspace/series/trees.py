"""Composes disposable trees in git, and checks them out to be imported."""

import glob
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from coreml_workspace.git import diffs
from coreml_workspace.git.run import GitError, git, paths, private_index
from coreml_workspace.workspace import Workspace

_TEST_FOLDERS = {"test", "tests"}
_TEST_HELPERS = {"conftest.py", "testing_utils.py", "testing_reqs.py"}


def is_test_path(path: str) -> bool:
    *folders, name = path.split("/")
    return (
        not _TEST_FOLDERS.isdisjoint(folders)
        or name in _TEST_HELPERS
        or (name.startswith("test_") and name.endswith(".py"))
    )


def with_tests_of(workspace: Workspace, source: str, tests: str) -> str:
    """Return the tree that has the test files of `tests` and all other files of `source`."""
    changes = diffs.entries(workspace.patched, source, tests)
    of_tests = [entry for entry in changes if is_test_path(entry.path)]
    return diffs.with_entries(workspace.patched, source, of_tests)


def checkout(workspace: Workspace, tree: str, directory: Path, kept: Iterable[str] = ()) -> None:
    """Make `directory` hold exactly `tree`, and those of the files `kept` that it has."""
    directory.mkdir(parents=True, exist_ok=True)
    # The index lies inside the folder that it describes, so that deleting one deletes both.
    index = directory.absolute() / "__pycache__" / "index"
    index.parent.mkdir(exist_ok=True)
    keep = ["__pycache__", *(f"/{name}" for name in kept)]
    try:
        _reset(workspace, tree, directory, index, keep)
    except GitError:
        index.unlink(missing_ok=True)  # Without the index, every file is written again.
        _reset(workspace, tree, directory, index, keep)


def _reset(workspace: Workspace, tree: str, directory: Path, index: Path, keep: list[str]) -> None:
    with private_index(index) as env:
        env["GIT_DIR"] = str(workspace.patched.absolute() / ".git")
        env["GIT_WORK_TREE"] = str(directory.absolute())
        if stale := paths(directory, "diff-index", "--name-only", tree, "--", env=env):
            forget_bytecode(directory, stale)
            git(directory, "read-tree", "--reset", "-u", tree, env=env)
        else:
            git(directory, "update-index", "-q", "--refresh", env=env)
        git(directory, "clean", "-ffdxq", *(f"--exclude={name}" for name in keep), env=env)


def forget_bytecode(directory: Path, changed: Iterable[str]) -> None:
    """Python trusts a .pyc if its source has the same size and the same second, so remove it."""
    for path in map(PurePosixPath, changed):
        folder = directory / path.parent / "__pycache__"
        if path.suffix == ".py" and folder.is_dir():
            for compiled in folder.glob(f"{glob.escape(path.stem)}.*.pyc"):
                compiled.unlink()
