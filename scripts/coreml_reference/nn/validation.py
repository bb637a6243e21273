"""Check a neural network at load, as Apple's validator does."""

from collections.abc import Callable, Iterable

from coreml_reference import risks, rules
from coreml_reference.arrays import Message
from coreml_reference.errors import raise_from_op
from coreml_reference.interface import Interface
from coreml_reference.nn.constraints import check_parameters
from coreml_reference.nn.registry import LAYERS
from coreml_reference.nn.signatures import ONE_TO_ONE, SIGNATURES, span_text
from coreml_reference.nn.weights import check_weights
from coreml_reference.saved import subnetworks

CONTROL_FLOW = ("branch", "loop", "loopBreak", "loopContinue")
# The field number of the first layer that came with tensors of any rank.
_FIRST_ND_LAYER = 600
# The result's rank, from the parameters and the inputs' ranks.
_RESULT_RANKS: dict[str, Callable[[Message, list[int]], int]] = {
    "batchedMatmul": lambda p, ranks: max(2, *ranks) if len(ranks) > 1 else ranks[0],
    "expandDims": lambda p, ranks: ranks[0] + len(p.axes),
    "scatter": lambda p, ranks: ranks[0],
}
# For each value, the layer that gives it. None stands for the caller.
Producers = dict[str, Message | None]


def check_rank(kind: str, rank: int) -> None:
    ranks = SIGNATURES.get(kind, ONE_TO_ONE).ranks
    if ranks and rank not in ranks:
        raise rules.LAYER_RANK.broken(f"rank {rank}, not {span_text(ranks)}")


