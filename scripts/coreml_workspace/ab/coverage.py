"""How well the passing cases of the patched tree executed each changed symbol. Pure."""

from collections.abc import Iterable

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.results.cases import CaseRun
from coreml_workspace.ab.results.document import ChangedCode
from coreml_workspace.ab.selection.changed_code import ChangedSymbol


def measure(symbols: list[ChangedSymbol], runs: Iterable[CaseRun]) -> list[ChangedCode]:
    passing = [run for run in runs if run.first.passed]
    at_import = footprints.union(*{id(r.imports): r.imports for r in passing}.values())
    return [_of_symbol(symbol, passing, at_import) for symbol in symbols if symbol.hunks]


def _of_symbol(
    symbol: ChangedSymbol, passing: list[CaseRun], at_import: footprints.Footprint
) -> ChangedCode:
    hits = [run for run in passing if footprints.overlap(run.executed, symbol.patched)]
    lines = [line for hunk in symbol.hunks for line in hunk]
    if symbol.at_import:
        is_used = hits or footprints.overlap(at_import, symbol.patched)
        executed = lines if is_used else []
    else:
        ran = at_import.get(symbol.path, 0)
        for run in hits:
            ran |= run.executed[symbol.path]
        executed = [line for line in lines if ran >> line & 1]
    return ChangedCode(
        symbol.path,
        symbol.name,
        [list(hunk) for hunk in symbol.hunks],
        sorted(set(executed)),
        cases=len(hits),
        with_numbers=sum(run.first.has_numbers for run in hits),
        at_import=symbol.at_import,
    )
