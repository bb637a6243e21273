"""The layers that are implemented, by their field name in NeuralNetworkLayer.

A layer is a function of its parameter message and then its input tensors. It may rely on what
`signatures.py`, `constraints.py` and `weights.py` state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Definition(NamedTuple):
    compute: Callable[..., Any]
    rank0: bool


LAYERS: dict[str, Definition] = {}


def layer(name: str, *, rank0: bool = False) -> Callable[[Function], Function]:
    """Register a layer.

    A scalar has shape (1,), except between two `rank0` layers: upstream's TestLinspace shows that
    an element that is sliced out and then expanded has one axis, not two.
    """

    def register(compute: Function) -> Function:
        LAYERS[name] = Definition(compute, rank0)
        return compute

    return register
