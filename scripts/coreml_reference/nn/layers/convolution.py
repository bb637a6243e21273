"""Convolutions and matrix products."""

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, Pads, along
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.convolution import convolve, convolve_transposed
from coreml_reference.nn.parameters import borders, choice, volume, volume_pads, weights
from coreml_reference.nn.registry import layer


def _biased(p: Message, result: Array, axis: int) -> Array:
    return result + along(weights(p.bias), axis, result.ndim) if p.hasBias else result


@layer("convolution", min_rank=4)
def _convolution(p: Message, x: Array, weight: Array | None = None) -> Array:
    kernel, groups = p.kernelSize or (3, 3), p.nGroups or 1
    strides, dilations = p.stride or (1, 1), p.dilationFactor or (1, 1)
    pads: Pads | str = borders(p.valid.paddingAmounts)
    if p.HasField("same"):
        pads = "same_lower" if choice(p.same, "asymmetryMode") == "TOP_LEFT_HEAVY" else "same"
    if weight is None:
        rows = p.kernelChannels if p.isDeconvolution else p.outputChannels
        weight = weights(p.weights, rows, -1, *kernel)
    else:
        rules.LAYER_PARAMETERS.require(
            not p.isDeconvolution and max(dilations) == 1,
            "weights as an input allow no deconvolution and no dilation",
        )
        weight = weight.reshape(p.outputChannels, -1, *kernel)
    images = x.reshape(-1, *x.shape[-3:])
    if p.isDeconvolution:
        result = convolve_transposed(
            images, weight, strides, dilations, pads, groups, p.outputShape
        )
    else:
        result = convolve(images, weight, strides, dilations, pads, groups)
    return _biased(p, result.reshape(x.shape[:-3] + result.shape[1:]), -3)


@layer("convolution3d", min_rank=5)
def _convolution3d(p: Message, x: Array) -> Array:
    kernel, strides, dilations = (volume(p, part) for part in ("kernel", "stride", "dilation"))
    pads = "same" if choice(p, "paddingType") == "SAME" else volume_pads(p)
    if p.isDeconvolution:
        weight = weights(p.weights, p.inputChannels, -1, *kernel)
        result = convolve_transposed(x, weight, strides, dilations, pads, p.nGroups, p.outputShape)
    else:
        weight = weights(p.weights, p.outputChannels, -1, *kernel)
        result = convolve(x, weight, strides, dilations, pads, p.nGroups)
    return _biased(p, result, 1)


def _matrix(p: Message, rows: int, columns: int) -> Array:
    if p.int8DynamicQuantize:
        raise UnsupportedOp("quantized weights")
    return weights(p.weights, rows, columns)


@layer("innerProduct")
def _inner_product(p: Message, x: Array) -> Array:
    matrix = _matrix(p, p.outputChannels, p.inputChannels)
    if x.ndim <= 3:
        return _biased(p, x @ matrix.T, -1)
    # From rank 4, the last three axes are one vector.
    return _biased(p, x.reshape(*x.shape[:-3], -1) @ matrix.T, -1)[..., None, None]


@layer("batchedMatmul")
def _batched_matmul(p: Message, x: Array, y: Array | None = None) -> Array:
    if y is None:
        matrix = _matrix(p, p.weightMatrixSecondDimension, p.weightMatrixFirstDimension)
        return _biased(p, x @ matrix.T, -1)
    # Unlike NumPy and MIL, a vector counts as a matrix of one row or column in the result too.
    x = x[None] if x.ndim == 1 else x.swapaxes(-1, -2) if p.transposeA else x
    y = y[:, None] if y.ndim == 1 else y.swapaxes(-1, -2) if p.transposeB else y
    return np.asarray(x @ y)
