"""Recurrent layers. Their tensors are (steps, batch, features, 1, 1)."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from coreml_reference.arrays import Array, Message
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels import recurrent
from coreml_reference.kernels.layout import concat, reshape
from coreml_reference.nn.layers.activations import activate
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import GRU_GATES, LSTM_GATES, weights

# NeuralNetwork.proto's default for cellClipThreshold.
_DEFAULT_CLIP = 50.0
# The converter leaves the constants of these unset.
_WITH_DEFAULTS = {"linear": "linear", "scaledTanh": "scaled_tanh", "sigmoidHard": "hard_sigmoid"}


def _sequence(x: Array) -> Array:
    return reshape(x, x.shape[:3])


def _state(p: Message, x: Array, given: Sequence[Array], position: int) -> Array:
    if position < len(given):
        return reshape(given[position], (-1, p.outputVectorSize))
    return np.zeros((x.shape[1], p.outputVectorSize), np.float32)


def _rank5(*results: Array) -> list[Array]:
    return [result[(None,) * (3 - result.ndim) + (..., None, None)] for result in results]


def _activation(message: Message) -> recurrent.Activation:
    kind = message.WhichOneof("NonlinearityType")
    if kind in _WITH_DEFAULTS and not getattr(message, kind).ListFields():
        return recurrent.ACTIVATIONS[_WITH_DEFAULTS[kind]]
    return partial(activate, message)


def _activations(messages: Iterable[Message]) -> list[recurrent.Activation]:
    return list(map(_activation, messages))


def _stacked(stored: dict[str, Array], gates: Sequence[str], part: str) -> Array | None:
    found = [stored[gate + part] for gate in gates if gate + part in stored]
    return np.concatenate(found) if found else None


def _gate_weights(stored: dict[str, Array], gates: Sequence[str]) -> recurrent.Weights:
    matrices = (
        np.concatenate([stored[g + part] for g in gates])
        for part in ("WeightMatrix", "RecursionMatrix")
    )
    bias = _stacked(stored, gates, "BiasVector")
    return recurrent.Weights(next(matrices), next(matrices), 0.0 if bias is None else bias)


@layer("simpleRecurrent")
def _rnn(p: Message, x: Array, *given: Array) -> list[Array]:
    stored = weights(p)
    cell = recurrent.Weights(
        stored["weightMatrix"], stored["recursionMatrix"], stored.get("biasVector", 0.0)
    )
    activation = _activation(p.activation)
    states = recurrent.rnn(_sequence(x), _state(p, x, given, 0), cell, activation, p.reverseInput)
    return _rank5(states if p.sequenceOutput else states[-1], states[-1])


@layer("gru")
def _gru(p: Message, x: Array, *given: Array) -> list[Array]:
    cell, h = _gate_weights(weights(p), GRU_GATES), _state(p, x, given, 0)
    states = recurrent.gru(_sequence(x), h, cell, _activations(p.activations), p.reverseInput)
    return _rank5(states if p.sequenceOutput else states[-1], states[-1])


def _lstm(
    p: Message,
    prefix: str,
    activations: Iterable[Message],
    x: Array,
    given: Sequence[Array],
    reverse: bool,
) -> tuple[Array, Array]:
    options, stored, gates = p.params, weights(p), [prefix + gate for gate in LSTM_GATES]
    if options.forgetBias or options.coupledInputAndForgetGate:
        raise UnsupportedOp("LSTM (forget bias or coupled gates)")
    return recurrent.lstm(
        _sequence(x),
        _state(p, x, given, 0),
        _state(p, x, given, 1),
        _gate_weights(stored, gates),
        _activations(activations),
        _stacked(stored, gates, "PeepholeVector"),
        options.cellClipThreshold or _DEFAULT_CLIP,
        reverse,
    )


@layer("uniDirectionalLSTM")
def _unidirectional(p: Message, x: Array, *given: Array) -> list[Array]:
    states, c = _lstm(p, "", p.activations, x, given, p.reverseInput)
    return _rank5(states if p.params.sequenceOutput else states[-1], states[-1], c)


@layer("biDirectionalLSTM")
def _bidirectional(p: Message, x: Array, *given: Array) -> list[Array]:
    states, c = _lstm(p, "", p.activationsForwardLSTM, x, given[:2], False)
    back, back_c = _lstm(p, "backward ", p.activationsBackwardLSTM, x, given[2:], True)
    both = [states, back[::-1]] if p.params.sequenceOutput else [states[-1], back[-1]]
    return _rank5(concat(both, -1), states[-1], c, back[-1], back_c)
