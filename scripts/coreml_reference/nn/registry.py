"""The layers that are implemented, by their field name in NeuralNetworkLayer.

A layer is a function of its parameter message and then its input tensors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from coreml_reference.arrays import Message

Function = TypeVar("Function", bound=Callable[..., Any])


class Definition(NamedTuple):
    compute: Callable[..., Any]
    min_rank: int
    rank0: bool


LAYERS: dict[str, Definition] = {}
LOAD_CHECKS: dict[str, Callable[[Message], None]] = {}


def layer(name: str, *, min_rank: int = 1, rank0: bool = False) -> Callable[[Function], Function]:
    """Register a layer. `min_rank` is what Apple's validator demands of its first input.

    A scalar has shape (1,), except between two `rank0` layers: upstream's TestLinspace shows that
    an element that is sliced out and then expanded has one axis, not two.
    """

    def register(compute: Function) -> Function:
        LAYERS[name] = Definition(compute, min_rank, rank0)
        return compute

    return register


def load_check(name: str) -> Callable[[Function], Function]:
    """Register what Apple's validator checks of this layer's parameters."""

    def register(check: Function) -> Function:
        LOAD_CHECKS[name] = check
        return check

    return register
