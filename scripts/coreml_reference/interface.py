"""A model's inputs and outputs: what it accepts, and what its caller gets back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, Message
from coreml_reference.errors import UnsupportedOp

# ArrayFeatureType.ArrayDataType
_DTYPES: dict[int, type[np.number[Any]]] = {
    0x10010: np.float16,
    0x10020: np.float32,
    0x10040: np.float64,
    0x20008: np.int8,
    0x20020: np.int32,
}


class Interface:
    def __init__(self, description: Message) -> None:
        self.function = description.defaultFunctionName or "main"
        described = next((f for f in description.functions if f.name == self.function), description)
        self.inputs = {feature.name: feature.type for feature in described.input}
        self.outputs = {feature.name: feature.type for feature in described.output}
        self._states = [feature.type for feature in described.state]

    def check_supported(self) -> None:
        features = [*self.inputs.values(), *self.outputs.values(), *self._states]
        kinds = {feature.WhichOneof("Type") or "untyped" for feature in features}
        if others := kinds - {"multiArrayType"}:
            raise UnsupportedOp(f"{kind.removesuffix('Type')} feature" for kind in others)

    def is_flexible(self) -> bool:
        return any(f.multiArrayType.WhichOneof("ShapeFlexibility") for f in self.inputs.values())

    def examples(self) -> dict[str, Array]:
        random = np.random.default_rng(0)
        arrays = {name: feature.multiArrayType for name, feature in self.inputs.items()}
        return {name: random.random(a.shape[:]).astype(_dtype(a)) for name, a in arrays.items()}

    def accept(self, given: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The inputs in their declared types, with defaults for the optional ones left out."""
        for name in given:
            rules.INPUT_NAMES.require(name in self.inputs, f"{name!r} is not an input")
        accepted = {}
        for name, feature in self.inputs.items():
            declared = feature.multiArrayType
            if name in given:
                value = np.asarray(given[name])
            else:
                rules.INPUT_NAMES.require(feature.isOptional, f"{name!r} is missing")
                default = declared.WhichOneof("defaultOptionalValue")
                value = np.full(declared.shape, getattr(declared, default) if default else 0, float)
            rules.INPUT_TYPE.require(value.dtype in _DTYPES.values(), f"{name!r} is {value.dtype}")
            rules.INPUT_SHAPE.require(
                _allows(declared, value.shape),
                f"{name!r} has shape {value.shape}, not {_allowed_shapes(declared)}",
            )
            accepted[name] = value.astype(_dtype(declared))
        return accepted

    def deliver(self, results: Mapping[str, Array]) -> dict[str, Array]:
        """As coremltools' `predict` returns them: no rank 0, and float16 widened to float32."""
        delivered = {}
        for name, feature in self.outputs.items():
            value = np.array(results[name], _dtype(feature.multiArrayType), order="C", ndmin=1)
            delivered[name] = value.astype(np.float32) if value.dtype == np.float16 else value
        return delivered


def _allowed_shapes(declared: Message) -> str:
    if enumerated := declared.enumeratedShapes.shapes:
        return " or ".join(str(tuple(option.shape)) for option in enumerated)
    if ranges := declared.shapeRange.sizeRanges:
        sizes = (f"{r.lowerBound}..{r.upperBound if r.upperBound >= 0 else ''}" for r in ranges)
        return f"({', '.join(sizes)})"
    return str(tuple(declared.shape))


def _allows(declared: Message, shape: tuple[int, ...]) -> bool:
    if enumerated := declared.enumeratedShapes.shapes:
        return any(shape == tuple(option.shape) for option in enumerated)
    if ranges := declared.shapeRange.sizeRanges:
        return len(shape) == len(ranges) and all(
            size >= r.lowerBound and (r.upperBound < 0 or size <= r.upperBound)
            for size, r in zip(shape, ranges, strict=True)
        )
    return shape == tuple(declared.shape)


def _dtype(declared: Message) -> type[np.number[Any]]:
    if declared.dataType not in _DTYPES:
        raise UnsupportedOp(f"array data type {declared.dataType}")
    return _DTYPES[declared.dataType]
