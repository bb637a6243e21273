"""What the sweeps read off a converted model, and the backends that differ most."""

import os
from pathlib import Path

from harness import BACKENDS, cells

MLPROGRAM_FP16 = [("mlprogram", "fp16")]


def both_formats(*frontends):
    """Like `cells` without mlprogram fp32, which has fp16's ops, unless SWEEP_CELLS=all."""
    if os.environ.get("SWEEP_CELLS") == "all":
        return cells(*frontends)
    return cells(*frontends, backends=[each for each in BACKENDS if each != ("mlprogram", "fp32")])


def operations(mlmodel):
    """The types of a model's ops, without constants and casts."""
    spec = mlmodel.get_spec()
    if spec.HasField("neuralNetwork"):
        return [layer.WhichOneof("layer") for layer in spec.neuralNetwork.layers]
    (block,) = spec.mlProgram.functions["main"].block_specializations.values()
    return [op.type for op in block.operations if op.type not in ("const", "cast")]


def size_in_bytes(mlprogram):
    files = [path for path in Path(mlprogram.package_path).rglob("*") if path.is_file()]
    return sum(path.stat().st_size for path in files)
