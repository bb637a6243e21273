"""Padding and cropping."""

from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, ints, pairs
from coreml_reference.kernels import layout, padding
from coreml_reference.mil.registry import Call, load_check, op


@load_check("pad")
def _check_pad(call: Call) -> None:
    shape, amounts = call.shape("x"), call.operand("pad").value
    mode = call.text("mode", "constant")
    rules.PAD_ARGUMENTS.require(
        "constant_val" not in call.inputs or call.operand("constant_val").constant,
        "the fill is not a constant",
    )
    if amounts is None:
        rules.PAD_ARGUMENTS.require(
            call.shape("pad") in ((2 * len(shape),), (None,)),
            "amounts that are computed at run time do not cover every axis",
        )
        padding.check_pad(shape, [], mode)
        padding.check_dynamic_pad(len(shape), mode)
    else:
        rules.PAD_ARGUMENTS.require(amounts.ndim == 1 and amounts.size % 2 == 0, f"{amounts}")
        padding.check_pad(shape, pairs(amounts), mode)


@op()
def pad(x: Array, pad: Array, mode: str = "constant", constant_val: float = 0.0) -> Array:
    return padding.pad(x, pairs(ints(pad)), mode, constant_val)


@op()
def crop(x: Array, crop_height: ArrayLike, crop_width: ArrayLike) -> Array:
    return layout.crop(x, pairs(ints(crop_height) + ints(crop_width)))
