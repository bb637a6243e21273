"""The ids and cells of the cases that coreml_conformance makes."""

from coreml_conformance import CaseId, ModelCase, NeighbourCase, SampleCase
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import Cell

_GROUPS = {SampleCase: ids.SAMPLES, NeighbourCase: ids.NEIGHBOURS, ModelCase: ids.MODEL}


def id_of(case: CaseId) -> str:
    return f"{_GROUPS[type(case)]}[{case}]"


def cell_of(case: CaseId) -> Cell:
    cell = case.cell
    return Cell(cell.convert_to, cell.precision, cell.frontend)
