"""Convolutions and matrix products."""

import numpy as np

from coreml_reference.arrays import Array, Message, Pads
from coreml_reference.kernels.convolution import Geometry, convolve, convolve_transposed
from coreml_reference.kernels.layout import flatten_to_2d, reshape
from coreml_reference.kernels.products import matmul
from coreml_reference.kernels.shapes import require
from coreml_reference.nn.parameters import borders, choice, volume, volume_pads
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import stored_in, weights


def _convolve(p: Message, x: Array, stored: dict[str, Array], geometry: Geometry) -> Array:
    operands = x, stored["weights"], stored.get("bias"), geometry
    return (
        convolve_transposed(*operands, p.outputShape) if p.isDeconvolution else convolve(*operands)
    )


@layer("convolution")
def _convolution(p: Message, x: Array, weight: Array | None = None) -> Array:
    pads: Pads | str = borders(p.valid.paddingAmounts)
    if p.HasField("same"):
        pads = "same_lower" if choice(p.same, "asymmetryMode") == "TOP_LEFT_HEAVY" else "same"
    geometry = Geometry(p.stride or (1, 1), p.dilationFactor or (1, 1), pads, p.nGroups or 1)
    stored = weights(p)
    if weight is not None:
        stored["weights"] = reshape(weight, stored_in(p)["weights"].shape)
    images = x.reshape(int(np.prod(x.shape[:-3])), *x.shape[-3:])
    result = _convolve(p, images, stored, geometry)
    return result.reshape(x.shape[:-3] + result.shape[1:])


@layer("convolution3d")
def _convolution3d(p: Message, x: Array) -> Array:
    pads = "same" if choice(p, "paddingType") == "SAME" else volume_pads(p)
    geometry = Geometry(volume(p, "stride"), volume(p, "dilation"), pads, p.nGroups)
    return _convolve(p, x, weights(p), geometry)


def _linear(p: Message, x: Array) -> Array:
    stored = weights(p)
    return np.asarray(matmul(x, stored["weights"].T) + stored.get("bias", 0))


@layer("innerProduct")
def _inner_product(p: Message, x: Array) -> Array:
    if x.ndim <= 3:
        return _linear(p, x)
    # From rank 4, the last three axes are one vector.
    return _linear(p, flatten_to_2d(x, -3)).reshape(*x.shape[:-3], p.outputChannels, 1, 1)


@layer("batchedMatmul")
def _batched_matmul(p: Message, x: Array, y: Array | None = None) -> Array:
    if y is None:
        return _linear(p, x)
    # Unlike NumPy and MIL, a vector counts as a matrix of one row or column in the result too.
    x = x[None] if x.ndim == 1 else x.swapaxes(-1, -2) if p.transposeA else x
    y = y[:, None] if y.ndim == 1 else y.swapaxes(-1, -2) if p.transposeB else y
    return matmul(x, y)


@layer("dot")
def _dot(p: Message, x: Array, y: Array) -> Array:
    require(x.shape == y.shape and x.shape[-2:] == (1, 1), f"vectors {x.shape} and {y.shape}")
    if p.cosineSimilarity:
        x, y = (vector / np.linalg.norm(vector, axis=-3, keepdims=True) for vector in (x, y))
    return np.asarray((x * y).sum(-3, keepdims=True))
