"""Load a saved model of either format, and predict with it."""

import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array
from coreml_reference.errors import ModelRefused, UnsupportedOp, noting_unsupported
from coreml_reference.files import SavedModel
from coreml_reference.interface import Interface
from coreml_reference.kernels.layout import UnequalStack
from coreml_reference.mil.program import Program
from coreml_reference.nn.network import Network


class Model:
    """What `load` returns. It holds everything it needs: the saved model may be deleted."""

    def __init__(self, saved: SavedModel) -> None:
        self._interface = Interface(saved.spec.description)
        self._graph: Program | Network
        kind = saved.spec.WhichOneof("Type")
        missing: set[str] = set()
        with noting_unsupported(missing):
            self._interface.check_supported()
        with noting_unsupported(missing):
            if kind == "mlProgram":
                self._graph = Program(saved, self._interface.function)
            elif kind.startswith("neuralNetwork"):
                self._graph = Network(getattr(saved.spec, kind), self._interface)
            else:
                raise UnsupportedOp(f"{kind} model")
        if missing:
            raise UnsupportedOp(missing)
        if "stack" in self._graph.op_types and self._interface.is_flexible():
            self._check_default_shapes()

    def _check_default_shapes(self) -> None:
        try:
            self.predict(self.example_inputs())
        except (ModelRefused, UnsupportedOp) as error:
            if isinstance(error.__cause__, UnequalStack):
                raise rules.STACK_DEFAULT_SHAPES.broken(str(error.__cause__)) from None

    def example_inputs(self) -> dict[str, Array]:
        """Inputs of the default shapes: fixed random values in [0, 1), so 0 for an integer."""
        return self._interface.examples()

    def predict(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Outputs by name. Raises ModelRefused or UnsupportedOp for what shows only at run time."""
        # Overflow and division by zero give inf and NaN in Core ML too, without a word.
        with np.errstate(all="ignore"):
            return self._interface.deliver(self._graph.run(self._interface.accept(inputs)))


def load(path: str | os.PathLike[str]) -> Model:
    """Read an `.mlpackage` or an `.mlmodel`.

    Raises ModelRefused if Core ML would not load it; otherwise UnsupportedOp, naming all that is
    missing here. A path that holds no model raises OSError or ValueError.
    """
    return Model(SavedModel(path))
