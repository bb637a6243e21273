"""Recurrent layers. Their tensors are (steps, batch, features, 1, 1)."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from coreml_reference.arrays import Array, Message
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels import recurrent
from coreml_reference.nn.layers.activations import activate
from coreml_reference.nn.parameters import weights
from coreml_reference.nn.registry import layer

_GATES = ("inputGate", "forgetGate", "outputGate", "blockInput")
# NeuralNetwork.proto's default for cellClipThreshold.
_DEFAULT_CLIP = 50.0


def _state(p: Message, x: Array, given: Sequence[Array], position: int) -> Array:
    if position < len(given):
        return given[position].reshape(-1, p.outputVectorSize)
    return np.zeros((x.shape[1], p.outputVectorSize), np.float32)


def _rank5(*results: Array) -> list[Array]:
    return [result.reshape(-1, *result.shape[-2:], 1, 1) for result in results]


@layer("simpleRecurrent", min_rank=5)
def _rnn(p: Message, x: Array, *given: Array) -> list[Array]:
    stacked = recurrent.Weights(
        weights(p.weightMatrix, p.outputVectorSize, -1),
        weights(p.recursionMatrix, p.outputVectorSize, -1),
        weights(p.biasVector) if p.hasBiasVector else 0.0,
    )
    activation = partial(activate, p.activation)
    states = recurrent.rnn(
        x[..., 0, 0], _state(p, x, given, 0), stacked, activation, p.reverseInput
    )
    return _rank5(states if p.sequenceOutput else states[-1], states[-1])


def _lstm(
    p: Message,
    stored: Message,
    activations: Iterable[Message],
    x: Array,
    given: Sequence[Array],
    reverse: bool,
) -> tuple[Array, Array]:
    options = p.params
    if options.forgetBias or options.coupledInputAndForgetGate:
        raise UnsupportedOp("LSTM (forget bias or coupled gates)")

    def stack(part: str, gates: Sequence[str] = _GATES) -> Array:
        return np.concatenate([weights(getattr(stored, gate + part)) for gate in gates])

    stacked = recurrent.Weights(
        stack("WeightMatrix").reshape(-1, p.inputVectorSize),
        stack("RecursionMatrix").reshape(-1, p.outputVectorSize),
        stack("BiasVector") if options.hasBiasVectors else 0.0,
    )
    return recurrent.lstm(
        x[..., 0, 0],
        _state(p, x, given, 0),
        _state(p, x, given, 1),
        stacked,
        [partial(activate, activation) for activation in activations],
        stack("PeepholeVector", _GATES[:3]) if options.hasPeepholeVectors else None,
        options.cellClipThreshold or _DEFAULT_CLIP,
        reverse,
    )


@layer("uniDirectionalLSTM", min_rank=5)
def _unidirectional(p: Message, x: Array, *given: Array) -> list[Array]:
    states, c = _lstm(p, p.weightParams, p.activations, x, given, p.reverseInput)
    return _rank5(states if p.params.sequenceOutput else states[-1], states[-1], c)


@layer("biDirectionalLSTM", min_rank=5)
def _bidirectional(p: Message, x: Array, *given: Array) -> list[Array]:
    states, c = _lstm(p, p.weightParams[0], p.activationsForwardLSTM, x, given[:2], False)
    back, back_c = _lstm(p, p.weightParams[1], p.activationsBackwardLSTM, x, given[2:], True)
    both = [states, back[::-1]] if p.params.sequenceOutput else [states[-1], back[-1]]
    return _rank5(np.concatenate(both, -1), states[-1], c, back[-1], back_c)
