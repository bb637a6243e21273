"""Run MIL ops, and hold each result to the type that the program declares for it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Intermediate, Watch
from coreml_reference.errors import ModelRefused
from coreml_reference.mil.registry import VARIADIC, Definition
from coreml_reference.mil.values import TensorType


class Operation(NamedTuple):
    type: str
    definition: Definition
    inputs: dict[str, list[str]]
    outputs: dict[str, TensorType]
    blocks: list["Block"]
    opset: int
    # The input whose type an arithmetic op's result takes.
    typed_like: str


class Block(NamedTuple):
    inputs: list[str]
    operations: list[Operation]
    outputs: list[str]


def run_block(
    block: Block, values: dict[str, Array], watch: Watch, *arguments: Array
) -> list[Array]:
    """Names are unique in a function, so all its blocks share `values`."""
    values.update(zip(block.inputs, arguments, strict=True))
    for op in block.operations:
        try:
            results = _compute(op, values, watch)
            for (name, declared), result in zip(op.outputs.items(), results, strict=True):
                check_declared(result, declared, name)
                values[name] = result
                watch(Intermediate(op.type, name, result))
        except (ModelRefused, ValueError, IndexError) as error:
            refusal = rules.as_refusal(error)
            raise ModelRefused(f"{op.type} {next(iter(op.outputs))!r}: {refusal}") from error
    return [values[name] for name in block.outputs]


def check_declared(value: Array, declared: TensorType, name: str) -> None:
    if not declared.admits(value):
        raise rules.DECLARED_TYPE.broken(
            f"{name!r} is {value.dtype}{list(value.shape)}, declared as {declared}"
        )


def _compute(op: Operation, values: dict[str, Array], watch: Watch) -> list[Array]:
    definition = op.definition
    arguments: dict[str, Any] = {}
    for key, names in op.inputs.items():
        operands = [_operand(values[name], widen=definition.arithmetic) for name in names]
        arguments[key] = operands if key in VARIADIC else operands[0]
    if "opset" in definition.parameters:
        arguments["opset"] = op.opset
    if op.blocks:
        arguments["blocks"] = [partial(run_block, block, values, watch) for block in op.blocks]
    computed = definition.compute(**arguments)
    results = computed if isinstance(computed, list | tuple) else [computed]
    if not definition.arithmetic:
        return [np.asarray(result) for result in results]
    dtype = values[op.typed_like].dtype
    return [np.asarray(result).astype(dtype, copy=False) for result in results]


def _operand(value: Array, *, widen: bool) -> Array | str:
    if value.dtype.kind == "U" and value.ndim == 0:
        return str(value)
    return value.astype(np.float32) if widen and value.dtype == np.float16 else value
