"""What Apple's validator, or NeuralNetwork.proto, demands of each layer's parameters."""

from collections.abc import Callable
from operator import attrgetter

from coreml_reference import rules
from coreml_reference.arrays import Message

_AXES = ("Depth", "Height", "Width")
_SIDES = tuple(
    f"customPadding{side}" for side in ("Front", "Back", "Top", "Bottom", "Left", "Right")
)
_RECURRENT_ACTIVATIONS = {"linear", "sigmoid", "tanh", "scaledTanh", "sigmoidHard", "ReLU"}
_SOME, _RANK, _PAIR, _OPTIONAL_PAIR = range(1, 2**31), range(1, 6), (2,), (0, 2)

# A choice that must be made.
_ONE_OF = {
    "activation": "NonlinearityType",
    "convolution": "ConvolutionPaddingType",
    "padding": "PaddingType",
    "pooling": "PoolingPaddingType",
}
# How many numbers or messages a field may hold.
_LENGTHS: dict[str, dict[str, range | tuple[int, ...]]] = {
    "bias": {"shape": (1, 3)},
    "biDirectionalLSTM": {
        "activationsForwardLSTM": (3,),
        "activationsBackwardLSTM": (3,),
        "weightParams": _PAIR,
    },
    "branch": {"ifBranch.layers": _SOME},
    "broadcastToStatic": {"targetShape": _SOME},
    "convolution": dict.fromkeys(
        [
            "kernelSize",
            "stride",
            "dilationFactor",
            "outputShape",
            "valid.paddingAmounts.borderAmounts",
        ],
        _OPTIONAL_PAIR,
    ),
    "convolution3d": {"outputShape": (0, 3)},
    "expandDims": {"axes": _SOME},
    "fillStatic": {"targetShape": _SOME},
    "gru": {"activations": _PAIR},
    "layerNormalization": {"normalizedShape": _SOME},
    "loadConstant": {"shape": (3,)},
    "loadConstantND": {"shape": _RANK},
    "loop": {"bodyNetwork.layers": _SOME},
    "padding": {"paddingAmounts.borderAmounts": _OPTIONAL_PAIR},
    "permute": {"axis": (4,)},
    "pooling": dict.fromkeys(
        [
            "kernelSize",
            "stride",
            "includeLastPixel.paddingAmounts",
            "valid.paddingAmounts.borderAmounts",
        ],
        _OPTIONAL_PAIR,
    ),
    "rankPreservingReshape": {"targetShape": _SOME},
    "reshape": {"targetShape": (3, 4)},
    "reshapeStatic": {"targetShape": _SOME},
    "resizeBilinear": {"targetSize": _OPTIONAL_PAIR},
    "scale": {"shapeScale": (1, 3)},
    "sliceStatic": dict.fromkeys(
        ["beginIds", "endIds", "strides", "beginMasks", "endMasks"], _SOME
    ),
    "transpose": {"axes": _SOME},
    "uniDirectionalLSTM": {"activations": (3,)},
    "upsample": {"scalingFactor": _OPTIONAL_PAIR, "fractionalScalingFactor": _OPTIONAL_PAIR},
}
_VOLUME = {f"{part}{axis}": 1 for part in ("kernel", "stride") for axis in _AXES}
_VOLUME |= dict.fromkeys(_SIDES, 0)
# The least that a number may be.
_LEAST: dict[str, dict[str, int]] = {
    "argSort": {"axis": 0},
    "convolution3d": _VOLUME
    | dict.fromkeys(["inputChannels", "outputChannels", "nGroups"], 1)
    | {f"dilation{axis}": 1 for axis in _AXES},
    "lrn": {"k": 0},
    "pooling3d": _VOLUME,
    "reorganizeData": {"blockSize": 2},
    "slice": {"stride": 1},
}


def _recurrent(*activations: Message) -> bool:
    return all(a.WhichOneof("NonlinearityType") in _RECURRENT_ACTIVATIONS for a in activations)


def _has_two_borders(p: Message, layer: Message) -> bool:
    return len(p.cropAmounts.borderAmounts if len(layer.input) == 1 else p.offset) == 2


def _pads_one_side(p: Message, layer: Message) -> bool:
    both = zip(p.padAmounts[::2], p.padAmounts[1::2], strict=False)
    return not (p.padToGivenOutputSizeMode and any(map(all, both)))


