"""Recurrent ops."""

import numpy as np

from coreml_reference import risks, rules
from coreml_reference.arrays import Array
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels import recurrent
from coreml_reference.kernels.layout import concat
from coreml_reference.kernels.recurrent import Activation, Weights
from coreml_reference.kernels.shapes import require
from coreml_reference.mil.registry import Call, arithmetic_op, load_check


def _activation(name: str) -> Activation:
    if name.lower() not in recurrent.ACTIVATIONS:
        raise UnsupportedOp(f"recurrent activation {name}")
    return recurrent.ACTIVATIONS[name.lower()]


@arithmetic_op()
def rnn(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | float = 0.0,
    direction: str = "forward",
    output_sequence: bool = False,
    activation: str = "tanh",
) -> list[Array]:
    weights = Weights(weight_ih, weight_hh, bias)
    states = recurrent.rnn(x, initial_h, weights, _activation(activation), direction == "reverse")
    return [states if output_sequence else states[-1:], states[-1]]


@arithmetic_op()
def gru(
    x: Array,
    initial_h: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | float = 0.0,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    activation: str = "tanh",
    reset_after: bool = False,
    input_bias: Array | float = 0.0,
) -> list[Array]:
    risks.GRU_RESET_AFTER.note(reset_after)
    require(
        {np.shape(bias), np.shape(input_bias)} <= {(), weight_hh.shape[:1]}, "a bias does not fit"
    )
    states = recurrent.gru(
        x,
        initial_h,
        Weights(weight_ih, weight_hh, input_bias if reset_after else bias + input_bias),
        [_activation(recurrent_activation), _activation(activation)],
        direction == "reverse",
        bias if reset_after else None,
    )
    return [states if output_sequence else states[-1:], states[-1]]


@load_check("lstm")
def _check_lstm(call: Call) -> None:
    pruned = call.operand("weight_ih").origin == "constexpr_sparse_to_dense"
    risks.SPARSE_LSTM_80.note(pruned and call.shape("weight_hh")[1:] == (80,))


@arithmetic_op()
def lstm(
    x: Array,
    initial_h: Array,
    initial_c: Array,
    weight_ih: Array,
    weight_hh: Array,
    bias: Array | float = 0.0,
    peephole: Array | None = None,
    weight_ih_back: Array | None = None,
    weight_hh_back: Array | None = None,
    bias_back: Array | float = 0.0,
    peephole_back: Array | None = None,
    direction: str = "forward",
    output_sequence: bool = False,
    recurrent_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    activation: str = "tanh",
    clip: float = np.inf,
) -> list[Array]:
    activations = [_activation(a) for a in (recurrent_activation, cell_activation, activation)]
    size = weight_hh.shape[1]
    start = initial_h[:, :size], initial_c[:, :size]
    weights = Weights(weight_ih, weight_hh, bias)
    states, c = recurrent.lstm(
        x, *start, weights, activations, peephole, clip, direction == "reverse"
    )
    h = states[-1]
    if direction == "bidirectional":
        if weight_ih_back is None or weight_hh_back is None:
            raise rules.DEFINED_NAMES.broken("a bidirectional lstm has no backward weights")
        start = initial_h[:, size:], initial_c[:, size:]
        weights = Weights(weight_ih_back, weight_hh_back, bias_back)
        back, back_c = recurrent.lstm(x, *start, weights, activations, peephole_back, clip, True)
        states = concat([states, back[::-1]], -1)
        h, c = np.hstack([h, back[-1]]), np.hstack([c, back_c])
    return [states if output_sequence else h[None], h, c]
