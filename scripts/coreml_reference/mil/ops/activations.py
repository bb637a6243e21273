"""Activation functions."""

import numpy as np

from coreml_reference.arrays import along
from coreml_reference.kernels.elementwise import elu, gelu, leaky_relu, sigmoid, softplus
from coreml_reference.mil.registry import float_op

for _function in (elu, gelu, leaky_relu, sigmoid, softplus):
    float_op()(_function)

float_op("relu")(lambda x: np.maximum(x, 0))
float_op("relu6")(lambda x: np.clip(x, 0, 6))
float_op("clamped_relu")(lambda x, alpha, beta: np.minimum(leaky_relu(x, alpha), beta))
float_op("thresholded_relu")(lambda x, alpha: np.where(x >= alpha, x, 0))
float_op("prelu")(lambda x, alpha: leaky_relu(x, along(alpha, 1, x.ndim)))
float_op("linear_activation")(lambda x, alpha, beta: alpha * x + beta)
float_op("scaled_tanh")(lambda x, alpha, beta: alpha * np.tanh(beta * x))
float_op("sigmoid_hard")(lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1))
float_op("silu")(lambda x: x * sigmoid(x))
float_op("softsign")(lambda x: x / (1 + np.abs(x)))
float_op("softplus_parametric")(
    lambda x, alpha, beta: along(alpha, 1, x.ndim) * softplus(along(beta, 1, x.ndim) * x)
)
