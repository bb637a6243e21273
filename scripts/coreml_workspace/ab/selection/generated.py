"""Cases that the author did not write: PyTorch's samples of the changed ops, and neighbours."""

from collections import Counter

import coreml_conformance
from coreml_conformance import Kind, SampleCase
from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.execution.runner import together
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection import budget
from coreml_workspace.ab.selection.changed_code import Piece
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.survey import MIL, Survey
from coreml_workspace.ab.worker.messages import ListGenerated, ListOps
from coreml_workspace.output import some

# Where torch's ops are translated.
TRANSLATIONS = f"{MIL}/frontend/torch/"
# In cases, for each changed piece and for all together.
SAMPLES_FOR_A_PIECE, SAMPLES_FOR_ALL = 30, 250
NEIGHBOURS_FOR_A_PIECE, NEIGHBOURS_FOR_ALL = 60, 600
# Of the ops that execute a piece, those that stand for it.
OPS_FOR_A_PIECE = 4


async def add_generated(
    selection: Selection, survey: Survey, pieces: list[Piece], limited: bool
) -> None:
    """`survey` is one of its own, which is filled here."""
    if not (pieces := [piece for piece in pieces if piece.path.startswith(TRANSLATIONS)]):
        return
    (catalogue,) = await survey.add_queries([ListOps()], "PyTorch's samples")
    selection.notes += [f"No samples or neighbours: {error}." for error in catalogue.errors]
    op_of = {case_id: _op(case_id) for case_id in survey.records}
    right = (i for i, r in survey.records.items() if r.trial.first.judgement == Kind.RIGHT)
    converting = tuple(sorted({op_of[case_id] for case_id in right}))

    # A piece's share goes to its ops in equal parts, so an op that was much changed gets much.
    weights: Counter[str] = Counter()
    for piece in pieces:
        ops = _ops_of(piece, survey, op_of, catalogue.aten_names)
        for op in (ops := ops[:OPS_FOR_A_PIECE] if limited else ops):
            weights[op] += 12 // len(ops) if limited else 12
    parts = weights.total() / 12
    for kind, others, for_a_piece, for_all in (
        ("PyTorch's samples of", None, SAMPLES_FOR_A_PIECE, SAMPLES_FOR_ALL),
        ("neighbours of", converting, NEIGHBOURS_FOR_A_PIECE, NEIGHBOURS_FOR_ALL),
    ):
        each = min(for_a_piece, for_all / max(parts, 1)) / 12
        queries = [
            ListGenerated((op,), others, round(weight * each) or 1 if limited else None)
            for op, weight in weights.most_common()
        ]
        listings = await together(*(survey.runner.listing(survey.tree, q) for q in queries))
        cut = any(len(found.cases) == q.first for q, found in zip(queries, listings, strict=True))
        cases = [case for found in listings for case in found.cases]
        names = some([op for op, _ in weights.most_common()])
        selection.add(f"{kind} {names}", cases, None if cut else 0)


def _ops_of(
    piece: Piece, survey: Survey, op_of: dict[str, str], aten_names: dict[str, tuple[str, ...]]
) -> list[str]:
    """Those registered under its name, as a new translation is; then those that execute it."""
    named = [op for op, names in aten_names.items() if piece.name in names]
    hits = budget.reaching(piece, survey.records)
    near = Counter(
        op_of[i] for i in hits if footprints.overlap(survey.records[i].executed, piece.nearest)
    )
    # An op that is little more than the piece converts to the fewest ops.
    size = {op_of[i]: sum(each.ops for each in survey.records[i].trial.sizes) for i in hits}
    executing = sorted(size, key=lambda op: (not near[op], -near[op], size[op], op))
    return list(dict.fromkeys([*named, *executing]))


def _op(case_id: str) -> str:
    case = coreml_conformance.parse(ids.parameters_of(case_id))
    assert isinstance(case, SampleCase)
    return case.sample.op
