"""Max, average and L2 pooling."""

from functools import partial

from numpy.typing import ArrayLike

from coreml_reference import rules
from coreml_reference.arrays import Array, Pads, ints, pairs
from coreml_reference.kernels import pooling
from coreml_reference.kernels.windows import same_pads
from coreml_reference.mil.registry import OPS, Operand, float_op, load_check


@load_check("max_pool", "avg_pool", "l2_pool")
def _check_pool(inputs: dict[str, Operand]) -> None:
    rank = len(inputs["x"].type.shape) - 2
    rules.POOL_ARGUMENTS.require(1 <= rank <= 3, f"the input has rank {rank + 2}")
    given = {}
    for key in inputs.keys() - {"x"}:
        value = inputs[key].value
        rules.POOL_ARGUMENTS.require(key in OPS["avg_pool"].parameters, f"it is given {key}")
        if value is None:
            raise rules.POOL_ARGUMENTS.broken(f"{key} is not a constant")
        given[key] = value.tolist()
    for key, count, least in (
        ("kernel_sizes", rank, 1),
        ("strides", rank, 1),
        ("pad", 2 * rank, 0),
    ):
        amounts = ints(given.get(key, [least] * count))
        rules.POOL_ARGUMENTS.require(
            len(amounts) == count and min(amounts) >= least, f"{key} is {amounts} in {rank}-D"
        )
    pad_type, pads = given["pad_type"].lower(), pairs(given.get("pad", ()))
    rules.POOL_ARGUMENTS.require(
        pad_type in ("valid", "custom", "same", "same_lower"), f"pad_type is {pad_type}"
    )
    if given.get("ceil_mode"):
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
    kernel, sizes, pad_type = ints(kernel_sizes), x.shape[2:], pad_type.lower()
    steps = ints(strides) or (1,) * len(kernel)
    pads: Pads = [(0, 0)] * len(kernel)
    if pad_type == "custom":
        pads = pairs(ints(pad)) or pads
    elif pad_type != "valid":
        pads = same_pads(sizes, kernel, steps, lower=pad_type == "same_lower")
    if ceil_mode:
        pads = pooling.ceil_mode_pads(sizes, kernel, steps, pads, [any(pair) for pair in pads])
    return pooling.pool(x, kind, kernel, steps, pads, exclude_padding=exclude_padding_from_average)


float_op("max_pool")(partial(_pool, "max"))
float_op("avg_pool")(partial(_pool, "average"))
float_op("l2_pool")(partial(_pool, "l2"))
