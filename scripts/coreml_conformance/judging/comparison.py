"""Compare predictions with torch's results: shape, values and kind of dtype."""

from collections.abc import Sequence

import numpy as np
import torch

from coreml_conformance.cells import Cell
from coreml_conformance.judgement import Judgement, Kind
from coreml_conformance.judging.capture import Model, outputs
from coreml_conformance.judging.inputs import Run
from coreml_reference.arrays import Array
from coreml_reference.tolerances import Perturbation, Tolerance, fp16_cast_error


def as_array(tensor: torch.Tensor) -> Array:
    """A scalar gets the shape (1,), because Core ML has no rank 0."""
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
            allowed = np.maximum(allowed, fp16_cast_error(torchs))
        if problem := value_difference(ours, torchs, allowed, "torch"):
            return _wrong("values", label + problem)
    for label, ours, torchs in triples:
        # A neuralnetwork computes in floats only, and no model has bool outputs.
        has_dtype = cell.convert_to == "mlprogram" and torchs.dtype != bool
        if has_dtype and (ours.dtype.kind == "f") != (torchs.dtype.kind == "f"):
            return _wrong("dtype", f"{label}dtype {ours.dtype}, torch gives {torchs.dtype}")
    return Judgement(Kind.RIGHT)


def value_difference(actual: Array, expected: Array, allowed: Array, source: str) -> str:
    """Describe how two arrays differ, or return "". An infinity or a NaN matches only itself."""
    with np.errstate(invalid="ignore"):
        near = np.abs(actual.astype(np.float64) - expected) <= allowed
    off = ~(near | (actual == expected) | (np.isnan(actual) & np.isnan(expected)))
    return described(actual, expected, off, source) if off.any() else ""


def described(actual: Array, expected: Array, off: Array, source: str) -> str:
    """Count the values that `off` marks, and show the first."""
    first = np.unravel_index(off.argmax(), off.shape)
    return (
        f"{off.sum()} of {off.size} values differ: at {list(map(int, first))} "
        f"it is {actual[first]!s}, {source} gives {expected[first]!s}"
    )


def perturbed_outputs(model: Model, run: Run, factors: Perturbation) -> list[Array]:
    """Run the model eagerly on slightly different floats, for `rounding_slack`."""
    perturbed = tuple(
        x * torch.from_numpy(factors(x.shape)).to(x.dtype) if x.is_floating_point() else x
        for x in run
    )
    try:
        return list(map(as_array, outputs(model, perturbed)))
    except Exception:  # The inputs have left the model's domain, which explains nothing.
        return []


def _wrong(aspect: str, message: str) -> Judgement:
    return Judgement(Kind.WRONG, message, aspect)
