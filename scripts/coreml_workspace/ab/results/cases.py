"""One case: what it did on each tree, and its verdict."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from coreml_conformance import Judgement, Kind
from coreml_conformance.hunting.findings import Example


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    SKIPPED = "skipped"
    XFAILED = "xfailed"
    ABSENT = "absent"


class Evidence(StrEnum):
    COREML = "coreml"
    REFERENCE = "reference"
    CONVERTED = "converted"
    NONE = "none"


class Verdict(StrEnum):
    FIXED = "fixed"
    REGRESSED = "regressed"
    LOST = "lost"
    FLAKY = "flaky"
    STILL_FAILING = "still-failing"
    STILL_PASSING = "still-passing"
    NOT_RUN = "not-run"


class Models(StrEnum):
    SAME = "same"
    DIFFERS = "differs"


class Cell(NamedTuple):
    """Where a case lies in the matrix. A part is None if its test has no such parameter."""

    backend: str | None = None
    precision: str | None = None
    frontend: str | None = None


BACKENDS = (("mlprogram", "fp16"), ("mlprogram", "fp32"), ("neuralnetwork", "fp32"))
CELLS = [Cell(*backend, name) for backend in BACKENDS for name in ("torchscript", "torchexport")]


class Size(NamedTuple):
    ops: int
    bytes: int


@dataclass(frozen=True)
class Attempt:
    """One run of a case on one tree."""

    outcome: Outcome
    evidence: Evidence
    seconds: float = 0.0
    message: str = ""
    detail: str = ""
    # What the reference runtime lacked, so that it gave no numbers.
    unsupported: tuple[str, ...] = ()
    # Why Core ML would not load a model that the test made.
    refusal: str = ""
    disagreements: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    # The package without which it cannot run.
    needs: str = ""
    # A failure of the reference runtime itself, which says nothing about the tree.
    fault: str = ""
    # A Kind. Every generated case has one; a test has "wrong" if its model predicted wrongly.
    judgement: str = ""
    # Of a test that failed: how many models it had got right by then.
    right_models: int = 0
    # In a Case that ran more than once: the outcome of each run.
    attempts: tuple[Outcome, ...] = ()

    @property
    def passed(self) -> bool:
        return self.outcome == Outcome.PASSED

    @property
    def failed(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.CRASHED, Outcome.TIMEOUT)

    @property
    def failed_or_xfailed(self) -> bool:
        return self.failed or self.outcome == Outcome.XFAILED

    @property
    def is_wrong(self) -> bool:
        """Whether it predicted other values or shapes than expected. Other failures are errors."""
        return self.judgement == Kind.WRONG

    @property
    def has_numbers(self) -> bool:
        return self.evidence in (Evidence.COREML, Evidence.REFERENCE)

    @property
    def could_not_run(self) -> bool:
        """Whether it made a model that no runtime here could run."""
        return not self.has_numbers and bool(self.unsupported or self.refusal)


ABSENT = Attempt(Outcome.ABSENT, Evidence.NONE)


@dataclass(frozen=True)
class Trial:
    """All runs of a case on one tree, and what the first one made."""

    attempts: tuple[Attempt, ...]
    # The listing of each model.
    models: tuple[str, ...] = ()
    sizes: tuple[Size, ...] = ()
    # The atol and rtol of each comparison of numbers.
    tolerances: tuple[tuple[float, float], ...] = ()
    # Whether it failed in a way that a second run cannot change.
    cannot_flake: bool = False
    # What coreml_conformance made of a generated case, and of one that was to be shrunk.
    judgement: Judgement | None = None
    example: Example | None = None

    @property
    def first(self) -> Attempt:
        return self.attempts[0]


@dataclass(frozen=True)
class Case:
    id: str
    backend: str | None
    precision: str | None
    frontend: str | None
    main: Attempt
    patched: Attempt
    verdict: Verdict
    # Whether it must pass on the patched tree, whatever it does on main.
    own: bool
    # The patches that add or edit its test.
    patches: list[str]
    model: Models | None
    model_diff: str = ""
    # Of the first model that differs: its size on main, and patched.
    sizes: list[Size] = field(default_factory=list)
    # For a case that turned wrong: the first op whose value departs from main's.
    departure: str = ""
    # The folder that holds its models, inputs and expected values.
    kept: str = ""

    @property
    def cell(self) -> Cell:
        return Cell(self.backend, self.precision, self.frontend)

    @property
    def is_bad(self) -> bool:
        """Whether it turns the run red. Upstream's own failures on main do not."""
        if self.verdict in (Verdict.REGRESSED, Verdict.LOST):
            return True
        judged = self.verdict != Verdict.NOT_RUN
        return self.patched.failed and judged and (self.own or self.verdict == Verdict.FLAKY)

    @property
    def new_risks(self) -> list[str]:
        return [risk for risk in self.patched.risks if risk not in self.main.risks]

    @property
    def grew(self) -> bool:
        """Whether a model that was right on main has more ops now, or a tenth more bytes."""
        if not (self.main.passed and self.sizes):
            return False
        before, after = self.sizes
        return after.ops > before.ops or after.bytes > 1.1 * before.bytes