_ACTIVATIONS = "its activations must be ones that a recurrent layer has"
# What else must hold, as a function of the parameters and the layer.
_CONDITIONS: dict[str, dict[str, Callable[[Message, Message], object]]] = {
    "batchedMatmul": {
        "two inputs allow no bias and no dynamic quantization": lambda p, layer: (
            len(layer.input) == 1 or not (p.hasBias or p.int8DynamicQuantize)
        )
    },
    "biDirectionalLSTM": {
        _ACTIVATIONS: lambda p, _: _recurrent(*p.activationsForwardLSTM, *p.activationsBackwardLSTM)
    },
    "clip": {"minVal must not be above maxVal": lambda p, _: not p.minVal > p.maxVal},
    "constantPad": {
        "it needs pairs of amounts": lambda p, layer: (
            len(layer.input) > 1 or (p.padAmounts and len(p.padAmounts) % 2 == 0)
        ),
        "padding to a size may use only one side of an axis": _pads_one_side,
    },
    "convolution": {
        "weights as an input allow no deconvolution and no dilation": lambda p, layer: (
            len(layer.input) == 1 or not (p.isDeconvolution or max([*p.dilationFactor, 1]) > 1)
        )
    },
    "convolution3d": {
        "only a deconvolution has an outputShape": lambda p, _: (
            p.isDeconvolution or not p.outputShape
        )
    },
    "copy": {"its output must not be its input": lambda _, layer: layer.input != layer.output},
    "crop": {"it needs two borders, or two offsets with a second input": _has_two_borders},
    "expandDims": {"its axes must differ": lambda p, _: len(set(p.axes)) == len(p.axes)},
    "gru": {_ACTIVATIONS: lambda p, _: _recurrent(*p.activations)},
    "layerNormalization": {
        "gamma and beta must be fp32": lambda p, _: p.gamma.floatValue and p.beta.floatValue
    },
    "loop": {
        "a condition needs a network and a variable": lambda p, _: (
            bool(p.conditionVar) == bool(p.conditionNetwork.layers)
        ),
        "it needs a condition or a count": lambda p, layer: (
            p.conditionVar or p.maxLoopIterations or layer.input
        ),
    },
    "pooling3d": {
        "only CUSTOM padding has amounts": lambda p, _: (
            p.paddingType == p.CUSTOM or not any(attrgetter(*_SIDES)(p))
        )
    },
    "rankPreservingReshape": {
        "it must state its ranks, each the length of targetShape": lambda p, layer: (
            [t.rank for t in (*layer.inputTensor, *layer.outputTensor)] == [len(p.targetShape)] * 2
        )
    },
    "scale": {
        "shapeBias must have 1 or 3 sizes": lambda p, _: not p.hasBias or len(p.shapeBias) in (1, 3)
    },
    "simpleRecurrent": {_ACTIVATIONS: lambda p, _: _recurrent(p.activation)},
    "slice": {
        "it must not end before it starts": lambda p, _: (
            not (0 < p.endIndex < p.startIndex or p.endIndex < p.startIndex < 0)
        )
    },
    "splitND": {
        "it needs one output for each part": lambda p, layer: (
            (len(p.splitSizes) or p.numSplits) == len(layer.output)
        )
    },
    "squeeze": {
        "it needs axes that differ": lambda p, _: (
            p.squeezeAll or 0 < len(set(p.axes)) == len(p.axes)
        )
    },
    "uniDirectionalLSTM": {_ACTIVATIONS: lambda p, _: _recurrent(*p.activations)},
    "upsample": {
        "it may have whole or fractional factors, not both": lambda p, _: (
            not (p.scalingFactor and p.fractionalScalingFactor)
        ),
        "a fractional factor needs an align_corners mode": lambda p, _: (
            p.linearUpsampleMode != p.DEFAULT or not p.fractionalScalingFactor
        ),
        "nearest has no align_corners mode": lambda p, _: (
            p.linearUpsampleMode == p.DEFAULT or p.mode != p.NN
        ),
    },
}


def check_parameters(kind: str, layer: Message) -> None:
    p, require = getattr(layer, kind), rules.LAYER_PARAMETERS.require
    if kind in _ONE_OF:
        require(p.WhichOneof(_ONE_OF[kind]), f"{_ONE_OF[kind]} is not set")
    for field, lengths in _LENGTHS.get(kind, {}).items():
        length = len(attrgetter(field)(p))
        require(length in lengths, f"{field} has length {length}")
    for field, least in _LEAST.get(kind, {}).items():
        require(getattr(p, field) >= least, f"{field} is {getattr(p, field)}, less than {least}")
    for demand, holds in _CONDITIONS.get(kind, {}).items():
        require(holds(p, layer), demand)
