"""The cases that coreml_conformance makes, as pytest items."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pytest

import coreml_conformance
from coreml_conformance import ConformanceError, Judgement, Kind
from coreml_workspace.ab.results import generated_ids, ids
from coreml_workspace.ab.results.cases import Trial
from coreml_workspace.ab.worker.messages import ListedCase, ListGenerated, Listing, ListOps


class GeneratedCase(pytest.Item):
    judgement: Judgement | None = None
    debug = False

    def runtest(self) -> None:
        from coreml_conformance.running import run

        self.judgement = run(ids.parameters_of(self.name), debug=self.debug)
        if self.judgement.kind.is_fault:
            pytest.fail(str(self.judgement), pytrace=False)
        if self.judgement.kind in (Kind.UNCAPTURED, Kind.INVALID):
            pytest.skip(str(self.judgement))

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name

    def annotate(self, trial: Trial) -> Trial:
        if not (judgement := self.judgement):
            return trial
        attempt = replace(trial.first, judgement=judgement.kind)
        if judgement.kind.is_fault:
            attempt = replace(attempt, message=" ".join(str(judgement).split()), detail="")
        # The data is seeded, and no test code takes part.
        return replace(trial, attempts=(attempt,), cannot_flake=judgement.kind.is_fault)


def listing(query: ListOps | ListGenerated) -> Listing:
    from coreml_conformance.samples import catalogue, neighbours
    from coreml_conformance.samples import listing as samples

    try:
        if isinstance(query, ListOps):
            names = {op.key: op.aten_names for op in catalogue.ops()}
            survey = (case for op in names for case in samples.survey_cases(op))
            return Listing(_listed(survey), True, aten_names=names)
        cases: Iterable[coreml_conformance.Case] = (
            samples.sample_cases(query.ops)
            if query.others is None
            else neighbours.neighbour_cases(query.ops, query.others)
        )
        return Listing(_listed(itertools.islice(cases, query.first)), True)
    except ConformanceError as error:
        return Listing(errors=[str(error)])


def _listed(cases: Iterable[coreml_conformance.Case]) -> list[ListedCase]:
    return [ListedCase(generated_ids.id_of(case), generated_ids.cell_of(case)) for case in cases]
