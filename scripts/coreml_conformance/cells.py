"""A cell is one way to convert a model: a capture, a backend and a deployment target."""

import random
from dataclasses import dataclass, replace
from typing import Self

from coreml_conformance.errors import ConformanceError

# Each way to get a graph out of torch, and the converter's frontend that reads that graph.
CAPTURES = {
    "trace": "torchscript",
    "saved": "torchscript",
    "script": "torchscript",
    "frozen": "torchscript",
    "export": "torchexport",
    "decomposed": "torchexport",
    "executorch": "executorch",
}
# Each backend's `convert_to` for ct.convert, and its precision.
BACKENDS = {
    "fp32": ("mlprogram", "fp32"),
    "fp16": ("mlprogram", "fp16"),
    "nn": ("neuralnetwork", "fp32"),
}
# The members of ct.target that an mlprogram can have. The first is the converter's default.
TARGETS = ("iOS15", "iOS16", "iOS17", "iOS18", "iOS26")


@dataclass(frozen=True)
class Cell:
    capture: str
    backend: str
    # None leaves the choice to the converter.
    target: str | None = None

    def __post_init__(self) -> None:
        targets = (None,) if self.backend == "nn" else (None, *TARGETS)
        is_known = self.capture in CAPTURES and self.backend in BACKENDS
        if not is_known or self.target not in targets:
            raise ConformanceError(
                f"{str(self)!r} is no cell: join a capture ({', '.join(CAPTURES)}), a backend "
                f"({', '.join(BACKENDS)}) and, except for nn, an optional target "
                f"({', '.join(TARGETS)}), as in trace-fp16 or saved-fp16-iOS17"
            )

    def __str__(self) -> str:
        name = f"{self.capture}-{self.backend}"
        return name if self.target is None else f"{name}-{self.target}"

    @classmethod
    def parse(cls, text: str) -> Self:
        capture, _, rest = text.partition("-")
        return cls(capture, *rest.split("-", 1))

    @property
    def frontend(self) -> str:
        return CAPTURES[self.capture]

    @property
    def convert_to(self) -> str:
        return BACKENDS[self.backend][0]

    @property
    def precision(self) -> str:
        return BACKENDS[self.backend][1]

    @property
    def has_fp16_outputs(self) -> bool:
        """From iOS16 on, the converter gives an fp16 model's float outputs the type fp16."""
        return self.precision == "fp16" and self.target in TARGETS[1:]

    def at(self, target: str | None) -> Self:
        """Return this cell at another target. A neuralnetwork has no choice, and stays as it is."""
        return self if self.backend == "nn" else replace(self, target=target)


# The captures and backends that run by default, simplest first. An id may name any other cell.
CELLS = tuple(
    Cell(capture, backend) for capture in ("trace", "saved", "export") for backend in BACKENDS
)


def draw_capture(cell: Cell, *seed: object) -> Cell:
    """Turn half of all traced cells into saved ones. A seed gives one answer in every process."""
    is_saved = random.Random(repr(("capture", *seed))).random() < 0.5
    return replace(cell, capture="saved") if cell.capture == "trace" and is_saved else cell


def draw_target(cell: Cell, *seed: object) -> Cell:
    """Leave a third of all cells at the default target, and share the rest among the later ones."""
    return cell.at(random.Random(repr(("target", *seed))).choice([None, None, *TARGETS[1:]]))


def draw_cell(cell: Cell, *seed: object) -> Cell:
    return draw_target(draw_capture(cell, *seed), *seed)
