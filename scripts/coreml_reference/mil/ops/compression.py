"""Quantized activations, and weights that are quantized, palettized or sparse."""

from math import prod

import numpy as np

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Index, ints
from coreml_reference.kernels.elementwise import round_to_even
from coreml_reference.kernels.packing import unpack
from coreml_reference.kernels.shapes import axis_of, per_channel, require, sizes
from coreml_reference.mil.registry import Call, load_check, op

_ZERO = np.zeros((), np.float32)
_PALETTE_BITS = {2**bits: bits for bits in (1, 2, 4, 6, 8)}

op("constexpr_cast")(lambda source_val, output_dtype: source_val.astype(np.float32))


@load_check("quantize", "dequantize")
def _check_quantization(call: Call) -> None:
    scale = call.shape("scale")
    zero_point = call.shape("zero_point") if "zero_point" in call.inputs else scale
    require(
        scale == zero_point and len(scale) == ("axis" in call.inputs),
        f"a scale {scale} and a zero point {zero_point}: scalars, or vectors with an axis",
    )
    if call.type == "quantize" and "zero_point" in call.inputs:
        dtype = call.operand("zero_point").type.dtype
        rules.OPERAND_TYPES.require(dtype == call.text("output_dtype"), f"zero_point is {dtype}")


@op()
def quantize(
    input: Array, scale: Array, output_dtype: str, zero_point: Array = _ZERO, axis: int = 0
) -> Array:
    scale, zero_point = (
        per_channel(v.astype(np.float32), input, axis) for v in (scale, zero_point)
    )
    held = np.iinfo(output_dtype)
    return np.asarray(
        np.clip(round_to_even(input / scale) + zero_point, held.min, held.max), output_dtype
    )


@op()
def dequantize(input: Array, scale: Array, zero_point: Array = _ZERO, axis: int = 0) -> Array:
    step, zero_point = (per_channel(v.astype(np.float32), input, axis) for v in (scale, zero_point))
    return np.asarray((input - zero_point) * step, scale.dtype)


@op()
def constexpr_affine_dequantize(
    quantized_data: Array, zero_point: Array, scale: Array, axis: int
) -> Array:
    return dequantize(quantized_data, scale, zero_point, axis)


def _blocks(shape: tuple[int, ...], counts: tuple[int, ...]) -> Index:
    """Find the block that each element lies in, when the axes are cut into `counts` blocks."""
    require(
        len(shape) == len(counts)
        and all(m and n % m == 0 for n, m in zip(shape, counts, strict=True)),
        f"{counts} blocks do not divide the shape {shape}",
    )
    return np.ix_(*(np.arange(n) * m // max(n, 1) for n, m in zip(shape, counts, strict=True)))


@op()
def constexpr_blockwise_shift_scale(
    data: Array, scale: Array, offset: Array | None = None
) -> Array:
    block, steps = _blocks(data.shape, scale.shape), data.astype(np.float32)
    if offset is not None:
        require(offset.shape == scale.shape, f"offsets {offset.shape} for scales {scale.shape}")
        steps -= offset[block]
    return np.asarray(steps * scale[block], scale.dtype)


def _unpacked(packed: Array, bits: int, shape: Array) -> Array:
    """Before iOS 18, indices and masks are bytes, and an input of its own gives their shape."""
    wanted = sizes(ints(shape))
    require(packed.size == -(-prod(wanted) * bits // 8), f"{packed.size} bytes for {wanted}")
    return unpack(packed.tobytes(), bits, prod(wanted), "little").reshape(wanted)


@load_check("constexpr_lut_to_dense", "constexpr_lut_to_sparse")
def _check_palette(call: Call) -> None:
    if call.opset >= 18:
        indices = call.operand("indices" if "indices" in call.inputs else "indices_nonzero_data")
        bits, shape = int(indices.type.dtype.removeprefix("uint")), call.shape("lut")
        require(shape[-2:-1] == (2**bits,), f"a table {shape} for indices of {bits} bits")
        if call.operand("lut").compressed and shape[-1] != 1:
            along = call.value("vector_axis", 0)
            grouped = (axis for axis, groups in enumerate(shape[:-2]) if groups != 1)
            risks.QUANTIZED_VECTOR_PALETTE.note(
                any(along not in (axis, axis - len(shape[:-2])) for axis in grouped)
            )


@op()
def constexpr_lut_to_dense(
    indices: Array, lut: Array, shape: Array | None = None, vector_axis: int | None = None
) -> Array:
    if shape is not None:
        require(lut.size in _PALETTE_BITS, f"a table of {lut.size} values")
        return np.asarray(lut[_unpacked(indices, _PALETTE_BITS[lut.size], shape)])
    vectors = lut[(*_blocks(indices.shape, lut.shape[:-2]), indices)]
    require(vector_axis is not None or lut.shape[-1] == 1, "vectors need a vector_axis")
    axis = axis_of(vector_axis or 0, indices.ndim)
    dense = [size * (lut.shape[-1] if at == axis else 1) for at, size in enumerate(indices.shape)]
    return np.moveaxis(vectors, -1, axis + 1).reshape(dense)


@op()
def constexpr_sparse_to_dense(
    nonzero_data: Array, mask: Array, shape: Array | None = None
) -> Array:
    places = (mask if shape is None else _unpacked(mask, 1, shape)) != 0
    require(
        places.sum() == nonzero_data.size, f"{nonzero_data.size} values for {places.sum()} places"
    )
    dense = np.zeros(places.shape, nonzero_data.dtype)
    dense[places] = nonzero_data
    return dense


@op()
def constexpr_lut_to_sparse(
    indices_mask: Array, indices_nonzero_data: Array, lut: Array, vector_axis: int | None = None
) -> list[Array]:
    indices = constexpr_sparse_to_dense(indices_nonzero_data, indices_mask)
    dense = constexpr_lut_to_dense(indices, lut, vector_axis=vector_axis)
    mask = np.repeat(indices_mask, lut.shape[-1], int(vector_axis or 0))
    return [mask, dense[mask != 0]]


@op()
def constexpr_sparse_blockwise_shift_scale(
    data_mask: Array, nonzero_data: Array, scale: Array, offset: Array | None = None
) -> list[Array]:
    data = constexpr_sparse_to_dense(nonzero_data, data_mask)
    return [data_mask, constexpr_blockwise_shift_scale(data, scale, offset)[data_mask != 0]]
