"""Shapes, slices and joins."""

import numpy as np
from numpy.typing import ArrayLike

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Index, ints, pairs
from coreml_reference.kernels import layout
from coreml_reference.kernels.padding import pad_constant
from coreml_reference.kernels.shapes import broadcast_to, require
from coreml_reference.mil.registry import Call, load_check, op

op("identity")(lambda x: x)
op("transpose")(lambda x, perm: layout.transpose(x, ints(perm)))
op("expand_dims")(lambda x, axes: layout.expand_dims(x, ints(axes)))
op("squeeze")(lambda x, axes=None: layout.squeeze(x, None if axes is None else ints(axes)))
op("flatten2d")(lambda x, axis=1: layout.flatten_to_2d(x, int(axis)))
op("reverse")(lambda x, axes=None: layout.flip(x, None if axes is None else ints(axes)))
op("tile")(lambda x, reps: layout.tile(x, ints(reps)))
op("stack")(lambda values, axis: layout.stack(values, int(axis)))
op("band_part")(lambda x, lower=-1, upper=-1: layout.band_part(x, lower, upper))
op("depth_to_space")(
    lambda x, block_size: layout.depth_to_space(x, int(block_size), channels_first=False)
)
op("space_to_depth")(
    lambda x, block_size: layout.space_to_depth(x, int(block_size), channels_first=False)
)
op("pixel_shuffle")(
    lambda x, upscale_factor: layout.depth_to_space(x, int(upscale_factor), channels_first=True)
)
op("pixel_unshuffle")(
    lambda x, downscale_factor: layout.space_to_depth(x, int(downscale_factor), channels_first=True)
)


@load_check("tile")
def _check_tile(call: Call) -> None:
    reps = call.value("reps", ())
    rules.OPERAND_VALUES.require(min(reps, default=1) > 0, f"reps is {reps}")


@op()
def reshape(x: Array, shape: Array, opset: int) -> Array:
    sizes = ints(shape)
    require(
        opset >= 17 or not x.size or 0 not in sizes or len(sizes) == x.ndim,
        f"before iOS 17, a 0 in {sizes} needs an input of the same rank",
    )
    return layout.reshape_inheriting(x, sizes)


@op()
def reshape_like(
    x: Array, ref_tensors: list[Array], begins: list[int], ends: list[int], end_masks: list[bool]
) -> Array:
    require(len(ref_tensors) == len(begins) == len(ends) == len(end_masks), "its lists differ")
    parts = zip(ref_tensors, begins, ends, end_masks, strict=True)
    shapes = (ref.shape[begin : None if to_end else end] for ref, begin, end, to_end in parts)
    return layout.reshape(x, [size for shape in shapes for size in shape])


@op()
def concat(values: list[Array], axis: int, interleave: bool = False) -> Array:
    return layout.concat(values, int(axis), interleave=bool(interleave))


@load_check("split")
def _check_split(call: Call) -> None:
    risks.FLEXIBLE_SPLIT.note(None in call.shape("x"))


@op()
def split(x: Array, axis: int, num_splits: int = 0, split_sizes: ArrayLike = ()) -> list[Array]:
    parts = layout.split(x, int(axis), int(num_splits), ints(split_sizes))
    require(
        ints(split_sizes) or parts[0].shape == parts[-1].shape,
        f"{num_splits} does not divide axis {axis} of {x.shape}",
    )
    return parts


def _slices(
    x: Array,
    begin: ArrayLike,
    end: ArrayLike,
    stride: ArrayLike = (),
    begin_mask: ArrayLike = (),
    end_mask: ArrayLike = (),
    squeeze_mask: ArrayLike = (),
) -> Index:
    return layout.slices(
        x.shape, *map(ints, (begin, end, stride, begin_mask, end_mask, squeeze_mask))
    )


op("slice_by_index")(lambda x, **bounds: x[_slices(x, **bounds)])


@load_check("slice_update")
def _check_slice_update(call: Call) -> None:
    update = call.operand("update")
    computed_bounds = not (call.operand("begin").constant and call.operand("end").constant)
    # Upstream's tests run such bounds with an update that is computed and of fixed shape.
    risks.SLICE_UPDATE_BOUNDS.note(
        computed_bounds
        and None not in call.shape("x")
        and (update.constant or None in update.type.shape)
    )
    risks.SLICE_UPDATE_OFF_CPU.note(update.constant and np.any(call.value("squeeze_mask", ())))


@op()
def slice_update(x: Array, update: Array, **bounds: Array) -> Array:
    risks.SCALAR_UPDATE.note(update.ndim == 0)
    result, index = x.copy(), _slices(x, **bounds)
    result[index] = broadcast_to(update, np.shape(x[index]))
    return result


@op()
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    start = np.where(begin < 0, begin + np.array(x.shape, int), begin)
    return x[_slices(x, start, start + size, end_mask=size == -1)]


@op()
def sliding_windows(x: Array, axis: int, size: int, stride: int = 1) -> Array:
    return layout.sliding_windows(x, int(axis), int(size), int(stride))


@op()
def reverse_sequence(x: Array, lengths: Array, seq_axis: int = 0, batch_axis: int = 0) -> Array:
    return layout.reverse_sequence(x, lengths, int(seq_axis), int(batch_axis))


@op()
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Array:
    x, (rows, columns) = pad_constant(x, pairs(ints(paddings)), 0), ints(block_shape)
    batch, channels, height, width = x.shape
    require(height % rows == width % columns == 0, f"{block_shape} does not divide {x.shape}")
    cells = x.reshape(batch, channels, height // rows, rows, width // columns, columns)
    cells = np.einsum("nchiwj->ijnchw", cells)
    return np.reshape(cells, (rows * columns * batch, *cells.shape[3:]))


@op()
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Array:
    (rows, columns), (_, channels, height, width) = ints(block_shape), x.shape
    batch, rest = divmod(len(x), rows * columns)
    require(rest == 0, f"{block_shape} does not divide a batch of {len(x)}")
    cells = np.einsum("ijnchw->nchiwj", x.reshape(rows, columns, batch, *x.shape[1:]))
    whole = cells.reshape(batch, channels, height * rows, width * columns)
    return layout.crop(whole, pairs(ints(crops)))
