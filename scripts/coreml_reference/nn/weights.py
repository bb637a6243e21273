"""One table says which weights each layer stores and in what shape, to check and to read them."""

from collections.abc import Callable, Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.packing import unpack
from coreml_reference.kernels.shapes import per_channel

LSTM_GATES = ("inputGate", "forgetGate", "outputGate", "blockInput")
GRU_GATES = ("resetGate", "outputGate", "updateGate")
_ENCODINGS = ("floatValue", "float16Value", "rawValue", "int8RawValue")


class Stored(NamedTuple):
    """This pairs a WeightParams message with the shape that it must have."""

    message: Message
    shape: tuple[int, ...]
    # Along which each position may have a scale of its own.
    channel_axis: int = 0


def _fields(p: Message, **shapes: Iterable[int]) -> dict[str, Stored]:
    return {name: Stored(getattr(p, name), tuple(shape)) for name, shape in shapes.items()}


def _with_bias(p: Message, shape: Iterable[int], outputs: int, axis: int = 0) -> dict[str, Stored]:
    bias = _fields(p, bias=[outputs]) if p.hasBias else {}
    return {"weights": Stored(p.weights, tuple(shape), axis), **bias}


def _matrix(p: Message, rows: int, columns: int) -> dict[str, Stored]:
    return _with_bias(p, (rows, columns), rows)


