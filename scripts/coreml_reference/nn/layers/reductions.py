"""Reductions, scans and sorts."""

from functools import partial

from coreml_reference.arrays import Array, Message, ints
from coreml_reference.kernels import reductions
from coreml_reference.nn.registry import layer

_LAYERS = {
    "reduceSum": "sum", "reduceMean": "mean", "reduceProd": "prod",
    "reduceMax": "max", "reduceMin": "min", "reduceL1": "l1_norm", "reduceL2": "l2_norm",
    "reduceSumSquare": "sum_square", "reduceLogSum": "log_sum", "reduceLogSumExp": "log_sum_exp",
}  # fmt: skip


def _reduce(name: str, p: Message, x: Array) -> Array:
    axes = None if p.reduceAll else tuple(p.axes)
    result: Array = reductions.REDUCTIONS[name](x, axis=axes, keepdims=p.keepDims)
    return result


def _arg_extreme(largest: bool, p: Message, x: Array) -> Array:
    return reductions.arg_extreme(x, p.axis, largest=largest, keepdims=not p.removeDim)


for _layer, _name in _LAYERS.items():
    layer(_layer)(partial(_reduce, _name))
layer("argMax")(partial(_arg_extreme, True))
layer("argMin")(partial(_arg_extreme, False))
layer("argSort")(lambda p, x: reductions.argsort(x, p.axis, ascending=not p.descending))


@layer("cumSum")
def _cumsum(p: Message, x: Array, axis: Array | None = None) -> Array:
    along = p.axis if axis is None else ints(axis)[0]
    return reductions.cumsum(x, along, exclusive=p.excludeFinalSum, reverse=p.reverse)


@layer("topK")
def _top_k(p: Message, x: Array, k: Array | None = None) -> tuple[Array, Array]:
    return reductions.top_k(x, p.K if k is None else ints(k)[0], p.axis, ascending=p.useBottomK)
