"""Compare predictions with torch's results: shape, values and kind of dtype."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from coreml_conformance.cells import Cell
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging.capture import Model, outputs
from coreml_conformance.judging.inputs import Run
from coreml_reference.arrays import Array

PROBES = 8


@dataclass(frozen=True)
class Tolerance:
    """How far a float may be off: the sum of these. Ints and bools must be equal."""

    absolute: float = 0.0
    relative: float = 0.0
    # A share of the largest finite magnitude in the expected output.
    of_largest: float = 0.0
    # Whatever torch's own result, of any dtype, moves by when the inputs move by this share.
    rounding: float = 0.0

    def allowed(self, expected: Array) -> Array:
        if expected.dtype.kind != "f":
            return np.zeros(expected.shape)
        sizes: Array = np.where(np.isfinite(expected), np.abs(expected), 0).astype(np.float64)
        return self.relative * sizes + (
            self.absolute + self.of_largest * float(sizes.max(initial=0))
        )


DEFAULT_TOLERANCES = {
    "fp32": Tolerance(absolute=1e-5, relative=1e-4, of_largest=1e-5),
    "fp16": Tolerance(absolute=2e-3, relative=4e-3, of_largest=4e-3, rounding=2.0**-10),
}


def as_array(tensor: torch.Tensor) -> Array:
    """Core ML has no rank 0."""
    return np.atleast_1d(tensor.numpy(force=True))


def compare(
    actual: Sequence[Array],
    expected: Sequence[Array],
    cell: Cell,
    tolerance: Tolerance,
    slack: Sequence[Array] | None = None,
) -> Judgement:
    if len(actual) != len(expected):
        return _wrong("shape", f"{len(actual)} outputs, torch gives {len(expected)}")
    labels = [f"output {i}: " * (len(expected) > 1) for i in range(len(expected))]
    triples = list(zip(labels, actual, expected, strict=True))
    for label, ours, torchs in triples:
        if ours.shape != torchs.shape:
            return _wrong("shape", f"{label}shape {ours.shape}, torch gives {torchs.shape}")
    for i, (label, ours, torchs) in enumerate(triples):
        allowed = tolerance.allowed(torchs) + (slack[i] if slack else 0)
        if cell.has_fp16_outputs and torchs.dtype.kind == "f":
            allowed = np.maximum(allowed, _fp16_rounding(torchs))
        if problem := value_difference(ours, torchs, allowed, "torch"):
            return _wrong("values", label + problem)
    for label, ours, torchs in triples:
        # A neuralnetwork computes in floats only, and no model has bool outputs.
        has_dtype = cell.convert_to == "mlprogram" and torchs.dtype != bool
        if has_dtype and (ours.dtype.kind == "f") != (torchs.dtype.kind == "f"):
            return _wrong("dtype", f"{label}dtype {ours.dtype}, torch gives {torchs.dtype}")
    return Judgement(Kind.RIGHT)


def _fp16_rounding(expected: Array) -> Array:
    """How far an output of type fp16 must be off. This excuses no overflow to infinity."""
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.abs(expected.astype(np.float16).astype(np.float64) - expected)
    return np.where(np.isfinite(error), error, 0)


def value_difference(actual: Array, expected: Array, allowed: Array, source: str) -> str:
    """Empty if two arrays of one shape agree. An infinity or a NaN matches only itself."""
    with np.errstate(invalid="ignore"):
        near = np.abs(actual.astype(np.float64) - expected) <= allowed
    off = ~(near | (actual == expected) | (np.isnan(actual) & np.isnan(expected)))
    if not off.any():
        return ""
    first = np.unravel_index(off.argmax(), off.shape)
    return (
        f"{off.sum()} of {off.size} values differ: at {list(map(int, first))} "
        f"it is {actual[first]!s}, {source} gives {expected[first]!s}"
    )


def rounding_slack(model: Model, run: Run, expected: Sequence[Array], share: float) -> list[Array]:
    """What rounding explains: a quotient near a whole number, a difference of near equals."""
    generator = torch.Generator().manual_seed(0)

    def nudged(tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor
        signs = torch.randint(2, tensor.shape, generator=generator) * 2 - 1
        return tensor * (1 + share * signs).to(tensor.dtype)

    slack = [np.zeros(array.shape) for array in expected]
    for _ in range(PROBES):
        try:
            moved = map(as_array, outputs(model, tuple(map(nudged, run))))
        except Exception:  # the nudge left the model's domain, which explains nothing
            continue
        for most, before, after in zip(slack, expected, moved, strict=False):
            if before.shape == after.shape:
                with np.errstate(invalid="ignore"):
                    move = np.abs(after.astype(np.float64) - before)
                # Doubled, because the model's own ops round too.
                np.maximum(most, 2 * np.where(np.isfinite(move), move, 0), out=most)
    return slack


def _wrong(aspect: str, message: str) -> Judgement:
    return Judgement(Kind.WRONG, message, aspect)
