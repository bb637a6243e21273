"""Activation functions."""

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array
from coreml_reference.kernels import elementwise
from coreml_reference.kernels.elementwise import elu, gelu, leaky_relu, sigmoid
from coreml_reference.kernels.shapes import per_channel
from coreml_reference.mil.registry import Call, arithmetic_op, load_check, op

for _function in (elu, gelu, leaky_relu, sigmoid):
    arithmetic_op()(_function)

op("relu")(lambda x: np.maximum(x, 0))
op("relu6")(lambda x: np.clip(x, 0, 6))
arithmetic_op("clamped_relu")(lambda x, alpha, beta: np.minimum(leaky_relu(x, alpha), beta))
arithmetic_op("thresholded_relu")(lambda x, alpha: np.where(x >= alpha, x, 0))
arithmetic_op("prelu")(lambda x, alpha: leaky_relu(x, per_channel(alpha, x, 1)))
arithmetic_op("linear_activation")(lambda x, alpha, beta: alpha * x + beta)
arithmetic_op("scaled_tanh")(lambda x, alpha, beta: alpha * np.tanh(beta * x))
arithmetic_op("sigmoid_hard")(lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1))
arithmetic_op("silu")(lambda x: x * sigmoid(x))
arithmetic_op("softsign")(lambda x: x / (1 + np.abs(x)))


@op()
def softplus(x: Array) -> Array:
    risks.SOFTPLUS_OVERFLOW.note(x.dtype == np.float16 and np.any(x > 10.4))
    return elementwise.softplus(x.astype(np.float32, copy=False)).astype(x.dtype, copy=False)


@arithmetic_op()
def softplus_parametric(x: Array, alpha: Array, beta: Array) -> Array:
    return np.asarray(per_channel(alpha, x, 1) * elementwise.softplus(per_channel(beta, x, 1) * x))


@load_check("prelu")
def _check_prelu(call: Call) -> None:
    slopes = call.value("alpha") or [0]
    risks.PRELU_RANK.note(len(call.shape("x")) != 4 and np.ptp(slopes) > 1e-5)
