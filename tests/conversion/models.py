"""What the sweeps read off a converted model."""

from pathlib import Path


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
