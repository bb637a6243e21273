"""A generated case is plain data. `str(case)` gives its id, and `parse` reads an id.

argmax:3/float/fixed/trace-fp32                          a sample
max@binary:1:scalar/int32/flexible/export-nn             a variant's sample, varied
nn.functional.pad@reflect:4+roll:0/bool/saved-fp16       one op feeding another
softmax+log:0+gate/wide/4x3000/fixed/trace-fp16          a chain of idioms and samples
recipe/trace-fp16-iOS18/state/zeros/add                  a model with state, an image or compression
zoo/export-fp32/bert, zoo/trace-fp16/bert/flexible       a model of the zoo, at one size or two
model/trace-fp16-iOS17/models/mine.py                    a user's model
common::fuse_prelu/TestPreluFusion.test_x:0/mul_0=output  a graph pass, on a test's edited program
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from coreml_conformance.cells import CELLS, Cell
from coreml_conformance.errors import ConformanceError
from coreml_conformance.script_names import names_set

DTYPES = ("float", "int32", "bool")
# The kinds of data that a chain starts from.
DATA = ("mild", "wide", "tiny", "whole", "masked")
# What the recipes are about.
TOPICS = ("state", "image", "compression")
PLAIN = "plain"
OWN_CONVERSION = "convert"


@dataclass(frozen=True)
class Sample:
    """This names one of torch's sample calls. `op` is an OpInfo's name, with "@variant" if any."""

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
        """An op is public if models call it, and not only torch's own code and prototypes."""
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
    """`first` takes data of `dtype`, and its result is the data of `second`."""

    first: Sample
    second: Sample
    dtype: str = DTYPES[0]
    cell: Cell = CELLS[0]
    # "first" or "second" runs only that op, on the values that torch gives it in the pair.
    only: str | None = None

    def __str__(self) -> str:
        pair = f"{self.first}+{self.second}/{self.dtype}/{self.cell}"
        return f"{pair}/{self.only}" if self.only else pair

    @property
    def parts(self) -> list[Self]:
        return [] if self.only else [replace(self, only=part) for part in ("first", "second")]


# A step of a chain is a sample, or the name of an idiom.
Step = Sample | str


@dataclass(frozen=True)
class ChainCase:
    """Each step takes the result of the one before. With `flexible`, the last axis is."""

    steps: tuple[Step, ...]
    data: str
    shape: tuple[int, ...]
    flexible: bool
    cell: Cell

    def __str__(self) -> str:
        steps, shape = "+".join(map(str, self.steps)), "x".join(map(str, self.shape))
        return f"{steps}/{self.data}/{shape}/{'flexible' if self.flexible else 'fixed'}/{self.cell}"

    @property
    def plain(self) -> Self:
        """Return it in fp32 and on mild data, where a wrong result is a fault on any tree."""
        cell = replace(self.cell, backend="fp32") if self.cell.backend == "fp16" else self.cell
        return replace(self, data=DATA[0], cell=cell)


@dataclass(frozen=True)
class Anchor:
    """A step that chains are drawn around, and the way of converting it that matters."""

    step: Step
    flexible: bool
    cell: Cell

    @staticmethod
    def suits(case: object) -> bool:
        """A chain starts from floats, and a write is a whole model."""
        if isinstance(case, SampleCase):
            return case.dtype == DTYPES[0] and case.sample.name != "write"
        return isinstance(case, ChainCase)

    @classmethod
    def of(cls, case: SampleCase | ChainCase) -> Self:
        step = case.sample if isinstance(case, SampleCase) else case.steps[-1]
        return cls(step, case.flexible, case.cell)

    @property
    def op(self) -> str:
        return self.step.op if isinstance(self.step, Sample) else self.step


@dataclass(frozen=True)
class RecipeCase:
    """One of a topic's tiny models, converted with one of its options."""

    topic: str
    model: str
    option: str
    cell: Cell

    def __str__(self) -> str:
        return f"recipe/{self.cell}/{self.topic}/{self.model}/{self.option}"


@dataclass(frozen=True)
class ZooCase:
    name: str
    cell: Cell
    flexible: bool = False

    def __str__(self) -> str:
        return f"zoo/{self.cell}/{self.name}" + "/flexible" * self.flexible


