"""Recurrent cells over (steps, batch, features). Each returns every step's hidden state first."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from coreml_reference.arrays import Array
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.elementwise import sigmoid
from coreml_reference.kernels.products import matmul
from coreml_reference.kernels.shapes import require

Activation = Callable[[Array], Array]
# By MIL's names. Upstream's TestLSTM shows the constants, which a recurrent op does not store.
ACTIVATIONS: dict[str, Activation] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "scaled_tanh": np.tanh,
    "linear": lambda x: x,
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "relu": lambda x: np.maximum(x, 0),
}


class Weights(NamedTuple):
    """The gates are stacked along the first axis of each."""

    input: Array
    hidden: Array
    bias: Array | float


def _steps(x: Array, weights: Weights, gates: int, reverse: bool, *states: Array) -> Array:
    """Compute what the input adds to each step's gates."""
    rows, size = weights.hidden.shape
    require(
        rows == len(weights.input) == gates * size and np.shape(weights.bias) in ((), (rows,)),
        f"weights {weights.input.shape} and {weights.hidden.shape} for {gates} gates",
    )
    for state in states:
        require(
            state.shape in ((x.shape[1], size), (1, size)),
            f"a state {state.shape} for a batch of {x.shape[1]} and {size} units",
        )
    if not len(x):
        raise UnsupportedOp("recurrence (no steps)")
    return np.asarray(matmul(x[::-1] if reverse else x, weights.input.T) + weights.bias)


def rnn(x: Array, h: Array, weights: Weights, activation: Activation, reverse: bool) -> Array:
    states = []
    for step in _steps(x, weights, 1, reverse, h):
        h = activation(step + h @ weights.hidden.T)
        states.append(h)
    return np.stack(states)


def gru(
    x: Array,
    h: Array,
    weights: Weights,
    activations: Sequence[Activation],
    reverse: bool,
    hidden_bias: Array | float | None = None,
) -> Array:
    """Gates are in the order reset, output, update.

    With a `hidden_bias` the reset gate scales the hidden state's product, as in torch. Without,
    it scales the hidden state itself.
    """
    gate, candidate = activations
    states = []
    for step in _steps(x, weights, 3, reverse, h):
        from_x = np.split(step, 3, -1)
        from_h = np.split(h @ weights.hidden.T + (0 if hidden_bias is None else hidden_bias), 3, -1)
        reset, update = gate(from_x[0] + from_h[0]), gate(from_x[2] + from_h[2])
        if hidden_bias is None:
            kept = (reset * h) @ np.split(weights.hidden, 3)[1].T
        else:
            kept = reset * from_h[1]
        h = (1 - update) * candidate(from_x[1] + kept) + update * h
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
    steps = _steps(x, weights, 4, reverse, h, c)
    require(peephole is None or peephole.shape == (3 * c.shape[1],), "the peepholes do not fit")
    peep_i, peep_f, peep_o = (0, 0, 0) if peephole is None else np.split(peephole, 3)
    states = []
    for step in steps:
        i, f, o, z = np.split(step + h @ weights.hidden.T, 4, -1)
        c = gate(f + peep_f * c) * c + gate(i + peep_i * c) * candidate(z)
        c = np.clip(c, -clip, clip)
        h = gate(o + peep_o * c) * output(c)
        states.append(h)
    return np.stack(states), c
