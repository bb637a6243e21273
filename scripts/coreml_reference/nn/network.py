"""Check a neural network as Apple's validator does, and run its layers."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from inspect import signature

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Intermediate, Message, Watch
from coreml_reference.errors import ModelRefused, UnsupportedOp, noting_unsupported
from coreml_reference.files import subnetworks
from coreml_reference.interface import Interface
from coreml_reference.nn import layers as layers  # importing the layers registers them
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import LAYERS, LOAD_CHECKS


class Network:
    def __init__(self, network: Message, interface: Interface) -> None:
        self._layers = network.layers
        self.op_types = {layer.WhichOneof("layer") for layer in self._layers}
        self._outputs = interface.outputs
        # The oldest models see every tensor as (sequence, batch, channels, height, width).
        self._rank5 = choice(network, "arrayInputShapeMapping") == "RANK5_ARRAY_MAPPING"
        # The format stores no types, so before a run only the inputs' ranks are known.
        ranks = {
            name: None if self._rank5 else len(feature.multiArrayType.shape) or None
            for name, feature in interface.inputs.items()
        }
        missing: set[str] = set()
        _check(self._layers, ranks, missing)
        if not missing and all(f.HasField("multiArrayType") for f in self._outputs.values()):
            for name in self._outputs:
                rules.DEFINED_NAMES.require(name in ranks, f"nothing gives the output {name!r}")
        if missing:
            raise UnsupportedOp(missing)

    def run(self, inputs: Mapping[str, Array], watch: Watch) -> dict[str, Array]:
        values = {name: value.astype(np.float32, copy=False) for name, value in inputs.items()}
        if self._rank5:
            values = {name: _to_rank5(value) for name, value in values.items()}
        _run(self._layers, values, watch)
        if self._rank5:
            return {name: _from_rank5(values[name], f) for name, f in self._outputs.items()}
        return values


def _to_rank5(value: Array) -> Array:
    return value.reshape(1, 1, -1, 1, 1) if value.ndim == 1 else value[None, None]


def _from_rank5(value: Array, feature: Message) -> Array:
    declared = tuple(feature.multiArrayType.shape)
    if declared and value.size == np.prod(declared):
        return value.reshape(declared)
    return value[0, 0] if value.shape[:2] == (1, 1) else value


def _check(network: Iterable[Message], ranks: dict[str, int | None], missing: set[str]) -> None:
    for layer in network:
        kind = layer.WhichOneof("layer")
        try:
            rules.LAYER_PARAMETERS.require(kind, "it has no type")
            for name in layer.input:
                rules.DEFINED_NAMES.require(name in ranks, f"nothing gives {name!r}")
            if kind in LAYERS:
                count = len(layer.input)
                rules.LAYER_PARAMETERS.require(_takes(kind, count), f"it has {count} inputs")
                if count and (rank := ranks[layer.input[0]]):
                    _check_rank(kind, rank)
            with noting_unsupported(missing):
                if kind in LOAD_CHECKS:
                    LOAD_CHECKS[kind](getattr(layer, kind))
        except ModelRefused as error:
            raise ModelRefused(f"{kind} {layer.name!r}: {error}") from None
        for inner in subnetworks(layer):
            _check(inner.layers, ranks, missing)
        if kind not in LAYERS and not subnetworks(layer):
            missing.add(kind)
        ranks.update(dict.fromkeys(layer.output))


@cache
def _takes(kind: str, input_count: int) -> bool:
    try:
        signature(LAYERS[kind].compute).bind("parameters", *range(input_count))
    except TypeError:
        return False
    return True


def _check_rank(kind: str, rank: int) -> None:
    least = LAYERS[kind].min_rank
    if rank < least:
        raise rules.LAYER_RANK.broken(f"rank {rank}, not {least} or more")


def _run(network: Iterable[Message], values: dict[str, Array], watch: Watch) -> None:
    for layer in network:
        kind = layer.WhichOneof("layer")
        inputs = [values[name] for name in layer.input]
        if kind == "branch":
            taken = layer.branch.ifBranch if inputs[0].item() else layer.branch.elseBranch
            _run(taken.layers, values, watch)
        elif kind == "loop":
            _loop(layer.loop, inputs, values, watch)
        else:
            try:
                results = _compute(kind, getattr(layer, kind), inputs)
                values.update(zip(layer.output, results, strict=True))
            except (ModelRefused, ValueError, IndexError) as error:
                raise ModelRefused(f"{kind} {layer.name!r}: {rules.as_refusal(error)}") from error
            for name in layer.output:
                watch(Intermediate(kind, name, values[name]))


def _compute(kind: str, params: Message, inputs: list[Array]) -> list[Array]:
    definition = LAYERS[kind]
    shaped: Callable[[Array], Array] = np.asarray if definition.rank0 else np.atleast_1d
    if inputs:
        _check_rank(kind, max(inputs[0].ndim, 1))
    computed = definition.compute(params, *map(shaped, inputs))
    results = computed if isinstance(computed, list | tuple) else [computed]
    for result in results:
        rules.MAX_RANK.require(np.ndim(result) <= 5, f"rank {np.ndim(result)}")
    return [shaped(np.asarray(result, np.float32)) for result in results]


def _loop(loop: Message, inputs: list[Array], values: dict[str, Array], watch: Watch) -> None:
    if not loop.conditionVar:
        for _ in range(int(inputs[0].item()) if inputs else loop.maxLoopIterations):
            _run(loop.bodyNetwork.layers, values, watch)
        return
    _run(loop.conditionNetwork.layers, values, watch)
    while values[loop.conditionVar].item():
        _run(loop.bodyNetwork.layers, values, watch)
        _run(loop.conditionNetwork.layers, values, watch)
