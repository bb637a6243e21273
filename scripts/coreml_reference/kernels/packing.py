"""Numbers that are narrower than a byte."""

from typing import Literal

import numpy as np

from coreml_reference.arrays import Array


def unpack(
    data: bytes | memoryview, bits: int, count: int, order: Literal["little", "big"]
) -> Array:
    """Return the first `count` unsigned numbers as uint8. `order` says which bit comes first."""
    packed = np.frombuffer(data, np.uint8)
    if bits == 8:
        return packed[:count]
    rows = np.unpackbits(packed, count=count * bits, bitorder=order).reshape(count, bits)
    numbers: Array = np.packbits(rows, 1, order)[:, 0]
    return numbers if order == "little" else numbers >> (8 - bits)
