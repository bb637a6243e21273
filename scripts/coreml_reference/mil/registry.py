"""The MIL ops that are implemented, by name.

An op is a function whose parameters are the op's inputs. Tensors arrive as arrays, strings as
`str`, and an input that takes several tensors as a list. A parameter named `opset` receives the
program's iOS version instead, and one named `blocks` the op's blocks as callables.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple, TypeVar

from coreml_reference.arrays import Array
from coreml_reference.mil.values import TensorType

FLOAT = ("fp16", "fp32")
NUMBER = (*FLOAT, "int32")
BOOL = ("bool",)
# Inputs that take several tensors.
VARIADIC = frozenset({"values", "loop_vars", "ref_tensors"})

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition:
    compute: Callable[..., Any]
    arithmetic: bool
    types: Collection[str]
    alike: Collection[str]

    @cached_property
    def parameters(self) -> list[str]:
        return list(signature(self.compute).parameters)

    @cached_property
    def required(self) -> set[str]:
        parameters = signature(self.compute).parameters.values()
        return {p.name for p in parameters if p.default is p.empty} - {"opset", "blocks"}


class Operand(NamedTuple):
    """What is known of an input before the program runs. `value` is None unless it is constant."""

    type: TensorType
    value: Array | None


OPS: dict[str, Definition] = {}
LOAD_CHECKS: dict[str, Callable[[dict[str, Operand]], None]] = {}


def op(
    name: str = "",
    *,
    arithmetic: bool = False,
    types: Collection[str] = (),
    alike: Collection[str] = (),
) -> Callable[[Function], Function]:
    """Register a function as the op `name`, by default its own.

    An `arithmetic` op gets its fp16 inputs as fp32, and its result is rounded once, to the type
    of its first parameter. `types` limits that parameter. The inputs in `alike` share one type.
    """

    def register(compute: Function) -> Function:
        OPS[name or compute.__name__] = Definition(compute, arithmetic, types, alike)
        return compute

    return register


def float_op(name: str = "") -> Callable[[Function], Function]:
    return op(name, arithmetic=True, types=FLOAT)


def load_check(*names: str) -> Callable[[Function], Function]:
    """Register what Core ML checks of these ops when it loads a model."""

    def register(check: Function) -> Function:
        LOAD_CHECKS.update(dict.fromkeys(names, check))
        return check

    return register