def _convolution(p: Message) -> dict[str, Stored]:
    channels = (p.outputChannels, p.kernelChannels)
    if p.isDeconvolution:
        channels = (p.kernelChannels, p.outputChannels // (p.nGroups or 1))
    return _with_bias(
        p, (*channels, *(p.kernelSize or (3, 3))), p.outputChannels, int(p.isDeconvolution)
    )


def _convolution3d(p: Message) -> dict[str, Stored]:
    channels = (p.outputChannels, p.inputChannels // p.nGroups)
    if p.isDeconvolution:
        channels = (p.inputChannels, p.outputChannels // p.nGroups)
    return _with_bias(
        p, (*channels, p.kernelDepth, p.kernelHeight, p.kernelWidth), p.outputChannels
    )


def _gates(p: Message, holder: Message, gates: Iterable[str], has_bias: bool) -> dict[str, Stored]:
    size = p.outputVectorSize
    parts = {"WeightMatrix": (size, p.inputVectorSize), "RecursionMatrix": (size, size)}
    shapes = {gate + part: shape for gate in gates for part, shape in parts.items()}
    biases = {f"{gate}BiasVector": [size] for gate in gates if has_bias}
    return _fields(holder, **shapes, **biases)


def _lstm(p: Message, holder: Message, prefix: str = "") -> dict[str, Stored]:
    found = _gates(p, holder, LSTM_GATES, p.params.hasBiasVectors)
    if p.params.hasPeepholeVectors:
        found |= _fields(
            holder, **{f"{g}PeepholeVector": [p.outputVectorSize] for g in LSTM_GATES[:3]}
        )
    return {prefix + name: stored for name, stored in found.items()}


def _rnn(p: Message) -> dict[str, Stored]:
    size = p.outputVectorSize
    bias = {"biasVector": [size]} if p.hasBiasVector else {}
    return _fields(p, weightMatrix=(size, p.inputVectorSize), recursionMatrix=(size, size), **bias)


def _slopes(p: Message) -> dict[str, Stored]:
    """An activation has as many slopes as it stores."""
    held = {"alpha": p.PReLU.alpha} if p.HasField("PReLU") else {}
    if p.HasField("parametricSoftplus"):
        held = {"alpha": p.parametricSoftplus.alpha, "beta": p.parametricSoftplus.beta}
    return {name: Stored(message, (_count(message),)) for name, message in held.items()}


def _image(shape: Iterable[int]) -> list[int]:
    """Extend [1], [C], [1, H, W] or [C, H, W] to broadcast over an image."""
    return [*shape, 1, 1][:3]


_STORED: dict[str, Callable[[Message], dict[str, Stored]]] = {
    "ActivationParams": _slopes,
    "BatchedMatMulLayerParams": lambda p: _matrix(
        p, p.weightMatrixSecondDimension, p.weightMatrixFirstDimension
    ),
    "BatchnormLayerParams": lambda p: _fields(
        p,
        **dict.fromkeys(
            ["gamma", "beta", *([] if p.computeMeanVar else ["mean", "variance"])], (p.channels,)
        ),
    ),
    "BiasLayerParams": lambda p: _fields(p, bias=_image(p.shape)),
    "BiDirectionalLSTMLayerParams": lambda p: (
        _lstm(p, p.weightParams[0]) | _lstm(p, p.weightParams[1], "backward ")
    ),
    "Convolution3DLayerParams": _convolution3d,
    "ConvolutionLayerParams": _convolution,
    "EmbeddingLayerParams": lambda p: _matrix(p, p.outputChannels, p.inputDim),
    "EmbeddingNDLayerParams": lambda p: _matrix(p, p.embeddingSize, p.vocabSize),
    "GRULayerParams": lambda p: _gates(p, p, GRU_GATES, p.hasBiasVectors),
    "InnerProductLayerParams": lambda p: _matrix(p, p.outputChannels, p.inputChannels),
    "LayerNormalizationLayerParams": lambda p: _fields(
        p, gamma=p.normalizedShape, beta=p.normalizedShape
    ),
    "LoadConstantLayerParams": lambda p: _fields(p, data=p.shape),
    "LoadConstantNDLayerParams": lambda p: _fields(p, data=p.shape),
    "ScaleLayerParams": lambda p: _fields(
        p, scale=_image(p.shapeScale), **({"bias": _image(p.shapeBias)} if p.hasBias else {})
    ),
    "SimpleRecurrentLayerParams": _rnn,
    "UniDirectionalLSTMLayerParams": lambda p: _lstm(p, p.weightParams),
}


def stored_in(p: Message) -> dict[str, Stored]:
    table = _STORED.get(p.DESCRIPTOR.name)
    return table(p) if table else {}


def _count(message: Message) -> int:
    if message.floatValue or message.float16Value:
        return len(message.floatValue) or len(message.float16Value) // 2
    bits: int = message.quantization.numberOfBits
    return 8 * len(message.rawValue or message.int8RawValue) // max(bits, 1)


def check_weights(p: Message) -> None:
    require, encodings = rules.LAYER_WEIGHTS.require, set()
    for name, (message, shape, _) in stored_in(p).items():
        used = [encoding for encoding in _ENCODINGS if getattr(message, encoding)]
        require(len(used) == 1, f"{name} is {' and '.join(used) or 'empty'}")
        encodings.update(used)
        count, wanted = _count(message), prod(shape)
        # The last byte of quantized weights may have bits to spare.
        quantized = used[0] in _ENCODINGS[2:]
        require(
            min(shape) > 0 and (count >= wanted if quantized else count == wanted),
            f"{name} has {count} numbers, for the shape {shape}",
        )
        if quantized:
            require(_is_valid(message.quantization), f"{name} has invalid quantization parameters")
    require(not encodings >= set(_ENCODINGS[:2]), "it mixes fp16 and fp32")
    if p.DESCRIPTOR.name == "Convolution3DLayerParams":
        require("rawValue" not in encodings, "a 3-D convolution cannot be quantized")


def _is_valid(quantization: Message) -> bool:
    bits, linear = quantization.numberOfBits, quantization.linearQuantization
    if not 1 <= bits <= 8:
        return False
    if quantization.HasField("lookupTableQuantization"):
        return bool(len(quantization.lookupTableQuantization.floatValue) == 2**bits)
    return len(linear.scale) > 0 and len(linear.bias) in (0, len(linear.scale))


def weights(p: Message) -> dict[str, Array]:
    """Read a layer's weights as fp32, by the names of their fields. Empty fields are left out."""
    return {name: _read(stored) for name, stored in stored_in(p).items() if _count(stored.message)}


def _read(stored: Stored) -> Array:
    message, shape, axis = stored
    count = prod(shape)
    rules.LAYER_WEIGHTS.require(_count(message) >= count, f"too few numbers for the shape {shape}")
    if message.floatValue:
        return np.fromiter(message.floatValue, np.float32, count).reshape(shape)
    if message.float16Value:
        return (
            np.frombuffer(message.float16Value, np.float16, count).astype(np.float32).reshape(shape)
        )
    if not message.rawValue:
        raise UnsupportedOp("weights for dynamic int8 quantization")
    quantization = message.quantization
    steps = unpack(message.rawValue, quantization.numberOfBits, count, "big").reshape(shape)
    if quantization.HasField("lookupTableQuantization"):
        return np.array(quantization.lookupTableQuantization.floatValue, np.float32)[steps]
    linear = quantization.linearQuantization
    scale, bias = (
        per_channel(np.array(values or [0], np.float32), steps, axis)
        for values in (linear.scale, linear.bias)
    )
    return np.asarray(steps * scale + bias)
