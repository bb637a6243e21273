"""Recurrent cells over (steps, batch, features). Each returns every step's hidden state first."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from coreml_reference.arrays import Array

Activation = Callable[[Array], Array]


class Weights(NamedTuple):
    """The gates are stacked along the first axis of each."""

    input: Array
    hidden: Array
    bias: Array | float


def _steps(x: Array, weights: Weights, reverse: bool) -> Array:
    return np.asarray((x[::-1] if reverse else x) @ weights.input.T + weights.bias)


def rnn(x: Array, h: Array, weights: Weights, activation: Activation, reverse: bool) -> Array:
    states = []
    for step in _steps(x, weights, reverse):
        h = activation(step + h @ weights.hidden.T)
        states.append(h)
    return np.stack(states)


def lstm(
    x: Array,
    h: Array,
    c: Array,
    weights: Weights,
    activations: Sequence[Activation],
    peephole: Array | None,
    clip: float,
    reverse: bool,
) -> tuple[Array, Array]:
    """Gates are in the order input, forget, output, cell. Also returns the last cell state."""
    gate, candidate, output = activations
    # For a packed sequence the converter makes zero states with too many rows, and upstream's
    # TestLSTMWithPackedSequence shows that Core ML takes them.
    h, c = (state if state.any() else state[: x.shape[1]] for state in (h, c))
    peep_i, peep_f, peep_o = (0, 0, 0) if peephole is None else np.split(peephole, 3)
    states = []
    for step in _steps(x, weights, reverse):
        i, f, o, z = np.split(step + h @ weights.hidden.T, 4, -1)
        c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * candidate(z)
        c = np.clip(c, -clip, clip)
        h = gate(o + peep_o * c) * output(c)
        states.append(h)
    return np.stack(states), c
