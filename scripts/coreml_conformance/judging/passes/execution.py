"""Run a MIL program on the reference runtime as it is, without converting it."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import coremltools as ct
import numpy as np
from coremltools.converters.mil.backend.mil.load import load as export
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY
from coremltools.optimize.coreml._quantization_passes import WeightDecompressor

import coreml_reference
from coreml_conformance.judging.passes.graphs import Graph
from coreml_reference import (
    ModelRefused,
    State,
    UnsupportedOp,
    limits,
)
from coreml_reference.arrays import Array, Watch

# An edit may make a loop endless, and the reference's own limit takes seconds to reach.
MOST_ITERATIONS = 100


@dataclass(frozen=True)
class Feature:
    name: str
    dtype: str
    rank: int


class Runnable:
    """A program on the reference runtime, without the passes that a conversion would add."""

    def __init__(self, program: Any) -> None:
        self.program, self.function = program, program.functions["main"]
        self.inputs = list(map(_feature, self.function.inputs.values()))
        self.outputs = list(map(_feature, self.function.outputs))
        # A neuralnetwork may give an output the name of an input, which an mlprogram cannot.
        for var in set(self.function.outputs) - set(self.function.inputs.values()):
            if var.name in self.function.inputs:
                var.set_name(f"{var.name}_out")
        # Every pass may count on these two to clean up after it.
        self._apply("dead_code_elimination", "dedup_op_and_var_names")
        self.has_fp16 = _has_fp16(self.function)
        self.loaded: coreml_reference.Model | None = None

    def _apply(self, *names: str) -> None:
        for name in names:
            PASS_REGISTRY[f"common::{name}"](self.program)

    def predict(self, inputs: Sequence[Array], watch: Watch = lambda step: None) -> list[Array]:
        """Return the outputs, and then what each state holds."""
        loaded, feed, state = self._prepared(inputs)
        with mock.patch.object(limits, "MAX_ITERATIONS", MOST_ITERATIONS):
            predicted = loaded.predict_watched(feed, state, watch)
        outputs = [predicted[var.name] for var in self.function.outputs]
        return [*outputs, *map(state.read_state, state.buffers)]

    def _prepared(
        self, inputs: Sequence[Array]
    ) -> tuple[coreml_reference.Model, dict[str, Array], State]:
        self.loaded = self.loaded or self._load(inputs)
        state, feed = self.loaded.make_state(), {}
        for var, value in zip(self.function.inputs.values(), inputs, strict=True):
            if types.is_state(var.sym_type):
                state.write_state(var.name, value)
            else:
                feed[var.name] = value
        return self.loaded, feed, state

    def _load(self, inputs: Sequence[Array]) -> coreml_reference.Model:
        try:
            return self._export(inputs)
        except ModelRefused:
            # A pass may also leave it to this one to compute an argument that must be constant.
            self._apply("const_elimination", "dead_code_elimination", "dedup_op_and_var_names")
            return self._export(inputs)

    def _export(self, inputs: Sequence[Array]) -> coreml_reference.Model:
        """The description is ours, so that an input or an output may have any of MIL's types."""
        description = ct.proto.Model_pb2.ModelDescription()
        dtypes = ct.proto.FeatureTypes_pb2.ArrayFeatureType
        for var, value in zip(self.function.inputs.values(), inputs, strict=True):
            if types.is_state(var.sym_type):
                array = description.state.add(name=var.name).type.stateType.arrayType
                array.dataType = dtypes.FLOAT16
            else:
                array = description.input.add(name=var.name).type.multiArrayType
                array.dataType = dtypes.DOUBLE
            array.shape.extend(value.shape)
        for name in dict.fromkeys(var.name for var in self.function.outputs):
            description.output.add(name=name).type.multiArrayType.dataType = dtypes.DOUBLE
        version = max(self.function.opset_version, ct.target.iOS15)
        with tempfile.TemporaryDirectory() as folder:
            weights, file = Path(folder, "weights"), Path(folder, "model.mlmodel")
            weights.mkdir()
            spec = export(
                self.program,
                str(weights),
                specification_version=version,
                model_description=description,
            )
            file.write_bytes(spec.SerializeToString())
            return coreml_reference.load(file)


class Inferred(Runnable):
    """A program as MIL computes it when all of its inputs are constants, with no steps."""

    def predict(self, inputs: Sequence[Array], watch: Watch = lambda step: None) -> list[Array]:
        WeightDecompressor(op_selector=lambda op: True).apply(self.program)
        folded = Graph.of(self.program).on_constants(inputs).program()
        values = [var.val for var in folded.functions["main"].outputs]
        if any(value is None for value in values):
            raise UnsupportedOp("an op without value inference")
        return [np.atleast_1d(value).astype(np.float64) for value in values]


def _feature(var: Any) -> Feature:
    return Feature(var.name, types.builtin_to_string(var.dtype), var.rank)


def _has_fp16(block: Any) -> bool:
    return any(
        any(var.dtype == types.fp16 for var in (*op.outputs, *op.get_flattened_inputs()))
        or any(map(_has_fp16, op.blocks))
        for op in block.operations
    )
