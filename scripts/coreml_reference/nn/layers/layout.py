"""Shapes, slices and joins."""

import numpy as np

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, ints, last_axes
from coreml_reference.kernels import layout
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer, load_check

_SLICE_AXES = {"CHANNEL_AXIS": -3, "HEIGHT_AXIS": -2, "WIDTH_AXIS": -1}

layer("copy")(lambda p, x: x)
layer("transpose")(lambda p, x: x.transpose(tuple(p.axes)))
layer("expandDims", rank0=True)(lambda p, x: np.expand_dims(x, tuple(p.axes)))
layer("squeeze")(lambda p, x: layout.squeeze(x, range(x.ndim) if p.squeezeAll else p.axes))
layer("flattenTo2D")(lambda p, x: layout.flatten_to_2d(x, p.axis))
layer("reshapeStatic")(lambda p, x: x.reshape(tuple(p.targetShape)))
layer("reshapeLike")(lambda p, x, like: x.reshape(like.shape))
layer("reshapeDynamic")(lambda p, x, shape: x.reshape(ints(shape)))
layer("rankPreservingReshape")(lambda p, x: layout.reshape(x, p.targetShape))
layer("broadcastToStatic")(lambda p, x: np.broadcast_to(x, tuple(p.targetShape)))
layer("broadcastToLike")(lambda p, x, like: np.broadcast_to(x, like.shape))
layer("broadcastToDynamic")(lambda p, x, shape: np.broadcast_to(x, ints(shape)))
layer("tile")(lambda p, x, reps=None: np.tile(x, tuple(p.reps) if reps is None else ints(reps)))
layer("reverse")(lambda p, x: np.flip(x, ints(np.flatnonzero(p.reverseDim))))
layer("reverseSeq")(
    lambda p, x, lengths: layout.reverse_sequence(x, lengths, p.sequenceAxis, p.batchAxis)
)
layer("stack")(lambda p, *inputs: layout.stack(inputs, p.axis))
layer("concat", min_rank=3)(
    lambda p, *inputs: layout.concat(inputs, -5 if p.sequenceConcat else -3)
)
layer("concatND")(lambda p, *inputs: layout.concat(inputs, p.axis, interleave=p.interleave))
layer("split", min_rank=3)(lambda p, x: layout.split(x, -3, p.nOutputs, ()))
layer("splitND")(lambda p, x: layout.split(x, p.axis, p.numSplits, p.splitSizes))
layer("slidingWindows")(lambda p, x: layout.sliding_windows(x, p.axis, p.windowSize, p.step))
layer("matrixBandPart", min_rank=2)(lambda p, x: layout.band_part(x, p.numLower, p.numUpper))
layer("upperTriangular", min_rank=2)(lambda p, x: np.triu(x, p.k))
layer("lowerTriangular", min_rank=2)(lambda p, x: np.tril(x, p.k))


@load_check("slice")
def _check_slice(p: Message) -> None:
    start, end = p.startIndex, p.endIndex
    rules.LAYER_PARAMETERS.require(
        p.stride > 0 and not (0 < end < start or end < start < 0),
        f"it slices {start}:{end}:{p.stride}",
    )


@layer("slice")
def _slice(p: Message, x: Array) -> Array:
    axis = _SLICE_AXES[choice(p, "axis")]
    rules.LAYER_RANK.require(x.ndim >= -axis, f"rank {x.ndim}, not {-axis} or more")
    return x[last_axes([slice(p.startIndex, p.endIndex, p.stride)], whole=-axis - 1)]


@layer("sliceStatic", rank0=True)
def _slice_static(p: Message, x: Array) -> Array:
    return x[
        layout.slices(p.beginIds, p.endIds, p.strides, p.beginMasks, p.endMasks, p.squeezeMasks)
    ]


@layer("sliceDynamic", rank0=True)
def _slice_dynamic(p: Message, x: Array, begin: Array, *given: Array) -> Array:
    """Each further input takes the place of the next parameter."""
    stored = [p.endIds, p.strides, p.beginMasks, p.endMasks, p.squeezeMasks]
    return x[layout.slices(*map(ints, [begin, *given, *stored[len(given) :]]))]


@layer("reorganizeData", min_rank=3)
def _reorganize(p: Message, x: Array) -> Array:
    mode = choice(p, "mode")
    if mode == "SPACE_TO_DEPTH":
        return layout.space_to_depth(x, p.blockSize, channels_first=False)
    return layout.depth_to_space(x, p.blockSize, channels_first=mode == "PIXEL_SHUFFLE")
