"""Run a neural network's layers."""

from collections.abc import Callable, Iterable, Mapping
from math import prod

import numpy as np

from coreml_reference import limits, rules
from coreml_reference.arrays import Array, Intermediate, Message, Watch
from coreml_reference.descriptions import BGR, RGB
from coreml_reference.errors import UnsupportedOp, raise_from_op
from coreml_reference.interface import Interface
from coreml_reference.kernels.classification import classify
from coreml_reference.kernels.elementwise import note_large_integers
from coreml_reference.kernels.layout import reshape
from coreml_reference.kernels.shapes import single
from coreml_reference.nn import layers as layers  # importing the layers registers them
from coreml_reference.nn.integers import Integers
from coreml_reference.nn.registry import LAYERS
from coreml_reference.nn.validation import Validator, check_rank
from coreml_reference.saved import subnetworks


class Network:
    def __init__(self, network: Message, interface: Interface) -> None:
        if missing := Validator(network, interface).missing:
            raise UnsupportedOp(missing)
        self._network, self._interface = network, interface
        self.op_types = {layer.WhichOneof("layer") for layer in network.layers}
        self._probabilities = _probabilities_name(network)
        last = {name: at for at, layer in enumerate(network.layers) for name in _names(layer)}
        # For each layer, the values that nothing needs after it.
        self._last_uses: list[list[str]] = [[] for _ in network.layers]
        for name in last.keys() - {*interface.outputs, self._probabilities}:
            self._last_uses[last[name]].append(name)

    def run(self, inputs: Mapping[str, Array], watch: Watch) -> dict[str, Array]:
        interface = self._interface
        values = {name: self._prepared(name, value) for name, value in inputs.items()}
        integers = Integers(inputs)
        for layer, last_uses in zip(self._network.layers, self._last_uses, strict=True):
            _run([layer], values, integers, watch)
            for name in last_uses:
                values.pop(name, None)
        for name, feature in interface.outputs.items():
            if name in values:
                integers.note_output(name, values[name], feature)
        if self._probabilities is not None:
            labels = getattr(self._network, self._network.WhichOneof("ClassLabels")).vector
            found = classify(_read(values, self._probabilities), list(labels))
            values[interface.label], values[interface.probabilities] = found
        return {
            name: _as_output(_read(values, name), feature, interface.rank5)
            for name, feature in interface.outputs.items()
        }

    def _prepared(self, name: str, value: Array) -> Array:
        feature = self._interface.inputs[name]
        value = note_large_integers(value).astype(np.float32, copy=False)
        if not feature.HasField("imageType"):
            return value
        for step in self._network.preprocessing:
            # One that names no input applies to them all.
            if step.featureName in (name, ""):
                value = _preprocessed(value, step, feature.imageType.colorSpace)
        return value if self._network.imageInputShapeMapping else value[None]


def _probabilities_name(network: Message) -> str | None:
    """Return None unless the network is a classifier."""
    if not hasattr(network, "labelProbabilityLayerName"):
        return None
    return str(network.labelProbabilityLayerName or next(iter(network.layers[-1].output), ""))


def _names(layer: Message) -> set[str]:
    names = {*layer.input, *layer.output}
    return names.union(*(_names(inner) for n in subnetworks(layer) for inner in n.layers))


def _preprocessed(image: Array, step: Message, color_space: int) -> Array:
    if step.HasField("meanImage"):
        return np.asarray(
            image - reshape(np.array(step.meanImage.meanImage, np.float32), image.shape)
        )
    if not step.HasField("scaler"):
        return image
    scaler = step.scaler
    colors = [scaler.redBias, scaler.greenBias, scaler.blueBias]
    biases = {RGB: colors, BGR: colors[::-1]}.get(color_space, [scaler.grayBias])
    return np.asarray(image * scaler.channelScale + np.array(biases, np.float32)[:, None, None])


def _as_output(value: Array, feature: Message, rank5: bool) -> Array:
    # Upstream's tests of make_image_input show that a result takes the rank that is declared.
    declared = tuple(feature.multiArrayType.shape)
    if declared and value.ndim != len(declared) and value.size == prod(declared):
        return value.reshape(declared)
    return value[0, 0] if rank5 and len(declared) < 5 and value.shape[:2] == (1, 1) else value


def _read(values: Mapping[str, Array], name: str) -> Array:
    # The validator lets a value through that only a loop's body gives, though it may never run.
    rules.DEFINED_NAMES.require(name in values, f"nothing has given {name!r}")
    return values[name]


def _run(
    network: Iterable[Message], values: dict[str, Array], integers: Integers, watch: Watch
) -> str | None:
    """Run the layers. If one leaves a loop's body early, return its kind."""
    for layer in network:
        kind: str = layer.WhichOneof("layer")
        if kind in ("loopBreak", "loopContinue"):
            return kind
        try:
            inputs = [_read(values, name) for name in layer.input]
            if kind == "branch":
                taken = subnetworks(layer)[0 if _truth(inputs[0]) else 1]
                if left := _run(taken.layers, values, integers, watch):
                    return left
            elif kind == "loop":
                _loop(layer.loop, inputs, values, integers, watch)
            else:
                results = _compute(kind, getattr(layer, kind), inputs)
                rules.LAYER_PARAMETERS.require(
                    len(results) == len(layer.output), f"it gives {len(results)} results"
                )
                integers.follow(kind, layer, inputs, results)
                for name, result in zip(layer.output, results, strict=True):
                    values[name] = result
                    watch(Intermediate(kind, name, result))
        except Exception as error:
            raise_from_op(error, kind, layer.name)
    return None


def _truth(condition: Array) -> bool:
    # Upstream's test_move_transpose_before_subblock branches on a whole tensor.
    if condition.any() != condition.all():
        raise UnsupportedOp("branch (a condition that is partly true)")
    return bool(condition.any())


def _compute(kind: str, params: Message, inputs: list[Array]) -> list[Array]:
    definition = LAYERS[kind]
    shaped: Callable[[Array], Array] = np.asarray if definition.rank0 else np.atleast_1d
    if inputs:
        check_rank(kind, max(inputs[0].ndim, 1))
    computed = definition.compute(params, *map(shaped, inputs))
    results = computed if isinstance(computed, list | tuple) else [computed]
    for result in results:
        rules.MAX_RANK.require(np.ndim(result) <= 5, f"rank {np.ndim(result)}")
    return [shaped(np.asarray(result, np.float32)) for result in results]


def _loop(
    loop: Message, inputs: list[Array], values: dict[str, Array], integers: Integers, watch: Watch
) -> None:
    """A loop ends with its count or its condition, whichever comes first. An input is the count."""
    count = single(inputs[0]) if inputs else loop.maxLoopIterations or np.inf
    for turn in limits.iterations():
        _run(loop.conditionNetwork.layers, values, integers, watch)
        if turn >= count or (loop.conditionVar and not single(_read(values, loop.conditionVar))):
            return
        if _run(loop.bodyNetwork.layers, values, integers, watch) == "loopBreak":
            return
