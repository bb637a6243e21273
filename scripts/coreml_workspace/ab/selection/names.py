"""From what a person types to targets: ids of folders, files, classes, tests and cases."""

import contextlib
import difflib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import coreml_conformance
from coreml_workspace.ab.execution.sources import Sources, is_test_module
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace

SWEEPS_SLICE = "sweeps"
TORCH_OPS = "coremltools/converters/mil/frontend/torch/test/test_torch_ops.py"
Slices = dict[str, tuple[str, ...]]


class Names:
    def __init__(self, workspace: Workspace, sources: Sources, tree: str, slices: Slices) -> None:
        self.workspace, self.sources, self.tree = workspace, sources, tree
        self.slices = {SWEEPS_SLICE: (ids.SWEEPS,), "passes": (ids.PASSES,), **slices}

    def resolve(self, words: Sequence[str]) -> list[NodeId]:
        return sorted({NodeId(target) for word in words for target in self._targets(word)})

    def _targets(self, word: str) -> Sequence[str]:
        if word in self.slices:
            return self.slices[word]
        with contextlib.suppress(coreml_conformance.ConformanceError):
            case = NodeId(word).parameters if NodeId(word).is_generated else word
            return [ids.of_generated(coreml_conformance.parse(case))]
        head, separator, rest = word.partition("::")
        return [(self._path(head) if "/" in head else self._find(head)) + separator + rest]

    def _path(self, typed: str) -> str:
        resolved = Path(typed).resolve()
        roots = (self.workspace.patched.resolve(), self.workspace.root.resolve())
        inside = [resolved.relative_to(root) for root in roots if resolved.is_relative_to(root)]
        known = {
            outer for file in self.sources.files(self.tree) for outer in NodeId(file).enclosing
        }
        for path in (candidate.as_posix() for candidate in (Path(typed), *inside)):
            is_sweep = NodeId(path).is_sweep and (self.workspace.root / path).exists()
            if is_sweep or (path.startswith("coremltools") and path in known):
                return path
        raise WorkspaceError(
            f"no tests at {typed}: give a path under coremltools/ or {ids.SWEEPS}/"
        )

    def _find(self, name: str) -> str:
        """Find a class or file. If the name recurs, prefer a slice's, then test_torch_ops.py's."""
        sliced = sorted({target for each in self.slices.values() for target in each})
        found = [target for target in sliced if target.endswith(f"::{name}")]
        found = found or list(self._search(name))
        found = [target for target in found if NodeId(target).path == TORCH_OPS] or found
        if len(found) > 1:
            raise WorkspaceError(f"{name} is ambiguous: give one of {', '.join(found)}")
        if not found:
            known = [*self.slices, *(target.split("::")[-1] for target in sliced)]
            close = difflib.get_close_matches(name, known, 1)
            hint = (
                f"did you mean {close[0]}?" if close else f"the slices are {', '.join(self.slices)}"
            )
            raise WorkspaceError(
                f"no slice, class or file is named {name!r} (-k matches parts): {hint}"
            )
        return found[0]

    def _search(self, name: str) -> Iterator[str]:
        root = self.workspace.root
        sweeps = [file.relative_to(root).as_posix() for file in self.workspace.sweeps.rglob("*.py")]
        if name.endswith(".py"):
            files = [*self.sources.files(self.tree), *sweeps]
            yield from (f for f in files if f.endswith(f"/{name}") and is_test_module(f))
            return
        definition = re.compile(rf"^\s*class {re.escape(name)}[(:]".encode(), re.MULTILINE)
        for file in filter(is_test_module, [*self.sources.with_word(self.tree, name), *sweeps]):
            text = (
                (root / file).read_bytes() if file in sweeps else self.sources.text(self.tree, file)
            )
            if definition.search(text):
                yield f"{file}::{name}"
