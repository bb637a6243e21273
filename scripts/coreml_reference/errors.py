"""The two ways in which a model gives no numbers."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ModelRefused(RuntimeError):
    """Core ML would refuse this model or this input. Like Core ML's own errors, a RuntimeError."""


class UnsupportedOp(Exception):
    """The model needs something that is not implemented here, or whose result nobody documents.

    It says nothing about the model, so it is no RuntimeError: code that expects Core ML to
    refuse must not mistake it for that.
    """

    def __init__(self, ops: str | Iterable[str]) -> None:
        self.ops = (ops,) if isinstance(ops, str) else tuple(sorted(set(ops)))
        super().__init__(self.ops)

    def __str__(self) -> str:
        return f"the reference runtime does not implement: {', '.join(self.ops)}"


@contextmanager
def noting_unsupported(missing: set[str]) -> Iterator[None]:
    """Add what is unsupported to `missing` and go on, so that a later refusal still wins."""
    try:
        yield
    except UnsupportedOp as error:
        missing.update(error.ops)
