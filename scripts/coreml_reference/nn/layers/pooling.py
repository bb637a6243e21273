"""Pooling in two and three dimensions."""

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, Pads
from coreml_reference.kernels.pooling import Kind, ceil_mode_pads, pool
from coreml_reference.kernels.windows import same_pads
from coreml_reference.nn.parameters import borders, choice, volume, volume_pads
from coreml_reference.nn.registry import layer

_KINDS: dict[str, Kind] = {"MAX": "max", "AVERAGE": "average", "L2": "l2"}


def _whole(p: Message, x: Array, rank: int) -> Array:
    return pool(x, _KINDS[choice(p, "type")], x.shape[-rank:], [1] * rank, [(0, 0)] * rank)


@layer("pooling")
def _pooling(p: Message, x: Array) -> Array:
    # The converter writes a kernel and strides of 0 here.
    if p.globalPooling:
        return _whole(p, x, 2)
    sizes, kernel, strides = x.shape[-2:], p.kernelSize or (3, 3), p.stride or (1, 1)
    rules.POOL_ARGUMENTS.require(min(*kernel, *strides) > 0, f"kernel {kernel}, strides {strides}")
    pads: Pads
    if p.HasField("same"):
        lower = choice(p.same, "asymmetryMode") == "TOP_LEFT_HEAVY"
        pads = same_pads(sizes, kernel, strides, lower=lower)
    elif p.HasField("includeLastPixel"):
        amounts = p.includeLastPixel.paddingAmounts or (0, 0)
        pads = ceil_mode_pads(sizes, kernel, strides, [(n, n) for n in amounts], [any(amounts)] * 2)
    else:
        pads = borders(p.valid.paddingAmounts)
    kind = _KINDS[choice(p, "type")]
    return pool(x, kind, kernel, strides, pads, exclude_padding=p.avgPoolExcludePadding)


@layer("pooling3d")
def _pooling3d(p: Message, x: Array) -> Array:
    kernel, strides, pads = volume(p, "kernel"), volume(p, "stride"), volume_pads(p)
    if choice(p, "paddingType") == "SAME":
        pads = same_pads(x.shape[-3:], kernel, strides)
    kind = _KINDS[choice(p, "type")]
    return pool(x, kind, kernel, strides, pads, exclude_padding=p.countExcludePadding)


layer("globalPooling3d")(lambda p, x: _whole(p, x, 3))
