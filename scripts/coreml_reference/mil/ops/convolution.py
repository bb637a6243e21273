"""Convolutions and matrix products."""

import re

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, ints, pairs
from coreml_reference.kernels import products
from coreml_reference.kernels.convolution import Geometry, convolve, convolve_transposed
from coreml_reference.kernels.shapes import require
from coreml_reference.mil.registry import Call, arithmetic_op, load_check, op

# "nchw,nwhu->nchu" and "chw,whr->chr", in any letters.
_EINSUM = re.compile(r"(\w?)(\w)(\w)(\w),\1\4\3(\w)->\1\2\3\5")


def _geometry(
    x: Array,
    strides: ArrayLike = (),
    pad_type: str = "valid",
    pad: ArrayLike = (),
    dilations: ArrayLike = (),
    groups: int = 1,
) -> Geometry:
    ones, zeros = (1,) * (x.ndim - 2), [(0, 0)] * (x.ndim - 2)
    pads = {"valid": zeros, "custom": pairs(ints(pad)) or zeros}.get(pad_type, pad_type)
    return Geometry(ints(strides) or ones, ints(dilations) or ones, pads, int(groups))


op("conv")(lambda x, weight, bias=None, **rest: convolve(x, weight, bias, _geometry(x, **rest)))
op("conv_transpose")(
    lambda x, weight, bias=None, output_shape=(), **rest: convolve_transposed(
        x, weight, bias, _geometry(x, **rest), ints(output_shape)[2:]
    )
)


@load_check("conv")
def _check_conv(call: Call) -> None:
    dilated, grouped = (
        max(ints(call.value(key, ())), default=1) > 1 for key in ("dilations", "groups")
    )
    if not call.operand("weight").constant:
        rules.CONSTANT_OPERANDS.require(not dilated, "a dilated weight is computed at run time")
        risks.CONV_WEIGHT_INPUT.note()
    # The crashes were in 1-D, and their cause is unknown. The 2-D depthwise kind is known to run:
    # https://github.com/apple/coremltools/pull/123
    is_depthwise_2d = len(call.shape("x")) == 4 and call.shape("weight")[1] == 1
    risks.GROUPED_DILATED_CONV.note(dilated and grouped and not is_depthwise_2d)


@load_check("linear")
def _check_linear(call: Call) -> None:
    rules.INT32_LINEAR.require(call.operand("x").type.dtype != "int32", "x is int32")


@arithmetic_op()
def linear(x: Array, weight: Array, bias: ArrayLike = 0) -> Array:
    return np.asarray(products.matmul(x, weight.T) + bias)


@load_check("matmul")
def _check_matmul(call: Call) -> None:
    x, y = call.operand("x"), call.operand("y")
    rules.OPERAND_TYPES.require(
        x.type.dtype == y.type.dtype or x.constant != y.constant,
        f"it mixes {x.type.dtype} and {y.type.dtype}, and not just one is a constant",
    )
    risks.INT32_MATMUL.note((y if x.constant else x).type.dtype == "int32")


@arithmetic_op()
def matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    require(x.ndim > transpose_x and y.ndim > transpose_y, "it transposes a vector")
    return products.matmul(
        x.swapaxes(-1, -2) if transpose_x else x, y.swapaxes(-1, -2) if transpose_y else y
    )


@load_check("einsum")
def _check_einsum(call: Call) -> None:
    equation = str(call.value("equation")).replace(" ", "")
    rules.OPERAND_VALUES.require(_EINSUM.fullmatch(equation), f"the equation is {equation}")
    shapes, rank = [value.type.shape for value in call.inputs["values"]], equation.index(",")
    require(list(map(len, shapes)) == [rank, rank], f"the shapes {shapes} for {equation}")
    risks.FLEXIBLE_EINSUM.note(any(None in shape for shape in shapes))


@arithmetic_op()
def einsum(values: list[Array], equation: str) -> Array:
    """Each of its two equations is a matrix product, with the axis -2 as a batch."""
    x, y = (value.swapaxes(-2, -3) for value in values)
    return products.matmul(x, y).swapaxes(-2, -3)
