"""Branches and loops."""

from collections.abc import Callable

from coreml_reference.arrays import Array
from coreml_reference.mil.registry import op

_Block = Callable[..., list[Array]]


@op()
def cond(pred: Array, blocks: list[_Block]) -> list[Array]:
    if_true, if_false = blocks
    return if_true() if pred else if_false()


@op()
def while_loop(loop_vars: list[Array], blocks: list[_Block]) -> list[Array]:
    condition, body = blocks
    while condition(*loop_vars)[0]:
        loop_vars = body(*loop_vars)
    return loop_vars
