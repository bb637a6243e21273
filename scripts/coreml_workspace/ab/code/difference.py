"""How two trees differ, and so whether what a case did on one still holds on the other."""

from dataclasses import dataclass
from functools import cached_property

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

    def touches(self, footprint: Footprint) -> bool:
        """Whether it executed a changed function, or imported a file that loads differently."""
        return bool(self.opaque) or any(
            footprint[path] & self._changed[path] or change.affects_importers
            for path, change in self.files.items()
            if path in footprint
        )

    def touches_test(self, name: str) -> bool:
        """A skipped or inherited test shows in no footprint, so its name must tell."""
        return name in self._tests

    def touches_collection(self, imports: Footprint) -> bool:
        """Whether importing these files could fail now, or give other cases."""
        return self.touches(imports) or any(
            change.steps for path, change in self.files.items() if path in imports
        )

    def carry(self, footprint: Footprint) -> Footprint:
        """A footprint that it does not touch, in the new tree's lines."""
        moved = (path for path in self.files if path in footprint)
        return footprint | {path: self.files[path].carry(footprint[path]) for path in moved}
