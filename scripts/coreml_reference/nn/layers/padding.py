"""Padding and cropping."""

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, ints, pairs
from coreml_reference.kernels import layout, padding
from coreml_reference.nn.parameters import borders
from coreml_reference.nn.registry import layer

_MODES = {"constant": "constant", "reflection": "reflect", "replication": "replicate"}


@layer("padding")
def _padding(p: Message, x: Array) -> Array:
    mode = _MODES[p.WhichOneof("PaddingType")]
    return padding.pad(x, borders(p.paddingAmounts), mode, p.constant.value)


@layer("constantPad")
def _constant_pad(p: Message, x: Array, amounts: Array | None = None) -> Array:
    if amounts is not None:
        padding.check_dynamic_pad(x.ndim, "constant")
    pads = pairs(p.padAmounts if amounts is None else ints(amounts))
    rules.PAD_ARGUMENTS.require(len(pads) == x.ndim, f"{pads} on shape {x.shape}")
    if p.padToGivenOutputSizeMode:
        pads = [
            (max(before - size, 0), max(after - size, 0))
            for size, (before, after) in zip(x.shape, pads, strict=True)
        ]
    return padding.pad(x, pads, "constant", p.value)


@layer("crop")
def _crop(p: Message, x: Array, like: Array | None = None) -> Array:
    if like is None:
        return layout.crop(x, borders(p.cropAmounts))
    axes = zip(p.offset, x.shape[-2:], like.shape[-2:], strict=True)
    return layout.crop(x, [(offset, size - kept - offset) for offset, size, kept in axes])
