"""Resizing and resampling."""

import numpy as np

from coreml_reference.arrays import Array, ints
from coreml_reference.errors import UnsupportedOp
from coreml_reference.kernels.resizing import linear, nearest, sample, scaled_sizes
from coreml_reference.mil.registry import float_op


@float_op()
def upsample_nearest_neighbor(
    x: Array, scale_factor_height: float = 1, scale_factor_width: float = 1
) -> Array:
    return nearest(x, scaled_sizes(x, (scale_factor_height, scale_factor_width)))


@float_op()
def resize_nearest_neighbor(x: Array, target_size_height: int, target_size_width: int) -> Array:
    return nearest(x, ints([target_size_height, target_size_width]))


@float_op()
def upsample_bilinear(
    x: Array,
    scale_factor_height: float = 1,
    scale_factor_width: float = 1,
    align_corners: bool = True,
    half_pixel_centers: bool | None = None,
) -> Array:
    if align_corners and half_pixel_centers:
        raise UnsupportedOp("upsample_bilinear (align_corners with half_pixel_centers)")
    unaligned = "UNALIGN_CORNERS" if half_pixel_centers is None or half_pixel_centers else "DEFAULT"
    sizes = scaled_sizes(x, (scale_factor_height, scale_factor_width))
    return linear(x, sizes, "STRICT_ALIGN_CORNERS" if align_corners else unaligned)


@float_op()
def resize_bilinear(
    x: Array,
    target_size_height: int = 1,
    target_size_width: int = 1,
    sampling_mode: str = "DEFAULT",
) -> Array:
    return linear(x, ints([target_size_height, target_size_width]), sampling_mode)


@float_op()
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