class Validator:
    """`missing` names the layers that are not implemented."""

    def __init__(self, network: Message, interface: Interface) -> None:
        self.missing: set[str] = set()
        self._rank5 = interface.rank5
        self._has_arrays = any(f.HasField("multiArrayType") for f in interface.inputs.values())
        self._check_interface(network, interface)
        # The format stores no types: before a run, only stated ranks and the inputs' are known.
        self._ranks = {
            name: len(feature.multiArrayType.shape)
            for name, feature in interface.inputs.items()
            if feature.multiArrayType.shape and not self._rank5
        }
        producers = self._check(network.layers, dict.fromkeys(interface.inputs), 0)
        wanted = set(interface.outputs)
        if hasattr(network, "labelProbabilityLayerName"):
            wanted -= {interface.label, interface.probabilities}
            wanted |= {network.labelProbabilityLayerName} - {""}
        for name in sorted(wanted):
            rules.DEFINED_NAMES.require(
                producers.get(name) is not None, f"no layer gives the output {name!r}"
            )

    def _check_interface(self, network: Message, interface: Interface) -> None:
        require, inputs = rules.DESCRIPTION.require, interface.inputs.values()
        require(network.layers, "it has no layer")
        require(not all(f.isOptional for f in inputs), "every input is optional")
        tensors, labels = [*inputs], hasattr(network, "labelProbabilityLayerName")
        if labels:
            require(network.WhichOneof("ClassLabels"), "the classifier has no labels")
            require(interface.label in interface.outputs, "no output holds the predicted label")
        elif not interface.label:
            tensors += interface.outputs.values()
        require(
            not interface.states
            and all(f.WhichOneof("Type") in ("multiArrayType", "imageType") for f in tensors),
            "a neural network takes and gives only arrays and images",
        )
        for array in (f.multiArrayType for f in inputs if f.HasField("multiArrayType")):
            flexible = self._rank5 and array.WhichOneof("ShapeFlexibility")
            require(
                len(array.shape) in ((1, 3) if self._rank5 else range(1, 2**31))
                or (flexible and not array.shape),
                f"an input has rank {len(array.shape)}",
            )
            require(
                not (self._rank5 and network.imageInputShapeMapping),
                "it maps arrays to rank 5, and images to rank 4",
            )

    def _check(self, layers: Iterable[Message], outer: Producers, loops: int) -> Producers:
        producers = dict(outer)
        for layer in layers:
            kind = layer.WhichOneof("layer")
            try:
                rules.LAYER_PARAMETERS.require(kind, "it has no type")
                self._check_layer(kind, layer)
                self._check_names(kind, layer, producers, loops)
                _note_risks(kind, layer, producers, loops)
            except Exception as error:
                raise_from_op(error, str(kind), layer.name)
            producers.update(dict.fromkeys(layer.output, layer))
        return producers

    def _check_layer(self, kind: str, layer: Message) -> None:
        number = layer.DESCRIPTOR.fields_by_name[kind].number
        rules.DESCRIPTION.require(
            number < _FIRST_ND_LAYER or not (self._rank5 and self._has_arrays),
            "this layer needs EXACT_ARRAY_MAPPING",
        )
        if kind not in LAYERS and kind not in CONTROL_FLOW:
            self.missing.add(kind)
            return
        signature = SIGNATURES.get(kind, ONE_TO_ONE)
        for role, names, counts in (
            ("inputs", layer.input, signature.inputs),
            ("outputs", layer.output, signature.outputs),
        ):
            if len(names) not in counts:
                detail = f"it has {len(names)} {role}, not {span_text(counts)}"
                raise rules.LAYER_PARAMETERS.broken(detail)
        self._check_ranks(kind, layer)
        check_parameters(kind, layer)
        # A second input takes the place of stored weights.
        if kind not in ("convolution", "batchedMatmul") or len(layer.input) == 1:
            check_weights(getattr(layer, kind))

    def _check_ranks(self, kind: str, layer: Message) -> None:
        require = rules.LAYER_RANK.require
        for names, stated in (layer.input, layer.inputTensor), (layer.output, layer.outputTensor):
            require(len(stated) in (0, len(names)), "it states the ranks of only some tensors")
            for name, tensor in zip(names, stated, strict=False):
                known = self._ranks.setdefault(name, tensor.rank)
                require(
                    known == tensor.rank and len(tensor.dimValue) in (0, known),
                    f"{name!r} has rank {known}, and is stated with another",
                )
        given, made = (
            [self._ranks[name] for name in names if name in self._ranks]
            for names in (layer.input, layer.output[:1])
        )
        if given and layer.input[0] in self._ranks:
            check_rank(kind, given[0])
        if made and len(given) == len(layer.input) > 0:
            expected = given[0] if SIGNATURES.get(kind, ONE_TO_ONE).ranks else made[0]
            if kind in _RESULT_RANKS and layer.inputTensor and layer.outputTensor:
                expected = _RESULT_RANKS[kind](getattr(layer, kind), given)
            require(made[0] == expected, f"its result has rank {expected}, stated as {made[0]}")

    def _check_names(self, kind: str, layer: Message, producers: Producers, loops: int) -> None:
        """Check a layer's names, and add those that a branch or a loop defines to `producers`."""
        require = rules.DEFINED_NAMES.require
        for name in layer.input:
            require(name in producers, f"nothing gives {name!r}")
        for name in layer.output:
            require(kind == "copy" or name not in producers, f"{name!r} is defined twice")
        if kind in ("loopBreak", "loopContinue"):
            rules.LAYER_PARAMETERS.require(loops, "it is outside a loop")
        elif kind == "branch":
            first, second = (self._check(n.layers, producers, loops) for n in subnetworks(layer))
            if layer.branch.elseBranch.layers:
                producers.update(
                    {name: first[name] or second[name] for name in first.keys() & second}
                )
        elif kind == "loop":
            name, earlier = layer.loop.conditionVar, producers.get(layer.loop.conditionVar)
            producers.update(self._check(layer.loop.conditionNetwork.layers, producers, loops))
            require(
                not name or producers.get(name) is not earlier, f"its condition gives no {name!r}"
            )
            body = self._check(layer.loop.bodyNetwork.layers, producers, loops + 1)
            producers.update({key: body[key] for key in body if key in producers or not name})


def _constant_shape(producer: Message | None) -> list[int]:
    """This is empty for a value that is no constant."""
    return [] if producer is None else list(producer.loadConstantND.shape)


def _note_risks(kind: str, layer: Message, producers: Producers, loops: int) -> None:
    p = getattr(layer, kind)
    if kind == "loop":
        risks.NESTED_LOOPS.note(loops)
    elif kind == "batchnorm":
        risks.TINY_EPSILON.note(0 < p.epsilon < 1.001e-10)
    elif kind == "slice" and (source := producers[layer.input[0]]) is not None:
        risks.SLICE_AFTER_INNER_PRODUCT.note(
            source.HasField("innerProduct") and p.axis == p.WIDTH_AXIS and p.startIndex > 0
        )
    elif kind == "gatherND" and (source := producers[layer.input[1]]) is not None:
        risks.MASK_GATHER.note(source.HasField("whereNonZero"))
    elif kind == "scatter":
        indices, updates = (_constant_shape(producers[name]) for name in layer.input[1:])
        risks.SCATTER_ONE_CONSTANT.note(updates == [1] and not indices)
    elif kind == "innerProduct":
        used = p.weights.quantization
        risks.LOW_BIT_INNER_PRODUCT.note(
            used.numberOfBits == (1 if used.HasField("lookupTableQuantization") else 3)
        )
