"""Max, average and L2 pooling."""

from functools import partial

from numpy.typing import ArrayLike

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Pads, ints, pairs
from coreml_reference.kernels import pooling
from coreml_reference.kernels.windows import same_pads
from coreml_reference.mil.registry import Call, arithmetic_op, load_check
from coreml_reference.mil.signatures import versions


@load_check("max_pool", "avg_pool", "l2_pool")
def _check_pool(call: Call) -> None:
    rank, most = len(call.shape("x")) - 2, 2 if call.type == "l2_pool" else 3
    rules.POOL_ARGUMENTS.require(1 <= rank <= most, f"the input has rank {rank + 2}")
    for key in call.inputs.keys() - {"x"}:
        rules.POOL_ARGUMENTS.require(key in versions(call.type)[15], f"it is given {key}")
        rules.POOL_ARGUMENTS.require(call.value(key) is not None, f"{key} is not a constant")
    for key, count, least in (
        ("kernel_sizes", rank, 1),
        ("strides", rank, 1),
        ("pad", 2 * rank, 0),
    ):
        amounts = ints(call.value(key, [least] * count))
        rules.POOL_ARGUMENTS.require(
            len(amounts) == count and min(amounts) >= least, f"{key} is {amounts} in {rank}-D"
        )
    pad_type, pads = call.text("pad_type"), pairs(ints(call.value("pad", ())))
    risks.POOL_SAME_LOWER.note(rank == 1 and pad_type == "same_lower")
    if call.value("ceil_mode"):
        rules.POOL_CEIL_MODE.require(
            rank < 3 and pad_type != "same" and all(before == after for before, after in pads),
            f"{rank}-D with {pad_type} padding {pads}",
        )


def _pool(
    kind: pooling.Kind,
    x: Array,
    kernel_sizes: ArrayLike,
    pad_type: str,
    strides: ArrayLike = (),
    pad: ArrayLike = (),
    ceil_mode: bool = False,
    exclude_padding_from_average: bool = False,
) -> Array:
    kernel, sizes = ints(kernel_sizes), x.shape[2:]
    steps = ints(strides) or (1,) * len(kernel)
    pads: Pads = [(0, 0)] * len(kernel)
    if pad_type == "custom":
        pads = pairs(ints(pad)) or pads
    elif pad_type != "valid":
        pads = same_pads(sizes, kernel, steps, lower=pad_type == "same_lower")
    if ceil_mode:
        pads = pooling.ceil_mode_pads(sizes, kernel, steps, pads, [any(pair) for pair in pads])
    return pooling.pool(x, kind, kernel, steps, pads, exclude_padding=exclude_padding_from_average)


arithmetic_op("max_pool")(partial(_pool, "max"))
arithmetic_op("avg_pool")(partial(_pool, "average"))
arithmetic_op("l2_pool")(partial(_pool, "l2"))
