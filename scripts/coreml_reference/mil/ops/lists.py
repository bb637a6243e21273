"""Lists of tensors. A list grows to hold every index, and what was never written is zeros."""

from dataclasses import dataclass, field, replace

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, ints
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.creation import fill
from coreml_reference.kernels.layout import stack
from coreml_reference.mil.registry import Call, load_check, op
from coreml_reference.mil.values import DTYPES


@dataclass(frozen=True)
class _List:
    """A list passes between ops inside an array of rank 0."""

    length: int
    # None where the shape of an element is known only once one is written.
    unwritten: Array | None
    written: dict[int, Array] = field(default_factory=dict)


@load_check("list_length", "list_read", "list_gather", "list_scatter", "list_write")
def _check_made(call: Call) -> None:
    if call.operand("ls").constant:
        raise UnsupportedOp(f"{call.type} (a constant list)")


@op()
def make_list(
    elem_shape: list[Array | str],
    init_length: int = 1,
    dynamic_length: bool = True,
    dtype: str = "fp32",
) -> _List:
    known = all(np.asarray(size).dtype.kind == "i" and np.size(size) == 1 for size in elem_shape)
    shape = [ints(size)[0] for size in elem_shape] if known else None
    return _List(int(init_length), None if shape is None else fill(shape, DTYPES[dtype].type(0)))


@op()
def list_length(ls: Array) -> Array:
    return np.array(ls.item().length, np.int32)


@op()
def list_read(ls: Array, index: int) -> Array:
    held: _List = ls.item()
    rules.INDEX_RANGE.require(0 <= index < held.length, f"{index} is outside {held.length}")
    element = held.written.get(int(index), held.unwritten)
    if element is None:
        raise UnsupportedOp("list_read (an unwritten element of unknown shape)")
    return element


@op()
def list_gather(ls: Array, indices: Array) -> Array:
    if not indices.size:
        raise UnsupportedOp("list_gather (no indices)")
    return stack([list_read(ls, index) for index in indices], 0)


@op()
def list_scatter(ls: Array, indices: Array, value: Array) -> _List:
    held: _List = ls.item()
    places = ints(indices)
    rules.INDEX_RANGE.require(min(places, default=0) >= 0, "an index into a list is negative")
    written = held.written | dict(zip(places, map(np.asarray, value), strict=True))
    return replace(held, length=max(held.length, max(places, default=-1) + 1), written=written)


@op()
def list_write(ls: Array, index: Array, value: Array) -> _List:
    return list_scatter(ls, index, value[None])
