"""A tree that cases run on."""

from dataclasses import dataclass, field
from pathlib import Path

from coreml_workspace.git.run import git, private_index
from coreml_workspace.series import repository
from coreml_workspace.workspace import Workspace

# The native libraries, which count on their own, and what Python, tools and editors leave about.
_NOT_SOURCE = (
    *("*.so", "*.dylib", "kmeans1d/**", "__pycache__/**", ".hypothesis/**", ".*_cache/**"),
    *(".*.draft", ".DS_Store", "*.orig", ".*.sw?", "*~", ".#*"),
)


@dataclass(frozen=True)
class Tree:
    # The git tree, in .work/patched.
    id: str
    native_id: str
    # Where it lies already. Without one, each worker gets a copy under .work/scratch.
    folder: Path | None = None
    # "main", "patched" or "survey": for the progress line, errors and the log's name.
    role: str = field(default="main", compare=False)


class InvalidRun(Exception):
    """A tree could not be tested, so the run proves nothing. The message is one line."""

    def __init__(self, tree: Tree, cause: str, failed_import: str = "") -> None:
        super().__init__(f"{tree.role}: {cause}")
        self.tree = tree
        # The ImportError, if the cause is that the tree lacks a module or a name.
        self.failed_import = failed_import


def as_on_disk(workspace: Workspace) -> str:
    """Write .work/patched as a git tree, with the ignored files that Python would import."""
    left_out = (f":(exclude,glob)**/{pattern}" for pattern in _NOT_SOURCE)
    with private_index() as env:
        # A new index knows no file's date, so each is read.
        git(workspace.patched, "read-tree", repository.snapshot(workspace.patched), env=env)
        git(workspace.patched, "add", "--all", "--force", "--", "coremltools", *left_out, env=env)
        return git(workspace.patched, "write-tree", env=env)
