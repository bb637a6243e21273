"""A selection as it is put together."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from coreml_workspace.ab.results.cases import Cell
from coreml_workspace.ab.results.document import Reason
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.worker.messages import ListedCase


@dataclass
class Selection:
    # What the change alters in the source.
    pieces: list[Piece]
    # The targets that must pass patched whatever they do on main, each with its patches.
    own: dict[str, list[str]]
    # The targets that run whole.
    targets: list[str] = field(default_factory=list)
    cells: dict[str, Cell] = field(default_factory=dict)
    reasons: list[Reason] = field(default_factory=list)
    invalid: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unproven: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, why: str, cases: Iterable[ListedCase], left_out: int | None = 0) -> None:
        """A case counts for the first reason that brings it."""
        new = {case.id: case.cell for case in cases if case.id not in self.cells}
        self.cells |= new
        if new or left_out:
            self.reasons.append(Reason(why, len(new), left_out))
