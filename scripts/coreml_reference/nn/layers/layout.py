"""Shapes, slices and joins."""

import numpy as np

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Message, ints
from coreml_reference.kernels import layout
from coreml_reference.kernels.shapes import axes_of, broadcast_to, require, single
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer

_SLICE_AXES = {"CHANNEL_AXIS": -3, "HEIGHT_AXIS": -2, "WIDTH_AXIS": -1}

layer("copy")(lambda p, x: x)
layer("squeeze")(lambda p, x: layout.squeeze(x, None if p.squeezeAll else p.axes))
layer("flattenTo2D")(lambda p, x: layout.flatten_to_2d(x, p.axis))
layer("reshapeStatic")(lambda p, x: layout.reshape(x, p.targetShape))
layer("reshapeLike")(lambda p, x, like: layout.reshape(x, like.shape))
layer("reshapeDynamic")(lambda p, x, shape: layout.reshape(x, ints(shape)))
layer("rankPreservingReshape")(lambda p, x: layout.reshape_inheriting(x, p.targetShape))
layer("broadcastToStatic")(lambda p, x: broadcast_to(x, p.targetShape))
layer("broadcastToLike")(lambda p, x, like: broadcast_to(x, like.shape))
layer("broadcastToDynamic")(lambda p, x, shape: broadcast_to(x, ints(shape)))
layer("tile")(lambda p, x, reps=None: layout.tile(x, p.reps if reps is None else ints(reps)))
layer("sequenceRepeat")(lambda p, x: layout.tile(x, (p.nRepetitions or 1, 1, 1, 1, 1)))
layer("reverseSeq")(
    lambda p, x, lengths: layout.reverse_sequence(x, lengths, p.sequenceAxis, p.batchAxis)
)
layer("expandDims", rank0=True)(lambda p, x: layout.expand_dims(x, p.axes))
layer("stack")(lambda p, *inputs: layout.stack(inputs, p.axis))
layer("concat")(lambda p, *inputs: layout.concat(inputs, -5 if p.sequenceConcat else -3))
layer("split")(lambda p, x: layout.split(x, -3, p.nOutputs, ()))
layer("splitND")(lambda p, x: layout.split(x, p.axis, p.numSplits, p.splitSizes))
layer("slidingWindows")(lambda p, x: layout.sliding_windows(x, p.axis, p.windowSize, p.step))
layer("matrixBandPart")(lambda p, x: layout.band_part(x, p.numLower, p.numUpper))


def _triangle(x: Array, k: int, *, upper: bool) -> Array:
    require(x.ndim >= 2, f"a tensor of rank {x.ndim} has no diagonals")
    above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    return np.where(above >= k if upper else above <= k, x, 0)


layer("upperTriangular")(lambda p, x: _triangle(x, p.k, upper=True))
layer("lowerTriangular")(lambda p, x: _triangle(x, p.k, upper=False))


@layer("transpose")
def _transpose(p: Message, x: Array) -> Array:
    # Upstream's make_image_input gives three axes for an image whose batch is a fourth.
    if x.shape[:1] == (1,) and x.ndim == 4 == len(p.axes) + 1:
        x = x[0]
    return layout.transpose(x, p.axes)


@layer("reverse")
def _reverse(p: Message, x: Array) -> Array:
    require(len(p.reverseDim) == x.ndim, f"{len(p.reverseDim)} flags for rank {x.ndim}")
    return layout.flip(x, ints(np.flatnonzero(p.reverseDim)))


@layer("concatND")
def _concat(p: Message, *inputs: Array) -> Array:
    rank = min(x.ndim for x in inputs)
    # Upstream's test_tensor_assign_dynamic_slice joins an expanded scalar with vectors.
    if rank == 1 and all(x.ndim == 1 or x.size == 1 for x in inputs):
        risks.EXPANDED_SCALAR.note(any(x.ndim > 1 for x in inputs))
        inputs = tuple(x.ravel() for x in inputs)
    return layout.concat(inputs, p.axis, interleave=p.interleave)


@layer("flatten")
def _flatten(p: Message, x: Array) -> Array:
    if choice(p, "mode") == "CHANNEL_LAST":
        x = np.moveaxis(x, -3, -1)
    return x.reshape(*x.shape[:-3], int(np.prod(x.shape[-3:])), 1, 1)


@layer("reshape")
def _reshape(p: Message, x: Array) -> Array:
    steps, channels, height, width = [len(x), *p.targetShape][-4:]
    if choice(p, "mode") == "CHANNEL_FIRST":
        return layout.reshape(x, (steps, x.shape[1], channels, height, width))
    last = layout.reshape(np.moveaxis(x, 2, -1), (steps, x.shape[1], height, width, channels))
    return np.moveaxis(last, -1, 2)


@layer("permute")
def _permute(p: Message, x: Array) -> Array:
    """The layer's four axes are all but the batch."""
    first, *rest = ((0, 2, 3, 4)[axis] for axis in axes_of(p.axis, 4))
    return x.transpose(first, 1, *rest)


@layer("slice")
def _slice(p: Message, x: Array) -> Array:
    axis = _SLICE_AXES[choice(p, "axis")]
    rules.LAYER_RANK.require(x.ndim >= -axis, f"rank {x.ndim}, not {-axis} or more")
    return layout.slice_axis(x, axis, p.startIndex, p.endIndex, p.stride)


@layer("sliceBySize")
def _slice_by_size(p: Message, x: Array, begin: Array) -> Array:
    [start] = ints(single(begin))
    return layout.slice_axis(x, p.axis, start, start + p.size)


@layer("sliceStatic", rank0=True)
def _slice_static(p: Message, x: Array) -> Array:
    return _slice_dynamic(p, x, np.array(p.beginIds))


@layer("sliceDynamic", rank0=True)
def _slice_dynamic(p: Message, x: Array, begin: Array, *given: Array) -> Array:
    """Each further input takes the place of the next parameter."""
    x, stored = np.atleast_1d(x), [p.endIds, p.strides, p.beginMasks, p.endMasks, p.squeezeMasks]
    # The converter stores five of each, whatever the rank.
    unset = [values[: x.ndim] for values in stored[len(given) :]]
    return x[layout.slices(x.shape, *map(ints, [begin, *given, *unset]))]


@layer("reorganizeData")
def _reorganize(p: Message, x: Array) -> Array:
    mode = choice(p, "mode")
    if mode == "SPACE_TO_DEPTH":
        return layout.space_to_depth(x, p.blockSize, channels_first=False)
    return layout.depth_to_space(x, p.blockSize, channels_first=mode == "PIXEL_SHUFFLE")
