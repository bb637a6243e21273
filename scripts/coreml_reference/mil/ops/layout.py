"""Shapes, slices and joins."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference.arrays import Array, ints
from coreml_reference.kernels import layout
from coreml_reference.mil.registry import FLOAT, op

op("identity")(lambda x: x)
op("transpose")(lambda x, perm: x.transpose(ints(perm)))
op("expand_dims")(lambda x, axes: np.expand_dims(x, ints(axes)))
op("flatten2d")(lambda x, axis=1: layout.flatten_to_2d(x, int(axis)))
op("reverse")(lambda x, axes=None: np.flip(x, None if axes is None else ints(axes)))
op("stack", alike=("values",))(lambda values, axis: layout.stack(values, int(axis)))
op("band_part")(lambda x, lower=-1, upper=-1: layout.band_part(x, lower, upper))
op("depth_to_space", types=FLOAT)(
    lambda x, block_size: layout.depth_to_space(x, int(block_size), channels_first=False)
)
op("space_to_depth", types=FLOAT)(
    lambda x, block_size: layout.space_to_depth(x, int(block_size), channels_first=False)
)
op("pixel_shuffle", types=FLOAT)(
    lambda x, upscale_factor: layout.depth_to_space(x, int(upscale_factor), channels_first=True)
)
op("pixel_unshuffle", types=FLOAT)(
    lambda x, downscale_factor: layout.space_to_depth(x, int(downscale_factor), channels_first=True)
)


@op()
def reshape(x: Array, shape: Array, opset: int) -> Array:
    sizes = ints(shape)
    if opset < 17 and x.size and 0 in sizes and len(sizes) != x.ndim:
        raise ValueError(f"before iOS 17, a 0 in {sizes} needs an input of the same rank")
    return layout.reshape(x, sizes)


@op()
def squeeze(x: Array, axes: ArrayLike | None = None) -> Array:
    return layout.squeeze(x, range(x.ndim) if axes is None else ints(axes))


@op()
def tile(x: Array, reps: Array) -> Array:
    if reps.size != x.ndim or np.any(reps < 0):
        raise ValueError(f"reps {reps} for a tensor of rank {x.ndim}")
    return np.tile(x, ints(reps))


@op(alike=("values",))
def concat(values: list[Array], axis: int, interleave: bool = False) -> Array:
    return layout.concat(values, int(axis), interleave=interleave)


@op()
def split(x: Array, axis: int, num_splits: int = 0, split_sizes: ArrayLike = ()) -> list[Array]:
    return layout.split(x, int(axis), int(num_splits), ints(split_sizes))


def _slices(x: Array, *arguments: ArrayLike) -> tuple[slice | int, ...]:
    index = layout.slices(*map(ints, arguments))
    if len(index) != x.ndim:
        raise ValueError(f"{len(index)} bounds for a tensor of rank {x.ndim}")
    return index


@op()
def slice_by_index(
    x: Array,
    begin: Array,
    end: Array,
    stride: ArrayLike = (),
    begin_mask: ArrayLike = (),
    end_mask: ArrayLike = (),
    squeeze_mask: ArrayLike = (),
) -> Array:
    return x[_slices(x, begin, end, stride, begin_mask, end_mask, squeeze_mask)]


@op(alike=("x", "update"))
def slice_update(
    x: Array,
    update: Array,
    begin: Array,
    end: Array,
    stride: ArrayLike = (),
    begin_mask: ArrayLike = (),
    end_mask: ArrayLike = (),
    squeeze_mask: ArrayLike = (),
) -> Array:
    result = x.copy()
    result[_slices(x, begin, end, stride, begin_mask, end_mask, squeeze_mask)] = update
    return result


@op()
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    start = np.where(begin < 0, begin + x.shape, begin)
    return x[_slices(x, start, start + size, (), (), size == -1, ())]


@op()
def sliding_windows(x: Array, axis: int, size: int, stride: int = 1) -> Array:
    return layout.sliding_windows(x, int(axis), int(size), int(stride))


@op()
def reverse_sequence(x: Array, lengths: Array, seq_axis: int = 0, batch_axis: int = 0) -> Array:
    return layout.reverse_sequence(x, lengths, int(seq_axis), int(batch_axis))
