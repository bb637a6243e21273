"""Check a model's description of its inputs, states and outputs, as Apple's validator does."""

from typing import Any

import numpy as np

from coreml_reference import risks, rules
from coreml_reference.arrays import Message

# ArrayFeatureType.ArrayDataType
DTYPES: dict[int, type[np.number[Any]]] = {
    0x10010: np.float16,
    0x10020: np.float32,
    0x10040: np.float64,
    0x20008: np.int8,
    0x20020: np.int32,
}
# ImageFeatureType.ColorSpace
GRAY, RGB, BGR, GRAY_FLOAT16 = 10, 20, 30, 40
# Specification versions
_IOS16, _IOS18, _IOS26 = 7, 9, 10
_DTYPE_SINCE: dict[type, int] = {np.float16: _IOS16, np.int8: _IOS26}
_DEFAULTS = {
    "doubleDefaultValue": (np.float64,),
    "floatDefaultValue": (np.float16, np.float32),
    "intDefaultValue": (np.int32,),
}

_require = rules.DESCRIPTION.require


def check_description(spec: Message) -> None:
    top, version = spec.description, spec.specificationVersion
    if top.functions or top.defaultFunctionName:
        _require(
            spec.HasField("mlProgram") and version >= _IOS18,
            "several functions need an ML Program for iOS 18",
        )
        _require(
            not (top.input or top.output or top.state or top.predictedFeatureName),
            "it has functions, and features outside them",
        )
        _require(
            top.defaultFunctionName in [function.name for function in top.functions],
            f"the default function {top.defaultFunctionName!r} is not described",
        )
    for described in top.functions or [top]:
        rules.NO_INPUTS.require(
            described.input or (spec.HasField("mlProgram") and version >= _IOS18),
            f"its specification version is {version}",
        )
        _require(described.output, "it has no output")
        for role in ("input", "state", "output"):
            for feature in getattr(described, role):
                problem = _problem(feature, role, version)
                _require(not problem, f"the {role} {feature.name!r} {problem}")
        _check_flexibility(described)
        risks.STATE_COLOR_OUTPUT.note(
            described.state
            and any(each.type.imageType.colorSpace in (RGB, BGR) for each in described.output)
        )


def _check_flexibility(described: Message) -> None:
    tensors = [each for each in described.input if not each.type.HasField("stateType")]
    enumerated = [each.name for each in tensors if len(enumerated_shapes(each.type)) > 1]
    ranged = [each.name for each in tensors if _has_range(each.type)]
    rules.MIXED_FLEXIBILITY.require(
        not (enumerated and ranged), f"{enumerated} are enumerated, and {ranged} have ranges"
    )
    risks.STATE_FIXED_AND_RANGE.note(described.state and 0 < len(ranged) < len(tensors))


def enumerated_shapes(declared: Message) -> list[tuple[int, ...]]:
    """List an array's enumerated shapes, or an image's heights and widths."""
    arrays = [tuple(option.shape) for option in declared.multiArrayType.enumeratedShapes.shapes]
    return arrays or [(s.height, s.width) for s in declared.imageType.enumeratedSizes.sizes]


def _has_range(declared: Message) -> bool:
    image = declared.imageType.imageSizeRange
    ranges = [*declared.multiArrayType.shapeRange.sizeRanges, image.heightRange, image.widthRange]
    return any(limits.lowerBound != limits.upperBound for limits in ranges)


def _problem(feature: Message, role: str, version: int) -> str | None:
    declared, kind = feature.type, feature.type.WhichOneof("Type")
    if not feature.name or kind is None:
        return "lacks a name or a type"
    if declared.isOptional and role != "input":
        return "is optional"
    if role != "input" and (kind == "stateType") != (role == "state"):
        return f"is of {kind}"
    if kind == "stateType":
        return _state_problem(declared.stateType.arrayType, version)
    if kind == "multiArrayType":
        return _array_problem(declared.multiArrayType, role, version)
    if kind == "imageType":
        return _image_problem(declared.imageType, version)
    if kind == "dictionaryType" and not declared.dictionaryType.WhichOneof("KeyType"):
        return "has no key type"
    return None


def _state_problem(array: Message, version: int) -> str | None:
    if version < _IOS18:
        return "needs iOS 18"
    if min(array.shape, default=-1) < 0 or array.WhichOneof("ShapeFlexibility"):
        return "needs one fixed shape"
    if DTYPES.get(array.dataType) is not np.float16:
        return "is not float16"
    return "has a default value" if array.WhichOneof("defaultOptionalValue") else None


def _array_problem(array: Message, role: str, version: int) -> str | None:
    dtype, flexibility = DTYPES.get(array.dataType), array.WhichOneof("ShapeFlexibility")
    if dtype is None or version < _DTYPE_SINCE.get(dtype, 0):
        return f"has a data type that specification version {version} lacks"
    risks.INT8_FEATURES.note(dtype is np.int8)
    if (default := array.WhichOneof("defaultOptionalValue")) and dtype not in _DEFAULTS[default]:
        return "has a default value of another type"
    if min(array.shape, default=0) < 0:
        return "has a negative size"
    if flexibility is None:
        return "has no shape" if role == "input" and not array.shape else None
    options = array.enumeratedShapes.shapes
    if flexibility == "enumeratedShapes" and not (options and all(o.shape for o in options)):
        return "enumerates no shape, or an empty one"
    if any(0 < r.upperBound < r.lowerBound for r in array.shapeRange.sizeRanges):
        return "has a range that ends before it starts"
    if array.shape and not allows_shape(array, tuple(array.shape)):
        return "has a default shape that it does not allow"
    return None


def _image_problem(image: Message, version: int) -> str | None:
    spaces = (GRAY, RGB, BGR, GRAY_FLOAT16) if version >= _IOS16 else (GRAY, RGB, BGR)
    if image.colorSpace not in spaces:
        return f"has a colour space that specification version {version} lacks"
    if image.HasField("enumeratedSizes") and not image.enumeratedSizes.sizes:
        return "enumerates no size"
    if min(image.height, image.width) > 0 and not allows_size(image, image.height, image.width):
        return "has a default size that it does not allow"
    return None


def within(size: int, limits: Message) -> bool:
    return bool(size >= limits.lowerBound and (limits.upperBound < 0 or size <= limits.upperBound))


def allows_shape(array: Message, shape: tuple[int, ...]) -> bool:
    if enumerated := array.enumeratedShapes.shapes:
        return any(shape == tuple(option.shape) for option in enumerated)
    if ranges := array.shapeRange.sizeRanges:
        return len(shape) == len(ranges) and all(map(within, shape, ranges))
    return shape == tuple(array.shape)


def allows_size(image: Message, height: int, width: int) -> bool:
    if image.HasField("imageSizeRange"):
        ranges = image.imageSizeRange
        return within(height, ranges.heightRange) and within(width, ranges.widthRange)
    sizes = image.enumeratedSizes.sizes or [image]
    return any((height, width) == (size.height, size.width) for size in sizes)
