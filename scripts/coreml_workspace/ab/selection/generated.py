"""Cases that the author did not write: PyTorch's samples of the changed ops, and neighbours."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import coreml_conformance
from coreml_conformance import Kind, ModelCase, SampleCase
from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.execution.runner import Runner, together
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection import budget
from coreml_workspace.ab.selection.changed_code import TRANSLATIONS, Piece
from coreml_workspace.ab.selection.chosen import Selection
from coreml_workspace.ab.selection.subject import Subject, Wishes
from coreml_workspace.ab.selection.survey import Survey
from coreml_workspace.ab.worker.messages import ListGenerated, ListOps
from coreml_workspace.output import some


class Budget(NamedTuple):
    """In cases."""

    for_a_piece: int
    for_all: int


SAMPLES, NEIGHBOURS, CONSUMERS = Budget(30, 250), Budget(40, 250), Budget(160, 320)
# Of the ops that execute a piece, those that stand for it.
OPS_FOR_A_PIECE = 4


class Generator:
    def __init__(
        self, runner: Runner, subject: Subject, wishes: Wishes, selection: Selection
    ) -> None:
        self.runner, self.subject, self.wishes, self.selection = runner, subject, wishes, selection

    async def add(self, pieces: list[Piece]) -> None:
        if not (pieces := [piece for piece in pieces if piece.path.startswith(TRANSLATIONS)]):
            return
        survey = Survey(self.runner, self.subject.surveyed)
        (catalogue,) = await survey.add_queries([ListOps()], "PyTorch's samples")
        self.selection.notes += [f"No samples or neighbours: {e}." for e in catalogue.errors]
        right = (i for i, r in survey.records.items() if r.trial.first.judgement == Kind.RIGHT)
        paired = ListGenerated((), tuple(sorted({_start(case_id)[0] for case_id in right})))

        # A piece's share goes to its ops in equal parts, so an op that was much changed gets much.
        shares: dict[str, float] = {}
        for piece in pieces:
            ops = _ops_of(piece, survey, catalogue.aten_names)
            for op in (ops := ops[: OPS_FOR_A_PIECE if self.wishes.budget else None]):
                shares[op] = shares.get(op, 0) + 1 / len(ops)
        taken = await self._take("PyTorch's samples of", ListGenerated(()), shares, SAMPLES)
        taken += await self._take("neighbours of", paired, shares, NEIGHBOURS)
        if self.wishes.budget:
            # Nearly every op takes floats. Many take no ints or bools, and a few pairs miss that.
            altered = await self._altered_on_ints_or_bools(taken)
            shares = {op: share for op, share in shares.items() if op in altered}
            consumers = replace(paired, fed_ints_or_bools=True)
            await self._take("ops fed ints and bools by", consumers, shares, CONSUMERS)

    async def _take(
        self, what: str, query: ListGenerated, shares: Mapping[str, float], most: Budget
    ) -> list[str]:
        each = min(most.for_a_piece, most.for_all / max(sum(shares.values()), 1))
        ops = sorted(shares, key=lambda op: (-shares[op], op))
        sizes = [round(shares[op] * each) or 1 if self.wishes.budget else None for op in ops]
        queries = (replace(query, ops=(op,), first=n) for op, n in zip(ops, sizes, strict=True))
        listings = await together(*(self.runner.listing(self.subject.surveyed, q) for q in queries))
        cut = any(len(found.cases) == n for n, found in zip(sizes, listings, strict=True))
        cases = [case for found in listings for case in found.cases]
        self.selection.add(f"{what} {some(ops)}", cases, None if cut else 0)
        return [case.id for case in cases]

    async def _altered_on_ints_or_bools(self, case_ids: list[str]) -> set[str]:
        """The ops that begin such a case, if the two trees make different models of it."""
        probes = [case_id for case_id in dict.fromkeys(case_ids) if _start(case_id)[1] != "float"]
        trees = (self.subject.main, self.subject.patched)
        if self.wishes.listing_only:
            main, patched = (self.runner.stored(tree, probes) for tree in trees)
            if min(len(main), len(patched)) < len(probes):
                self.selection.notes.append(
                    f"Up to {CONSUMERS.for_all} more neighbours run if the change alters what an "
                    "op makes of ints or bools."
                )
        else:
            main, patched = await together(*(self.runner.run(tree, probes) for tree in trees))
        models = {i: (main[i].trial.models, patched[i].trial.models) for i in main if i in patched}
        return {_start(i)[0] for i, (was, now) in models.items() if was and now and was != now}


def _ops_of(piece: Piece, survey: Survey, aten_names: dict[str, tuple[str, ...]]) -> list[str]:
    """Those registered under its name or a changed alias; then those that execute it."""
    own = {piece.name, *piece.op_names}
    named = [op for op, names in aten_names.items() if not own.isdisjoint(names)]
    hits = [(_start(i)[0], survey.records[i]) for i in budget.reaching(piece, survey.records)]
    near = Counter(op for op, record in hits if footprints.overlap(record.executed, piece.nearest))
    # An op that is little more than the piece converts to the fewest ops. One that fails has none.
    size = {op: sum(each.ops for each in record.trial.sizes) for op, record in hits}
    executing = sorted(size, key=lambda op: (-near[op], not size[op], size[op], op))
    return list(dict.fromkeys([*named, *executing]))


def _start(case_id: str) -> tuple[str, str]:
    """A case's first op, and the dtype of its data."""
    case = coreml_conformance.parse(ids.parameters_of(case_id))
    assert not isinstance(case, ModelCase)
    return (case.sample if isinstance(case, SampleCase) else case.first).op, case.dtype
