"""From a hunt's judgements to findings.json. Plain data: it needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from coreml_conformance.cases import SampleCase, parse
from coreml_conformance.hunting import causes
from coreml_conformance.hunting.causes import Fault
from coreml_conformance.judgement import Judgement

FORMAT = 1


@dataclass(frozen=True)
class Example:
    """A small model that shows a fault."""

    # The simplest case with the fault. The model is that case's, made smaller still.
    case: str
    judgement: Judgement
    # The model on one line, and its inputs, as in "x: float32[2, 3]".
    model: str
    inputs: str
    # Source: a script that exits with 1 while the fault lasts, and a test for test_torch_ops.py.
    script: str
    test: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"judgement": self.judgement.to_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        typed: dict[str, Any] = {"judgement": Judgement.from_json(data["judgement"])}
        return cls(**data | typed)


def to_shrink(results: Mapping[str, Judgement]) -> list[str]:
    """One case id for each cause among a hunt's results, the worst first."""
    return [group[0] for group in _groups(results)]


def report(
    results: Mapping[str, Judgement], examples: Mapping[str, Example | None]
) -> dict[str, Any]:
    """The contents of findings.json, given what `shrink` made of each id of `to_shrink`."""
    members = {group[0]: group for group in _groups(results)}
    shown = {key: example for key in members if (example := examples[key])}
    # Shrinking may show that two causes are one.
    merged = causes.grouped({key: _fault(each.case, each.judgement) for key, each in shown.items()})
    findings = [
        _finding(shown[group[0]], [case for key in group for case in members[key]])
        for group in merged
    ]
    return {"format": FORMAT, "findings": findings}


def _groups(results: Mapping[str, Judgement]) -> list[list[str]]:
    alarms = {case: each for case, each in results.items() if causes.is_alarm(each)}
    return causes.grouped({case: _fault(case, each) for case, each in alarms.items()})


def _fault(case_id: str, judgement: Judgement) -> Fault:
    if not isinstance(case := parse(case_id), SampleCase):
        raise ValueError(f"a hunt has only sample cases, and {case_id} is none")
    return Fault(case, judgement)


def _finding(example: Example, case_ids: list[str]) -> dict[str, Any]:
    case, judgement = _fault(example.case, example.judgement)
    names = {_fault(each, judgement).case.sample.name for each in case_ids}
    return {
        "op": case.sample.name,
        "variant": case.sample.variant,
        **judgement.to_json(),
        "case": example.case,
        "cell": str(case.cell),
        "needs": sorted(causes.needs(case)),
        "model": example.model,
        "inputs": example.inputs,
        "other_ops": sorted(names - {case.sample.name}),
        "cases": case_ids,
        "script": example.script,
        "test": example.test,
    }
