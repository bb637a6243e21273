"""Judge each op's samples, and shrink one case for each cause of a fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coreml_conformance import Judgement, Kind, SampleCase
from coreml_conformance.hunting import findings
from coreml_conformance.judgement import FAULTS
from coreml_workspace.ab.execution.runner import Runner, gather
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import CaseRun
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.ab.worker.messages import ListHunt, Listing, ListOps, Query
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import count, note

# What an op's cell shows, if its cases differ: the first of these that any has.
_WORST_FIRST = [*FAULTS, "limit", Kind.NO_NUMBERS, Kind.RIGHT, Kind.UNCAPTURED]


@dataclass(frozen=True)
class Scope:
    names: Sequence[str]
    depth: int
    seed: int
    shard: tuple[int, int] | None


class Search:
    """Every step is kept in the store, so a second hunt runs only what is new or was edited."""

    def __init__(self, runner: Runner, tree: Tree, scope: Scope) -> None:
        self.runner, self.tree, self.scope = runner, tree, scope
        self.judgements: dict[SampleCase, Judgement] = {}
        # The cases that crashed, hung or met a fault of the reference runtime, with the cause.
        self.unjudged: dict[str, str] = {}

    async def run(self) -> dict[str, Any]:
        """Return the contents of findings.json."""
        catalogue = await self._list(ListOps(tuple(self.scope.names), with_cases=False))
        ops = [op for op in catalogue.aten_names if NodeId(op).in_shard(self.scope.shard)]
        note(f"Hunting in {count(len(ops), 'op')}. It resumes if you stop it.")
        await gather(*map(self._hunt, ops))
        # The order must not depend on which worker finished first.
        judgements = {case: self.judgements[case] for case in sorted(self.judgements, key=str)}
        shrinks = {NodeId(f"{ids.SHRINK}[{case}]"): case for case in findings.to_shrink(judgements)}
        records = await self.runner.run(self.tree, list(shrinks), "shrinking")
        self._note_unjudged(records)
        examples = {shrinks[key]: record.example for key, record in records.items()}
        return findings.report(judgements, examples) | {
            "cases": len(judgements),
            "ops": _overview(ops, judgements),
            "unjudged": dict(sorted(self.unjudged.items())),
        }

    async def _hunt(self, op: str) -> None:
        first = await self._judge(ListHunt(op))
        translated = any(judgement.kind != Kind.MISSING for judgement in first)
        await self._judge(ListHunt(op, self.scope.depth, self.scope.seed, translated))

    async def _judge(self, query: ListHunt) -> list[Judgement]:
        case_ids = [case.id for case in (await self._list(query)).cases]
        records = await self.runner.run(self.tree, case_ids, "cases")
        self._note_unjudged(records)
        found = {_sample_case(i): r.judgement for i, r in records.items() if r.judgement}
        self.judgements |= found
        return list(found.values())

    async def _list(self, query: Query) -> Listing:
        listing = await self.runner.listing(self.tree, query)
        if listing.errors:
            raise WorkspaceError(listing.errors[0])
        return listing

    def _note_unjudged(self, records: dict[NodeId, CaseRun]) -> None:
        for case_id, record in records.items():
            if record.first.failed and not record.judgement:
                self.unjudged[case_id.parameters] = record.first.message


def _sample_case(case_id: NodeId) -> SampleCase:
    case = case_id.generated
    assert isinstance(case, SampleCase)
    return case


def _overview(ops: list[str], judgements: dict[SampleCase, Judgement]) -> dict[str, dict[str, str]]:
    """Find each op's worst judgement with each capture and backend, at any target."""
    seen: dict[str, dict[str, set[str]]] = {op: {} for op in ops}
    for case, judgement in judgements.items():
        kinds = seen[case.sample.op].setdefault(str(case.cell.at(None)), set())
        kinds.add("limit" if judgement.is_limit else judgement.kind)
    return {
        op: {
            cell: worst
            for cell, kinds in cells.items()
            for worst in reversed(_WORST_FIRST)
            if worst in kinds
        }
        for op, cells in seen.items()
    }
