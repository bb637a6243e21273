"""Group faults by cause, as far as a judgement shows it."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from coreml_conformance.cases import DTYPES, PLAIN, SampleCase
from coreml_conformance.cells import CELLS
from coreml_conformance.judgement import FAULTS, Judgement, Kind

# Limits of Core ML, or of the deployment target, which the converter names as such.
_STATED_LIMIT = re.compile(r"must be const at compile time|minimum_deployment_target|For opset <=")
# Names, numbers and shapes, which differ between models with one fault.
_PARTICULARS = re.compile(r"\"[^\"]*\"|'[^']*'|named \w+|node \w+|\[.*|\([^a-z].*|[\w.-]*\d[\w.]*")


class Fault(NamedTuple):
    case: SampleCase
    judgement: Judgement


class Cause(NamedTuple):
    kind: Kind
    suspects: frozenset[str]
    symptom: str
    # Of a wrong result: the unusual data that it takes.
    data: frozenset[str]

    @classmethod
    def of(cls, fault: Fault) -> Self:
        case, judgement = fault
        symptom = judgement.aspect or _PARTICULARS.sub("", judgement.message)
        if judgement.kind == Kind.REFUSED and (rule := re.search(r"\[[\w-]+", judgement.message)):
            symptom = rule[0]
        data = needs(case) & {*DTYPES, "zeros", "infinities"} if judgement.aspect else frozenset()
        return cls(judgement.kind, frozenset(judgement.suspects), symptom, data)

    def explains(self, other: Self) -> bool:
        """A composite op inherits the faults of its parts."""
        return (
            (self.kind, self.symptom) == (other.kind, other.symptom)
            and (self.suspects <= other.suspects if self.suspects else not other.suspects)
            and self.data <= other.data
        )


def is_alarm(judgement: Judgement) -> bool:
    return judgement.kind.is_fault and not _STATED_LIMIT.search(judgement.message)


def needs(case: SampleCase) -> frozenset[str]:
    """How a case differs from the plainest: float, fixed shapes, traced, fp32, no target."""
    traits = {case.dtype, case.sample.variation, case.cell.capture, case.cell.backend}
    plainest = {DTYPES[0], PLAIN, "defaults", CELLS[0].capture, CELLS[0].backend}
    optional = filter(None, [case.cell.target, "flexible" if case.flexible else None])
    return frozenset(traits - plainest).union(optional)


def grouped(faults: Mapping[str, Fault]) -> list[list[str]]:
    """The keys, by cause. The first of a group shows it best, and the worst group comes first."""
    causes = {key: Cause.of(fault) for key, fault in faults.items()}

    def generality(key: str) -> tuple[object, ...]:
        return len(causes[key].suspects), len(causes[key].data), _rank(faults[key])

    groups: dict[Cause, list[str]] = {}
    for key in sorted(faults, key=generality):
        cause = next((known for known in groups if known.explains(causes[key])), causes[key])
        groups.setdefault(cause, []).append(key)
    for group in groups.values():
        group.sort(key=lambda key: not faults[key].case.sample.is_public)
    return sorted(groups.values(), key=lambda group: _rank(faults[group[0]]))


def _rank(fault: Fault) -> tuple[object, ...]:
    """Silently wrong first, then what more models would meet."""
    case, judgement = fault
    is_namesake = case.sample.name.rpartition(".")[2] in judgement.suspects
    return (
        FAULTS.index(judgement.kind),
        not case.sample.is_public,
        judgement.aspect == "dtype",
        case.dtype != DTYPES[0],
        len(needs(case)),
        not is_namesake,
        str(case),
    )
