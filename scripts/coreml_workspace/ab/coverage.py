"""How well the passing cases of the patched tree executed each changed piece. Pure."""

from collections.abc import Iterable

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.results.document import ChangedCode
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.worker.messages import Record


def measure(pieces: list[Piece], records: Iterable[Record]) -> list[ChangedCode]:
    passing = [record for record in records if record.trial.first.passed]
    at_import = footprints.union(*{id(r.imports): r.imports for r in passing}.values())
    return [_of_piece(piece, passing, at_import) for piece in pieces if piece.hunks]


def _of_piece(piece: Piece, passing: list[Record], at_import: footprints.Footprint) -> ChangedCode:
    hits = [record for record in passing if footprints.overlap(record.executed, piece.patched)]
    lines = [line for hunk in piece.hunks for line in hunk]
    if piece.at_import:
        is_used = hits or footprints.overlap(at_import, piece.patched)
        executed = lines if is_used else []
    else:
        ran = at_import.get(piece.path, 0)
        for record in hits:
            ran |= record.executed[piece.path]
        executed = [line for line in lines if ran >> line & 1]
    return ChangedCode(
        piece.path,
        piece.name,
        [list(hunk) for hunk in piece.hunks],
        sorted(set(executed)),
        cases=len(hits),
        with_numbers=sum(record.trial.first.has_numbers for record in hits),
        at_import=piece.at_import,
    )
