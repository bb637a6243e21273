"""The ids and cells of the cases that coreml_conformance makes."""

from coreml_conformance import Case, ModelCase, NeighbourCase, SampleCase
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import Cell

_GROUPS = {SampleCase: ids.SAMPLES, NeighbourCase: ids.NEIGHBOURS, ModelCase: ids.MODEL}


def id_of(case: Case) -> str:
    return f"{_GROUPS[type(case)]}[{case}]"


def cell_of(case: Case) -> Cell:
    cell = case.cell
    return Cell(cell.convert_to, cell.precision, cell.frontend)
