"""Resizing."""

from coreml_reference import risks
from coreml_reference.arrays import Array, Message
from coreml_reference.kernels.resizing import linear, nearest, scaled_sizes
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer

# The two layers' modes, by MIL's names.
_MODES = {
    "DEFAULT": "default",
    "ALIGN_CORNERS_TRUE": "strict_align_corners",
    "ALIGN_CORNERS_FALSE": "unalign_corners",
    "STRICT_ALIGN_ENDPOINTS_MODE": "strict_align_corners",
    "ALIGN_ENDPOINTS_MODE": "align_corners",
    "UPSAMPLE_MODE": "default",
    "ROI_ALIGN_MODE": "offset_corners",
}


@layer("upsample")
def _upsample(p: Message, x: Array) -> Array:
    sizes = scaled_sizes(x, p.fractionalScalingFactor or p.scalingFactor or (1, 1))
    if choice(p, "mode") == "NN":
        return nearest(x, sizes)
    return linear(x, sizes, _MODES[choice(p, "linearUpsampleMode")])


@layer("resizeBilinear")
def _resize_bilinear(p: Message, x: Array) -> Array:
    risks.BILINEAR_RANK_3.note(x.ndim == 3)
    return linear(x, p.targetSize or (1, 1), _MODES[choice(p.mode, "samplingMethod")])
