"""A call of a torch function is held as data, so that it can be varied and written as source."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from coreml_conformance.generating.modules import literal
from coreml_conformance.generating.samples import signatures
from coreml_conformance.generating.samples.operands import Operand

# A position, or a keyword.
Slot = int | str


@dataclass(frozen=True, eq=False)
class Call:
    # "torch.argmax", or "torch.Tensor.view" for a method or property of the first argument.
    function: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    # Whether the primary operand and the result are transposed, for passes to move across the op.
    between_transposes: bool = field(default=False, kw_only=True)

    @functools.cached_property
    def leaves(self) -> list[Any]:
        return leaves_of([*self.args, *self.kwargs.values()])

    @functools.cached_property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Operand)]

    @property
    def primary(self) -> Operand | None:
        return next((operand for operand in self.operands if operand.is_primary), None)

    def arguments(self) -> Iterator[tuple[Slot, Any]]:
        yield from enumerate(self.args)
        yield from self.kwargs.items()

    def names(self, slot: Slot) -> frozenset[str]:
        """Return an argument's names. Overloads may call it differently."""
        if isinstance(slot, str):
            return frozenset([slot])
        return signatures.names_at(self.function, slot)

    def with_argument(self, slot: Slot, value: Any) -> Self:
        if isinstance(slot, str):
            return replace(self, kwargs={**self.kwargs, slot: value})
        return replace(self, args=(*self.args[:slot], value, *self.args[slot + 1 :]))

    def without(self, slot: Slot) -> Self:
        """Drop a keyword, or all positional arguments from `slot` on."""
        if isinstance(slot, str):
            return replace(self, kwargs={k: v for k, v in self.kwargs.items() if k != slot})
        return replace(self, args=self.args[:slot])

    def map_leaves(self, change: Callable[[Any], Any]) -> Self:
        kwargs = {key: mapped(change, value) for key, value in self.kwargs.items()}
        return replace(self, args=mapped(change, self.args), kwargs=kwargs)

    def map_operands(self, change: Callable[[Operand], Any]) -> Self:
        return self.map_leaves(lambda leaf: change(leaf) if isinstance(leaf, Operand) else leaf)

    def replacing(self, old: Operand, new: Any) -> Self:
        return self.map_operands(lambda operand: new if operand is old else operand)

    def fitted(self, shape: tuple[int, ...]) -> Self:
        """Resize the primary operand, and every other operand that had its shape."""
        old = self.primary and self.primary.shape
        return self.map_operands(lambda each: each.resized(shape) if each.shape == old else each)

    def source(self, name_of: Callable[[Operand], str]) -> str:
        turn = ".transpose(0, -1)" * self.between_transposes
        return self._bare_source(lambda each: name_of(each) + turn * each.is_primary) + turn

    def _bare_source(self, name_of: Callable[[Operand], str]) -> str:
        def write(value: Any) -> str:
            return literal(value, lambda leaf: name_of(leaf) if isinstance(leaf, Operand) else None)

        args = list(map(write, self.args))
        args += [f"{key}={write(value)}" for key, value in self.kwargs.items()]
        owner, _, member = self.function.rpartition(".")
        if owner != "torch.Tensor":
            return f"{self.function}({', '.join(args)})"
        if member == "__getitem__":
            return f"{args[0]}[{args[1]}]"
        if not callable(getattr(torch.Tensor, member)):
            return f"{args[0]}.{member}"
        return f"{args[0]}.{member}({', '.join(args[1:])})"


# torch's pytree does the same, and made listing five times slower.
def leaves_of(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in leaves_of(item)]
    return [value]


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return change(value)
    items = [mapped(change, item) for item in value]
    return items if isinstance(value, list) else tuple(items)


def has_source(leaf: Any) -> bool:
    kinds = Operand | int | float | str | slice | torch.dtype | torch.memory_format
    return leaf is None or leaf is Ellipsis or isinstance(leaf, kinds)
