"""What was reported on some Macs, is disputed, or fails in upstream's own tests.

A risk never stops a model. Each pattern is as narrow as its source, so an ordinary model has none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

_found: ContextVar[set[str]] = ContextVar("risks")


@dataclass(frozen=True)
class Risk:
    name: str
    statement: str
    source: str

    def __str__(self) -> str:
        # Nothing of the model is in it, so that the risks of two models can be compared.
        return f"{self.statement} [{self.name}: {self.source}]"

    def note(self, applies: object = True) -> None:
        if applies:
            _found.get().add(str(self))


@contextmanager
def collecting(found: set[str]) -> Iterator[None]:
    token = _found.set(found)
    try:
        yield
    finally:
        _found.reset(token)


PAD_SIZE = Risk(
    "pad-size",
    "reflect by more than size - 1, or replicate by more than size, runs with undefined values",
    "coremltools/converters/mil/mil/ops/defs/iOS15/tensor_operation.py",
)
