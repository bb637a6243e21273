"""Read the parameter messages that several layers share."""

from coreml_reference.arrays import Array, Message, Pads, ints
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.shapes import single

# NeuralNetwork.proto's default for an epsilon of 0, in every layer but batchnorm.
_EPSILON = 1e-6


def epsilon(params: Message) -> float:
    return float(params.epsilon or _EPSILON)


def given_or(given: Array | None, stored: int) -> int:
    """Return an optional input, or else the stored parameter that it would replace."""
    return stored if given is None else ints(single(given))[0]


def borders(amounts: Message) -> Pads:
    """Read a BorderAmounts message, which has the height and then the width."""
    edges = [(edge.startEdgeSize, edge.endEdgeSize) for edge in amounts.borderAmounts]
    return edges or [(0, 0), (0, 0)]


def volume(params: Message, prefix: str) -> tuple[int, ...]:
    """Read the kernel, stride or dilation of a 3-D layer."""
    return tuple(getattr(params, prefix + axis) for axis in ("Depth", "Height", "Width"))


def volume_pads(params: Message) -> Pads:
    """Read the custom padding of a 3-D layer."""
    return [
        (params.customPaddingFront, params.customPaddingBack),
        (params.customPaddingTop, params.customPaddingBottom),
        (params.customPaddingLeft, params.customPaddingRight),
    ]


def choice(params: Message, field: str) -> str:
    """Return the name of an enum field's value."""
    values, number = (
        params.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number,
        getattr(params, field),
    )
    if number not in values:
        raise UnsupportedOp(f"{field} {number}")
    return str(values[number].name)
