"""From what a person types to pytest node ids."""

import difflib
import re
from pathlib import Path

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace

SWEEPS = "tests/conversion"
SWEEPS_SLICE = "sweeps"
TORCH_OPS = "coremltools/converters/mil/frontend/torch/test/test_torch_ops.py"
Slices = dict[str, tuple[str, ...]]


def default(workspace: Workspace, slices: Slices, added: set[str]) -> list[str]:
    sweeps = [SWEEPS] if any(workspace.sweeps.rglob("test_*.py")) else []
    return sorted({*(target for each in slices.values() for target in each), *added, *sweeps})


def resolve(workspace: Workspace, tree: Path, slices: Slices, words: list[str]) -> list[str]:
    known = {SWEEPS_SLICE: (SWEEPS,), **slices}
    targets: set[str] = set()
    for word in words:
        head, separator, rest = word.partition("::")
        if word in known:
            targets.update(known[word])
        elif "/" in head:
            targets.add(_relative(workspace, tree, head) + separator + rest)
        else:
            targets.add(_find(workspace, tree, known, head) + separator + rest)
    return sorted(targets)


def locate(workspace: Workspace, tree: Path, path: str) -> Path:
    return (workspace.root if is_sweep(path) else tree) / path


def is_sweep(node_id: str) -> bool:
    return Path(node_id.partition("::")[0]).is_relative_to(SWEEPS)


def _relative(workspace: Workspace, tree: Path, typed: str) -> str:
    for path in (locate(workspace, tree, typed).resolve(), Path(typed).resolve()):
        for root in (tree, workspace.patched, workspace.root):
            if path.exists() and path.is_relative_to(root.resolve()):
                relative = path.relative_to(root.resolve()).as_posix()
                if relative.startswith("coremltools") or is_sweep(relative):
                    return relative
    raise WorkspaceError(f"no tests at {typed}: give a path under coremltools/ or {SWEEPS}/")


def _find(workspace: Workspace, tree: Path, slices: Slices, name: str) -> str:
    """The node id of a class or a file. Names recur upstream: slices, then the torch ops, win."""
    sliced = sorted({target for each in slices.values() for target in each})
    in_slices = [target for target in sliced if target.endswith(f"::{name}")]
    found = in_slices or _search(tree, [tree / TORCH_OPS], name)
    found = found or [
        *_search(tree, sorted(tree.glob("coremltools/**/test_*.py")), name),
        *_search(workspace.root, sorted(workspace.sweeps.rglob("test_*.py")), name),
    ]
    if len(found) > 1:
        raise WorkspaceError(f"{name} is ambiguous: give one of {', '.join(found)}")
    if not found:
        close = difflib.get_close_matches(name, [*slices, *(t.split("::")[-1] for t in sliced)], 1)
        hint = f"did you mean {close[0]}?" if close else f"the slices are {', '.join(slices)}"
        raise WorkspaceError(
            f"no slice, class or file is named {name!r} (-k matches parts): {hint}"
        )
    return found[0]


def _search(root: Path, files: list[Path], name: str) -> list[str]:
    definition = re.compile(rf"^class {re.escape(name)}[(:]".encode(), re.MULTILINE)
    found = []
    for file in filter(Path.is_file, files):
        if file.name == name:
            found.append(file.relative_to(root).as_posix())
        elif definition.search(file.read_bytes()):
            found.append(f"{file.relative_to(root).as_posix()}::{name}")
    return found
