"""Read the parameter messages that several layers share."""

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, Pads
from coreml_reference.errors import UnsupportedOp


def weights(stored: Message, *shape: int) -> Array:
    """A WeightParams message as fp32, flat unless a shape is given."""
    if stored.rawValue or stored.int8RawValue:
        raise UnsupportedOp("quantized weights")
    if stored.float16Value:
        flat = np.frombuffer(stored.float16Value, np.float16).astype(np.float32)
    else:
        flat = np.array(stored.floatValue, np.float32)
    return flat.reshape(shape or -1)


def borders(amounts: Message) -> Pads:
    """A BorderAmounts message: height, then width."""
    edges = [(edge.startEdgeSize, edge.endEdgeSize) for edge in amounts.borderAmounts]
    rules.LAYER_PARAMETERS.require(len(edges) in (0, 2), f"{len(edges)} border amounts, not 2")
    return edges or [(0, 0), (0, 0)]


def volume(params: Message, prefix: str) -> tuple[int, ...]:
    """The kernel, stride or dilation of a 3-D layer."""
    sizes = tuple(getattr(params, prefix + axis) for axis in ("Depth", "Height", "Width"))
    rules.LAYER_PARAMETERS.require(min(sizes) > 0, f"{prefix} is {sizes}")
    return sizes


def volume_pads(params: Message) -> Pads:
    """The custom padding of a 3-D layer."""
    pads = [
        (params.customPaddingFront, params.customPaddingBack),
        (params.customPaddingTop, params.customPaddingBottom),
        (params.customPaddingLeft, params.customPaddingRight),
    ]
    rules.LAYER_PARAMETERS.require(min(map(min, pads)) >= 0, f"padding is {pads}")
    return pads


def choice(params: Message, field: str) -> str:
    """The name of an enum field's value."""
    values = params.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(params, field)].name)