@dataclass(frozen=True)
class ModelCase:
    path: str
    # None stands for the file's own `convert`.
    cell: Cell | None

    def __str__(self) -> str:
        return f"model/{self.cell or OWN_CONVERSION}/{self.path}"


@dataclass(frozen=True)
class PassCase:
    """The pass `name` gets the program that one of upstream's tests builds, after these edits."""

    name: str
    template: str
    edits: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name}/{self.template}/{'+'.join(self.edits) or PLAIN}"


CaseId = SampleCase | NeighbourCase | ChainCase | RecipeCase | ZooCase | ModelCase | PassCase

_SAMPLE = r"([\w.@-]+:[0-9]{1,9}(?::[\w-]+)?)"
_STEP = rf"{_SAMPLE}|[a-z0-9-]+"
_SHAPE = "[1-9][0-9]{0,5}(?:x[1-9][0-9]{0,5}){0,4}"
_CHAIN = re.compile(
    rf"(?P<steps>(?:{_STEP})(?:\+(?:{_STEP}))*)/(?P<data>{'|'.join(DATA)})/(?P<shape>{_SHAPE})"
    r"/(?P<axis>fixed|flexible)/(?P<cell>[\w-]+)"
)
_PART = "(?:/(first|second))?"
_DTYPE = f"({'|'.join(DTYPES)})"


# Between them, a model's six mlprogram cells meet every target.
_MODEL_TARGETS = {
    Cell("trace", "fp16"): "iOS17",
    Cell("saved", "fp32"): "iOS16",
    Cell("export", "fp32"): "iOS26",
    Cell("export", "fp16"): "iOS18",
}


def model_cases(path: str) -> list[ModelCase]:
    """List a model file's own conversion, or else the default cells. It may set their target."""
    names = names_set(Path(path))
    if OWN_CONVERSION in names:
        return [ModelCase(path, None)]
    targets = {} if "minimum_deployment_target" in names else _MODEL_TARGETS
    return [ModelCase(path, cell.at(targets.get(cell))) for cell in CELLS]


def parse(case_id: str) -> CaseId:
    if match := re.fullmatch(rf"{_SAMPLE}/{_DTYPE}/(fixed|flexible)/([\w-]+)", case_id):
        return SampleCase(_sample(match[1]), match[2], match[3] == "flexible", Cell.parse(match[4]))
    if match := re.fullmatch(rf"{_SAMPLE}\+{_SAMPLE}/{_DTYPE}/([\w-]+){_PART}", case_id):
        first, second = map(_sample, match.group(1, 2))
        return NeighbourCase(first, second, match[3], Cell.parse(match[4]), match[5])
    if match := _CHAIN.fullmatch(case_id):
        steps = tuple(_sample(each) if ":" in each else each for each in match["steps"].split("+"))
        shape = tuple(map(int, match["shape"].split("x")))
        is_flexible = match["axis"] == "flexible"
        return ChainCase(steps, match["data"], shape, is_flexible, Cell.parse(match["cell"]))
    if match := re.fullmatch(rf"recipe/([\w-]+)/({'|'.join(TOPICS)})/([\w-]+)/([\w-]+)", case_id):
        return RecipeCase(match[2], match[3], match[4], Cell.parse(match[1]))
    if match := re.fullmatch(r"zoo/([\w-]+)/([\w-]+)(/flexible)?", case_id):
        return ZooCase(match[2], Cell.parse(match[1]), bool(match[3]))
    if match := re.fullmatch(r"(\w+::\w+)/([\w.]+:[0-9]{1,9})/([\w.=+-]+)", case_id):
        return PassCase(match[1], match[2], () if match[3] == PLAIN else tuple(match[3].split("+")))
    if match := re.fullmatch(r"model/([\w-]+)/(.+)", case_id):
        return ModelCase(match[2], None if match[1] == OWN_CONVERSION else Cell.parse(match[1]))
    raise ConformanceError(
        f"{case_id!r} is no case id: they look like argmax:3/float/fixed/trace-fp32, "
        "abs:0+roll:1/int32/export-nn or model/trace-fp16/FILE.py"
    )


def _sample(text: str) -> Sample:
    op, number, *variation = text.split(":")
    return Sample(op, int(number), *variation)
