"""Activation functions."""

from collections.abc import Callable

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.elementwise import elu, gelu, leaky_relu, sigmoid, softplus
from coreml_reference.kernels.shapes import per_channel
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import weights


def _channels(p: Message, name: str, x: Array) -> Array:
    rules.LAYER_RANK.require(x.ndim >= 3, f"rank {x.ndim}, not 3 or more")
    return per_channel(weights(p)[name], x, -3)


_ACTIVATIONS: dict[str, Callable[[Message, Array], Array]] = {
    "linear": lambda p, x: p.alpha * x + p.beta,
    "ReLU": lambda p, x: np.maximum(x, 0),
    "leakyReLU": lambda p, x: leaky_relu(x, p.alpha),
    "thresholdedReLU": lambda p, x: np.where(x >= p.alpha, x, 0),
    "tanh": lambda p, x: np.tanh(x),
    "scaledTanh": lambda p, x: p.alpha * np.tanh(p.beta * x),
    "sigmoid": lambda p, x: sigmoid(x),
    "sigmoidHard": lambda p, x: np.clip(p.alpha * x + p.beta, 0, 1),
    "ELU": lambda p, x: elu(x, p.alpha),
    "softsign": lambda p, x: x / (1 + np.abs(x)),
    "softplus": lambda p, x: softplus(x),
}


@layer("activation")
def activate(p: Message, x: Array) -> Array:
    kind = p.WhichOneof("NonlinearityType")
    if kind == "PReLU":
        return leaky_relu(x, _channels(p, "alpha", x))
    if kind == "parametricSoftplus":
        return np.asarray(_channels(p, "alpha", x) * softplus(_channels(p, "beta", x) * x))
    return _ACTIVATIONS[kind](getattr(p, kind), x)


layer("gelu")(lambda p, x: gelu(x, choice(p, "mode").lower()))
layer("clampedReLU")(lambda p, x: np.minimum(leaky_relu(x, p.alpha), p.beta))
