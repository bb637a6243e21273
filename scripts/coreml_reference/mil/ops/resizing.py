"""Resizing and resampling."""

from typing import Any

import numpy as np

from coreml_reference import limits, risks
from coreml_reference.arrays import Array, ints
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.resizing import linear, nearest, nearest_centred, sample, scaled_sizes
from coreml_reference.kernels.shapes import require
from coreml_reference.mil.registry import arithmetic_op


@arithmetic_op()
def upsample_nearest_neighbor(
    x: Array, scale_factor_height: float = 1, scale_factor_width: float = 1
) -> Array:
    risks.FRACTIONAL_NEAREST.note(scale_factor_height % 1 or scale_factor_width % 1)
    return nearest(x, scaled_sizes(x, (scale_factor_height, scale_factor_width)))


@arithmetic_op()
def resize_nearest_neighbor(x: Array, target_size_height: int, target_size_width: int) -> Array:
    risks.NEAREST_TO_SIZE.note()
    return nearest(x, ints([target_size_height, target_size_width]))


@arithmetic_op()
def upsample_bilinear(
    x: Array,
    scale_factor_height: float = 1,
    scale_factor_width: float = 1,
    align_corners: bool = True,
    half_pixel_centers: bool | None = None,
) -> Array:
    if align_corners and half_pixel_centers:
        raise UnsupportedOp("upsample_bilinear (align_corners with half_pixel_centers)")
    unaligned = "unalign_corners" if half_pixel_centers is None or half_pixel_centers else "default"
    sizes = scaled_sizes(x, (scale_factor_height, scale_factor_width))
    return linear(x, sizes, "strict_align_corners" if align_corners else unaligned)


@arithmetic_op()
def resize_bilinear(
    x: Array,
    target_size_height: int = 1,
    target_size_width: int = 1,
    sampling_mode: str = "default",
) -> Array:
    risks.BILINEAR_RANK_3.note(x.ndim == 3 and sampling_mode != "unalign_corners")
    return linear(x, ints([target_size_height, target_size_width]), sampling_mode)


@arithmetic_op()
def resize(
    x: Array,
    shape: Array,
    resized_dims: int,
    interpolation_mode: str = "linear",
    sampling_mode: str = "default",
) -> Array:
    count = int(resized_dims)
    require(count <= len(shape) <= x.ndim, f"it takes {count} sizes of {shape} for {x.shape}")
    wanted = ints(shape)[len(shape) - count :]
    risks.RESIZE_INHERITED.note(0 in wanted)
    sizes = [new or old for new, old in zip(wanted, x.shape[x.ndim - count :], strict=True)]
    if interpolation_mode == "linear":
        return linear(x, sizes, sampling_mode)
    if sampling_mode != "default":
        raise UnsupportedOp(f"resize (nearest neighbour with {sampling_mode})")
    return nearest_centred(x, sizes)


@arithmetic_op()
def resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Array:
    points: Array = coordinates.astype(np.float32)
    if coordinates_mode != "unnormalized":
        unit = points if coordinates_mode == "normalized_zero_to_one" else (points + 1) / 2
        extent = np.array(x.shape[:1:-1], np.float32)
        points = unit * (extent - 1) if align_corners else unit * extent - 0.5
    return sample(x, points, sampling_mode, padding_mode, padding_value)


@arithmetic_op()
def affine(
    x: Array, transform_matrix: Array, output_height: int, output_width: int, **sampling: Any
) -> Array:
    require(len(transform_matrix) in (1, len(x)), f"{len(transform_matrix)} matrices for {x.shape}")
    if not sampling["align_corners"] or sampling["padding_value"]:
        raise UnsupportedOp("affine (unaligned corners, or a padding value)")
    limits.check_size((len(x), output_height, output_width, 3))
    columns, rows = np.meshgrid(*(np.linspace(-1, 1, n) for n in (output_width, output_height)))
    grid = np.stack([columns, rows, np.ones_like(rows)], -1)
    points = grid @ transform_matrix.reshape(-1, 1, 2, 3).swapaxes(-1, -2)
    return resample(x, np.broadcast_to(points, (len(x), *points.shape[1:])), **sampling)
