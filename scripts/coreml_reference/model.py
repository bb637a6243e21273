"""Load a saved model of either format, and predict with it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Intermediate
from coreml_reference.errors import ModelRefused, UnsupportedOp, noting_unsupported, owning_faults
from coreml_reference.files import SavedModel
from coreml_reference.interface import Interface
from coreml_reference.kernels.layout import UnequalStack
from coreml_reference.mil.program import Program
from coreml_reference.nn.network import Network


class Model:
    """What `load` returns. It holds everything it needs: the saved model may be deleted."""

    def __init__(self, saved: SavedModel) -> None:
        self._risks: set[str] = set()
        with self._working():
            self._load(saved)

    @contextmanager
    def _working(self) -> Iterator[None]:
        # Overflow and division by zero give inf and NaN in Core ML too, without a word.
        with owning_faults(), risks.collecting(self._risks), np.errstate(all="ignore"):
            yield

    @property
    def risks(self) -> list[str]:
        """What may go wrong on a Mac, each with its source. Some show only in `predict`."""
        return sorted(self._risks)

    def _load(self, saved: SavedModel) -> None:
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

    @overload
    def predict(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]: ...

    @overload
    def predict(
        self, inputs: Mapping[str, ArrayLike], *, intermediates: Literal[True]
    ) -> list[Intermediate]: ...

    def predict(
        self, inputs: Mapping[str, ArrayLike], *, intermediates: bool = False
    ) -> dict[str, Array] | list[Intermediate]:
        """Outputs by name or, with `intermediates`, every op's results in the order computed.

        Raises ModelRefused or UnsupportedOp for what shows only at run time.
        """
        steps: list[Intermediate] = []
        with self._working():
            accepted = self._interface.accept(inputs)
            results = self._graph.run(accepted, steps.append if intermediates else lambda _: None)
            return steps if intermediates else self._interface.deliver(results)


def load(path: str | os.PathLike[str]) -> Model:
    """Read an `.mlpackage` or an `.mlmodel`.

    Raises ModelRefused if Core ML would not load it; otherwise UnsupportedOp, naming all that is
    missing here. A path that holds no model raises OSError or ValueError.
    """
    with owning_faults():
        return Model(SavedModel(path))
