"""MIL's types and constants, read from the protobuf."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from coreml_reference.arrays import Array, Message, Shape
from coreml_reference.files import SavedModel

# MIL.proto's DataType. A type narrower than a byte is held in the next NumPy type.
_NAMES = {
    1: "bool", 2: "string", 10: "fp16", 11: "fp32", 12: "fp64",
    21: "int8", 22: "int16", 23: "int32", 24: "int64", 25: "int4",
    31: "uint8", 32: "uint16", 33: "uint32", 34: "uint64",
    35: "uint4", 36: "uint2", 37: "uint1", 38: "uint6", 39: "uint3",
}  # fmt: skip
_PACKED_BITS = {"int4": 4, "uint1": 1, "uint2": 2, "uint3": 3, "uint4": 4, "uint6": 6}


def _held_as(name: str) -> np.dtype[Any]:
    if name in _PACKED_BITS:
        return np.dtype(name[:-1] + "8")
    return np.dtype(name.replace("fp", "float").replace("string", "str"))


DTYPES = {name: _held_as(name) for name in _NAMES.values()}


class TensorType(NamedTuple):
    dtype: str
    shape: Shape

    def admits(self, value: Array) -> bool:
        return value.dtype == DTYPES[self.dtype] and (
            value.shape == self.shape
            or (
                value.ndim == len(self.shape)
                and all(n in (None, m) for n, m in zip(self.shape, value.shape, strict=True))
            )
        )

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]" if self.shape else self.dtype


def read_type(declared: Message) -> TensorType | None:
    """None for what is no tensor of a known type and rank: a list, a state, a dictionary."""
    tensor = declared.tensorType
    if tensor.dataType not in _NAMES:
        return None
    shape = tuple(d.constant.size if d.HasField("constant") else None for d in tensor.dimensions)
    if None in shape and any(d.unknown.variadic for d in tensor.dimensions):
        return None
    return TensorType(_NAMES[tensor.dataType], shape)


def type_text(declared: Message) -> str:
    return str(read_type(declared) or f"<{' '.join(str(declared).split())}>")


def read_tensor(value: Message, saved: SavedModel) -> Array | None:
    """None where `read_type` gives None."""
    declared = read_type(value.type)
    if declared is None:
        return None
    shape = [size or 0 for size in declared.shape]
    if value.HasField("blobFileValue"):
        data = saved.blob(value.blobFileValue.fileName, value.blobFileValue.offset)
    else:
        tensor = value.immediateValue.tensor
        field = tensor.WhichOneof("value") or "bytes"
        data = getattr(tensor, field).values
        if field != "bytes":
            return np.array(data[:], DTYPES[declared.dtype]).reshape(shape)
    if declared.dtype in _PACKED_BITS:
        return _unpack(data, declared.dtype, prod(shape)).reshape(shape)
    return np.frombuffer(data, DTYPES[declared.dtype]).reshape(shape)


def _unpack(data: bytes | memoryview, dtype: str, count: int) -> Array:
    width = _PACKED_BITS[dtype]
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[: count * width]
    weights = 1 << np.arange(width)
    if dtype.startswith("int"):
        weights[-1] *= -1
    return np.asarray(bits.reshape(count, width) @ weights, DTYPES[dtype])
