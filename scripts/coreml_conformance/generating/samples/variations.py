"""Vary a sample as users do and torch's tests seldom do. A variation that cannot gives None."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from coreml_conformance.cases import PLAIN
from coreml_conformance.generating.samples import signatures
from coreml_conformance.generating.samples.calls import Call, Slot, leaves_of, mapped
from coreml_conformance.generating.samples.operands import Operand
from coreml_conformance.generating.samples.plausibility import InvalidSample
from coreml_conformance.generating.samples.snippets import Snippet
from coreml_conformance.generating.samples.writes import Write

_AXES = {"dim", "dims", "dim0", "dim1", "dim2", "dimension", "axis", "start_dim", "end_dim"}
_AXES |= {"source", "destination"}
_OFFSETS = {"offset", "diagonal", "shifts", "start", "end", "index", "k"}
# Switches that choose how torch computes, or that train.
_NOT_FOR_INFERENCE = {"inplace", "training", "train", "sparse", "sparse_grad", "non_blocking"}
_NOT_FOR_INFERENCE |= {"scale_grad_by_freq", "copy", "implicit", "cudnn_enable", "cudnn_enabled"}
_NOT_FOR_INFERENCE |= {"requires_grad", "pin_memory"}
SWITCH = "flip-"


def names(call: Call) -> list[str]:
    """List the variations that may apply to a call."""
    defaults = signatures.defaults(call.function)
    switches = sorted({key for key in defaults if type(defaults[key]) is bool} - _NOT_FOR_INFERENCE)
    return [*_VARIATIONS, *(SWITCH + name for name in switches)]


def vary(call: Call, variation: str) -> Call:
    if variation not in names(call):
        raise InvalidSample(f"{variation!r} is not one of the variations: {', '.join(names(call))}")
    switch = functools.partial(_flipped, name=variation.removeprefix(SWITCH))
    if (varied := _VARIATIONS.get(variation, switch)(call)) is None:
        raise InvalidSample(f"the variation {variation!r} changes nothing in this sample")
    return varied


def optional_slots(call: Call) -> list[Slot]:
    """List the arguments that could be left out next, without making it another op."""
    slots: list[Slot] = list(call.kwargs)
    last = len(call.args) - 1
    is_second_operand = last == 1 and (
        isinstance(call.args[1], Operand) or call.function.endswith("__")
    )
    if last > 0 and not is_second_operand:
        slots.append(last)
    return [slot for slot in slots if not call.names(slot) & {"mode", "rounding_mode"}]


def without_defaults(call: Call) -> Call | None:
    """Drop the keywords that only repeat the default."""
    defaults = signatures.defaults(call.function)
    kwargs = {
        key: value
        for key, value in call.kwargs.items()
        if key not in defaults or _typed(value) != _typed(defaults[key])
    }
    return replace(call, kwargs=kwargs) if len(kwargs) < len(call.kwargs) else None


def _others(call: Call) -> list[Operand]:
    return [each for each in call.operands if not each.is_primary and each.shape]


def _with_parameters(call: Call, is_parameter: bool) -> Call | None:
    moved = [each for each in _others(call) if each.is_parameter != is_parameter]
    if not moved:
        return None
    return call.map_operands(
        lambda each: replace(each, is_parameter=is_parameter) if each in moved else each
    )


def _constants(call: Call) -> Call | None:
    """The converter computes such a call itself, by other code than the model runs."""
    if isinstance(call, Write) or not call.primary:
        return None
    return call.map_operands(lambda each: replace(each, is_parameter=True))


def _transposed(call: Call) -> Call | None:
    primary = call.primary
    if isinstance(call, Write) or not primary or len(primary.shape) < 2:
        return None
    turned = primary.with_value(primary.value.transpose(0, -1).contiguous())
    return replace(call.replacing(primary, turned), between_transposes=True)


def _defaults(call: Call) -> Call | None:
    for slot in optional_slots(call):
        with contextlib.suppress(InvalidSample):
            Snippet.of(shorter := call.without(slot))
            return _defaults(shorter) or shorter
    return None


def _with_numbers(call: Call, named: set[str] | None, change: Callable[[Any], Any]) -> Call | None:
    """Change the numbers in the arguments so named, or in all."""
    varied = call
    for slot, value in call.arguments():
        if named is None or call.names(slot) & named:
            new = mapped(lambda n: change(n) if type(n) in (int, float) else n, value)
            if list(map(_typed, leaves_of(new))) != list(map(_typed, leaves_of(value))):
                varied = varied.with_argument(slot, new)
    return None if varied is call else varied


def _typed(leaf: Any) -> tuple[type, Any]:
    return type(leaf), leaf


def _negative_axes(call: Call) -> Call | None:
    rank = len(call.primary.shape) if call.primary else 0
    return _with_numbers(call, _AXES, lambda axis: axis - rank if axis >= 0 else axis)


def _whole(number: float) -> float:
    return round(number) if math.isfinite(number) and abs(number) >= 0.5 else number


def _second_operand(call: Call) -> Operand | None:
    """Return the other input that has the primary operand's dtype, if there is just one."""
    dtype = call.primary and call.primary.value.dtype
    alike = [each for each in _others(call) if each.value.dtype == dtype and not each.is_parameter]
    return alike[0] if len(alike) == 1 else None


