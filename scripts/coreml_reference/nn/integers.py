"""Note the integers of a neural network that fp16 would round.

The format stores no types, so a value counts as an integer by where it comes from. One that only
feeds float arithmetic is left alone, as it loses no more than a float does.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from coreml_reference import risks
from coreml_reference.arrays import Array, Message

# Up to here fp16 holds every integer.
_EXACT = 2048
# A whole constant past this is a float, such as a mask's fill.
_LARGEST = 2**24
_COMPARISONS = {"equal", "notEqual", "lessThan", "lessEqual", "greaterThan", "greaterEqual"}
# The last result of these layers is an integer, whatever they are given.
_SOURCES = _COMPARISONS | {"argMax", "argMin", "argSort", "topK", "whereNonZero", "getShape"}
# Rounding an operand of these layers gives another answer, not a near one.
_DISCRETE = _COMPARISONS | {"modBroadcastable", "floorDivBroadcastable"}
# For each layer that takes indices, the input that holds them.
_INDEX_INPUTS = {
    "gather": 1, "gatherAlongAxis": 1, "gatherND": 1,
    "scatter": 1, "scatterAlongAxis": 1, "scatterND": 1,
    "embedding": 0, "embeddingND": 0, "oneHot": 0,
}  # fmt: skip


class Integers:
    """These are the values of one prediction that hold integers."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        self._names = {name for name, value in inputs.items() if value.dtype == np.int32}

    def follow(
        self, kind: str, layer: Message, inputs: Sequence[Array], results: Sequence[Array]
    ) -> None:
        from_integers = self._names.issuperset(layer.input)
        if kind in _INDEX_INPUTS:
            _note_rounded(inputs[_INDEX_INPUTS[kind]])
        elif kind in _DISCRETE and from_integers:
            _note_rounded(*inputs)
        for name, result in zip(layer.output, results, strict=True):
            is_source = kind in _SOURCES and name == layer.output[-1]
            if is_source or (from_integers and _is_whole(result)):
                self._names.add(name)
            else:
                self._names.discard(name)

    def note_output(self, name: str, value: Array, feature: Message) -> None:
        declared = feature.multiArrayType
        if name in self._names or declared.dataType == declared.INT32:
            _note_rounded(value)


def _is_whole(value: Array) -> bool:
    return bool(np.all(value == np.trunc(value)) and np.all(np.abs(value) <= _LARGEST))


def _note_rounded(*values: Array) -> None:
    for value in values:
        large = value[np.abs(value) > _EXACT]
        risks.NETWORK_INTEGERS.note(np.any(large.astype(np.float16) != large))
