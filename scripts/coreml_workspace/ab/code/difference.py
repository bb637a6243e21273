"""How two trees differ, and so whether what a case did on one still holds on the other."""

from dataclasses import dataclass
from functools import cached_property

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.code.changes import FileChange, is_test_name
from coreml_workspace.ab.code.footprints import Footprint, Lines


@dataclass(frozen=True)
class Difference:
    files: dict[str, FileChange]
    # Data files, and Python files that came, went or do not parse. Any case may depend on them.
    opaque: tuple[str, ...]

    @cached_property
    def _changed(self) -> dict[str, Lines]:
        return {
            path: sum(function.old_span for function in change.functions)
            for path, change in self.files.items()
        }

    @cached_property
    def _tests(self) -> set[str]:
        names = (function.name for change in self.files.values() for function in change.functions)
        return {name.rpartition(".")[2].partition("#")[0] for name in filter(is_test_name, names)}

    @property
    def is_empty(self) -> bool:
        """Whether the trees differ in nothing but comments and layout."""
        return not self.opaque and not any(
            change.functions or change.steps or change.affects_importers
            for change in self.files.values()
        )

    def touches(self, footprint: Footprint) -> bool:
        """Tell whether it executed a changed function, or imported a file that loads otherwise."""
        return bool(self.opaque) or any(
            footprint[path] & self._changed[path] or change.affects_importers
            for path, change in self.files.items()
            if path in footprint
        )

    def touches_test(self, name: str) -> bool:
        """A skipped or inherited test shows in no footprint, so its name must tell."""
        return name in self._tests

    def touches_collection(self, imports: Footprint) -> bool:
        """Tell whether importing these files could fail now, or give other cases."""
        return self.touches(imports) or any(
            change.steps for path, change in self.files.items() if path in imports
        )

    def carry(self, footprint: Footprint) -> Footprint:
        """Map a footprint that this difference does not touch to the new tree's lines."""
        moved = (path for path in self.files if path in footprint)
        return footprint | {path: self.files[path].carry(footprint[path]) for path in moved}

    def carry_lines(self, path: str, numbers: list[int]) -> list[int]:
        """Give the new line numbers of a file's statements, across an empty difference."""
        if not (change := self.files.get(path)):
            return numbers
        in_functions = change.carry(footprints.lines(numbers))
        at_import = footprints.lines(
            change.step_moves[n] for n in numbers if n in change.step_moves
        )
        return footprints.numbers(in_functions or at_import)
