"""Branches, loops, state, and a classifier's last step."""

from collections.abc import Callable

from coreml_reference import limits, risks
from coreml_reference.arrays import Array
from coreml_reference.kernels import classification
from coreml_reference.kernels.shapes import require, single
from coreml_reference.mil.registry import Call, load_check, op

_Block = Callable[..., list[Array]]

op("classify")(
    lambda probabilities, classes: classification.classify(probabilities, classes.tolist())
)
op("read_state")(lambda input: input.copy())


@load_check("write_state")
def _check_write_state(call: Call) -> None:
    risks.STATE_SLICE_UPDATE.note(call.operand("data").origin == "slice_update")


@op()
def write_state(input: Array, data: Array) -> list[Array]:
    require(data.shape == input.shape, f"{data.shape} is written to a state of {input.shape}")
    input[...] = data
    return []


@op()
def cond(pred: Array, blocks: list[_Block]) -> list[Array]:
    if_true, if_false = blocks
    return if_true() if pred else if_false()


@op()
def while_loop(loop_vars: list[Array], blocks: list[_Block]) -> list[Array]:
    condition, body = blocks
    for _ in limits.iterations():
        if not single(condition(*loop_vars)[0]):
            break
        loop_vars = body(*loop_vars)
    return loop_vars
