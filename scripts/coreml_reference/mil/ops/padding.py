"""Padding and cropping."""

from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, ints, pairs
from coreml_reference.kernels import layout, padding
from coreml_reference.mil.registry import FLOAT, Operand, load_check, op


@load_check("pad")
def _check_pad(inputs: dict[str, Operand]) -> None:
    shape, amounts = inputs["x"].type.shape, inputs["pad"].value
    mode = str(inputs["mode"].value) if "mode" in inputs else "constant"
    rules.PAD_ARGUMENTS.require(
        "constant_val" not in inputs or inputs["constant_val"].value is not None,
        "the fill is not a constant",
    )
    if amounts is None:
        padding.check_pad(shape, [], mode)
        padding.check_dynamic_pad(len(shape), mode)
    else:
        rules.PAD_ARGUMENTS.require(amounts.ndim == 1 and amounts.size % 2 == 0, f"{amounts}")
        padding.check_pad(shape, pairs(amounts), mode)


@op(types=FLOAT, alike=("x", "constant_val"))
def pad(x: Array, pad: Array, mode: str = "constant", constant_val: float = 0.0) -> Array:
    return padding.pad(x, pairs(pad), mode, constant_val)


@op(types=FLOAT)
def crop(x: Array, crop_height: ArrayLike, crop_width: ArrayLike) -> Array:
    return layout.crop(x, pairs(ints(crop_height) + ints(crop_width)))
