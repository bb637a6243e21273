"""Resizing."""

from coreml_reference import rules
from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.resizing import linear, nearest, scaled_sizes
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer, load_check

# The two layers' modes, by MIL's names.
_MODES = {
    "DEFAULT": "DEFAULT",
    "ALIGN_CORNERS_TRUE": "STRICT_ALIGN_CORNERS",
    "ALIGN_CORNERS_FALSE": "UNALIGN_CORNERS",
    "STRICT_ALIGN_ENDPOINTS_MODE": "STRICT_ALIGN_CORNERS",
    "ALIGN_ENDPOINTS_MODE": "ALIGN_CORNERS",
    "UPSAMPLE_MODE": "DEFAULT",
    "ROI_ALIGN_MODE": "OFFSET_CORNERS",
}


@load_check("upsample")
def _check_upsample(p: Message) -> None:
    aligned = choice(p, "linearUpsampleMode") != "DEFAULT"
    rules.LAYER_PARAMETERS.require(
        aligned or not p.fractionalScalingFactor, "a fractional factor needs an align_corners mode"
    )
    rules.LAYER_PARAMETERS.require(
        not aligned or choice(p, "mode") == "BILINEAR", "nearest has no align_corners mode"
    )


@layer("upsample", min_rank=3)
def _upsample(p: Message, x: Array) -> Array:
    sizes = scaled_sizes(x, p.fractionalScalingFactor or p.scalingFactor or (1, 1))
    if choice(p, "mode") == "NN":
        return nearest(x, sizes)
    return linear(x, sizes, _MODES[choice(p, "linearUpsampleMode")])


@layer("resizeBilinear", min_rank=3)
def _resize_bilinear(p: Message, x: Array) -> Array:
    return linear(x, p.targetSize or (1, 1), _MODES[choice(p.mode, "samplingMethod")])
