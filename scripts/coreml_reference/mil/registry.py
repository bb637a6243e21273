"""The MIL ops that are implemented, by name.

An op is a function whose parameters are the op's inputs in `definitions.py`. Tensors arrive as
arrays, strings as `str` (a choice in lower case), and an input that takes several tensors as a
list. A parameter named `opset` receives the program's iOS version instead, and one named `blocks`
the op's blocks as callables.
"""

from collections import defaultdict
from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple, TypeVar

from coreml_reference.arrays import Array, Shape
from coreml_reference.mil.values import ValueType

Function = TypeVar("Function", bound=Callable[..., Any])


class Implementation(NamedTuple):
    compute: Callable[..., Any]
    arithmetic: bool
    takes_opset: bool


class Operand(NamedTuple):
    """This is what is known of a value at load. `value` is None unless it is a constant."""

    type: ValueType
    value: Array | None = None
    # The result of a constexpr op, which counts as a constant.
    compressed: bool = False
    # The op that gives it, if any.
    origin: str = ""

    @property
    def constant(self) -> bool:
        return self.compressed or self.value is not None


class Call(NamedTuple):
    """This is one op of a program, as it is loaded."""

    type: str
    inputs: dict[str, list[Operand]]
    opset: int

    def operand(self, key: str) -> Operand:
        return self.inputs[key][0]

    def shape(self, key: str) -> Shape:
        return self.operand(key).type.shape

    def value(self, key: str, default: Any = None) -> Any:
        """Return a constant input as plain Python, or `default` if it is absent or not constant."""
        value = self.operand(key).value if key in self.inputs else None
        return default if value is None else value.tolist()

    def origin(self) -> str:
        """Name the op behind the result, past a cast or the select that wraps negative indices."""
        key = {"cast": "x", "select": "a"}.get(self.type, "")
        return self.operand(key).origin if self.inputs.get(key) else self.type

    def text(self, key: str, default: str = "") -> str:
        return str(self.value(key, default)).lower()


OPS: dict[str, Implementation] = {}
LOAD_CHECKS: defaultdict[str, list[Callable[[Call], None]]] = defaultdict(list)


def op(name: str = "", *, arithmetic: bool = False) -> Callable[[Function], Function]:
    """Register a function as the op `name`, by default its own.

    An `arithmetic` op gets its fp16 inputs as fp32, and its result is rounded once, to the type
    of its first input.
    """

    def register(compute: Function) -> Function:
        takes_opset = "opset" in signature(compute).parameters
        OPS[name or compute.__name__] = Implementation(compute, arithmetic, takes_opset)
        return compute

    return register


def arithmetic_op(name: str = "") -> Callable[[Function], Function]:
    return op(name, arithmetic=True)


def load_check(*names: str) -> Callable[[Function], Function]:
    """Register rules and risks of these ops that show at load, and that no signature states."""

    def register(check: Function) -> Function:
        for name in names:
            LOAD_CHECKS[name].append(check)
        return check

    return register
