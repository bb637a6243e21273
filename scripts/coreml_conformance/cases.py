"""Cases as plain data. `str(case)` is its id, and `parse` reads one.

argmax:3/float/fixed/trace-fp32                          a sample
max@binary:1:scalar/int32/flexible/export-nn             a variant's sample, varied
nn.functional.pad@reflect:4+roll:0/bool/trace-fp16       one op feeding another
model/trace-fp16/models/mine.py                          a user's model
"""

import re
from dataclasses import dataclass
from typing import Self

from coreml_conformance.errors import ConformanceError

DTYPES = ("float", "int32", "bool")
FRONTENDS = ("trace", "export", "script", "decomposed", "executorch")
# ct.convert's `convert_to`, and the precision.
BACKENDS = {
    "fp32": ("mlprogram", "fp32"),
    "fp16": ("mlprogram", "fp16"),
    "nn": ("neuralnetwork", "fp32"),
}
PLAIN = "plain"


@dataclass(frozen=True)
class Cell:
    frontend: str
    backend: str

    def __post_init__(self) -> None:
        if self.frontend not in FRONTENDS or self.backend not in BACKENDS:
            raise ConformanceError(
                f"{str(self)!r} is no cell: join one of {', '.join(FRONTENDS)} "
                f"to one of {', '.join(BACKENDS)}, as in trace-fp16"
            )

    def __str__(self) -> str:
        return f"{self.frontend}-{self.backend}"

    @classmethod
    def parse(cls, text: str) -> Self:
        frontend, _, backend = text.partition("-")
        return cls(frontend, backend)

    @property
    def convert_to(self) -> str:
        return BACKENDS[self.backend][0]

    @property
    def precision(self) -> str:
        return BACKENDS[self.backend][1]


# The cells that listings use, simplest first. An id may name the other frontends too.
CELLS = tuple(Cell(frontend, backend) for frontend in ("trace", "export") for backend in BACKENDS)


@dataclass(frozen=True)
class Sample:
    """One of torch's sample calls. `op` is an OpInfo's name, then "@" and its variant if any."""

    op: str
    number: int
    variation: str = PLAIN

    def __str__(self) -> str:
        return f"{self.op}:{self.number}" + (f":{self.variation}" * (self.variation != PLAIN))

    @property
    def name(self) -> str:
        return self.op.partition("@")[0]

    @property
    def is_public(self) -> bool:
        """Whether models call it, or only torch's own code and prototypes do."""
        return not re.match(r"_[a-z]|native_|masked\.|torch\.ops\.", self.op)

    @property
    def variant(self) -> str:
        return self.op.partition("@")[2]


@dataclass(frozen=True)
class SampleCase:
    sample: Sample
    dtype: str = DTYPES[0]
    flexible: bool = False
    cell: Cell = CELLS[0]

    def __str__(self) -> str:
        return f"{self.sample}/{self.dtype}/{'flexible' if self.flexible else 'fixed'}/{self.cell}"


@dataclass(frozen=True)
class NeighbourCase:
    """`first` takes data of `dtype`, and feeds `second`."""

    first: Sample
    second: Sample
    dtype: str = DTYPES[0]
    cell: Cell = CELLS[0]

    def __str__(self) -> str:
        return f"{self.first}+{self.second}/{self.dtype}/{self.cell}"


@dataclass(frozen=True)
class ModelCase:
    path: str
    cell: Cell

    def __str__(self) -> str:
        return f"model/{self.cell}/{self.path}"


Case = SampleCase | NeighbourCase | ModelCase

_SAMPLE = r"([\w.@-]+:[0-9]{1,9}(?::[\w-]+)?)"
_DTYPE = f"({'|'.join(DTYPES)})"


def model_cases(path: str) -> list[ModelCase]:
    return [ModelCase(path, cell) for cell in CELLS]


def parse(case_id: str) -> Case:
    if match := re.fullmatch(rf"{_SAMPLE}/{_DTYPE}/(fixed|flexible)/([\w-]+)", case_id):
        return SampleCase(_sample(match[1]), match[2], match[3] == "flexible", Cell.parse(match[4]))
    if match := re.fullmatch(rf"{_SAMPLE}\+{_SAMPLE}/{_DTYPE}/([\w-]+)", case_id):
        return NeighbourCase(_sample(match[1]), _sample(match[2]), match[3], Cell.parse(match[4]))
    if match := re.fullmatch(r"model/([\w-]+)/(.+)", case_id):
        return ModelCase(match[2], Cell.parse(match[1]))
    raise ConformanceError(
        f"{case_id!r} is no case id: they look like argmax:3/float/fixed/trace-fp32, "
        "abs:0+roll:1/int32/export-nn or model/trace-fp16/FILE.py"
    )


def _sample(text: str) -> Sample:
    op, number, *variation = text.split(":")
    return Sample(op, int(number), *variation)
