"""What a stateful model keeps between predictions."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import limits, rules
from coreml_reference.arrays import Array


class State:
    """This mirrors coremltools' MLState. Every buffer is float16, and starts as zeros."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        for shape in shapes.values():
            limits.check_size(shape)
        self.buffers = {name: np.zeros(shape, np.float16) for name, shape in shapes.items()}

    def buffer(self, name: str, shape: tuple[int, ...] | None = None) -> Array:
        rules.INPUT_NAMES.require(name in self.buffers, f"the state has no {name!r}")
        found = self.buffers[name]
        rules.INPUT_SHAPE.require(
            shape in (None, found.shape), f"the state {name!r} has shape {found.shape}, not {shape}"
        )
        return found

    def read_state(self, name: str) -> Array:
        return self.buffer(name).astype(np.float32)

    def write_state(self, name: str, value: ArrayLike) -> None:
        self.buffer(name, np.shape(value))[...] = value