def _scalar(call: Call, number: float) -> Call | None:
    other = _second_operand(call)
    return call.replacing(other, number) if other else None


def _mixed(call: Call) -> Call | None:
    other = _second_operand(call)
    if other is None or other.value.is_floating_point():
        return None
    return call.replacing(other, other.with_value(other.value.float()).patterned())


def _with_special_values(call: Call, *numbers: float) -> Call | None:
    """Put each number into the primary operand only once, so that no values tie."""
    primary = call.primary
    if not primary or not primary.value.is_floating_point() or primary.value.numel() < 4:
        return None
    values = primary.value.flatten().clone()
    values[[1, -1][: len(numbers)]] = torch.tensor(numbers, dtype=values.dtype)
    return call.replacing(primary, primary.with_value(values.reshape(primary.shape)))


def _with_pairs(call: Call, numbers: tuple[float, ...]) -> Call | None:
    """Let an elementwise op's two operands meet in each pair of these that gives no NaN."""
    first, second = call.primary, _second_operand(call)
    if not (first and second and first.value.is_floating_point()):
        return None

    def paired(pairs: list[tuple[float, ...]]) -> Call:
        x, y = torch.tensor(list(zip(*pairs, strict=True)), dtype=first.value.dtype)
        return call.replacing(first, first.with_value(x)).replacing(second, second.with_value(y))

    def is_defined(pair: tuple[float, ...]) -> bool:
        with contextlib.suppress(InvalidSample):
            return bool(Snippet.of(paired([pair, pair])).results[0].shape == (2,))
        return False

    if not is_defined((2.5, 2.5)):  # It is not elementwise.
        return None
    return paired(list(filter(is_defined, itertools.product(numbers, repeat=2))))


def _flipped(call: Call, name: str) -> Call | None:
    if any(name in call.names(slot) for slot, _ in call.arguments()):
        return None
    return call.with_argument(name, not signatures.defaults(call.function)[name])


_VARIATIONS: dict[str, Callable[[Call], Call | None]] = {
    PLAIN: lambda call: call,
    "parameters": functools.partial(_with_parameters, is_parameter=True),
    "inputs": functools.partial(_with_parameters, is_parameter=False),
    "constants": _constants,
    "transposed": _transposed,
    "defaults": _defaults,
    "negative-axes": _negative_axes,
    "negative-offsets": lambda call: _with_numbers(call, _OFFSETS, lambda number: -abs(number)),
    "ints": lambda call: _with_numbers(call, None, _whole),
    "int-scalar": functools.partial(_scalar, number=3),
    "float-scalar": functools.partial(_scalar, number=1.5),
    # Passes remove some ops with these.
    "zero-scalar": functools.partial(_scalar, number=0),
    "one-scalar": functools.partial(_scalar, number=1),
    "mixed": _mixed,
    "zeros": lambda call: _with_special_values(call, 0.0),
    "infinities": lambda call: _with_special_values(call, -math.inf, math.inf),
    "paired-zeros": lambda call: _with_pairs(call, (0.0, 1.0, -1.0, 2.5, -2.5)),
    "paired-infinities": lambda call: _with_pairs(call, (-math.inf, math.inf, 0.0, 2.5, -2.5)),
}
