"""Imports a tree's native libraries and writes an .mlpackage with them. It runs as a script."""

import importlib
import sys
import tempfile
from array import array
from pathlib import Path


def main(tree: Path) -> None:
    sys.path.insert(0, str(tree))
    storage = importlib.import_module("coremltools.libmilstoragepython")
    packages = importlib.import_module("coremltools.libmodelpackage")
    if sys.platform == "darwin":
        importlib.import_module("coremltools.libcoremlpython")
    for module in (storage, packages):
        if not Path(str(module.__file__)).is_relative_to(tree):
            sys.exit(f"{module.__name__} came from {module.__file__}, not from {tree}")

    values = array("f", range(8))
    with tempfile.TemporaryDirectory() as folder:
        model, weights = Path(folder, "model.mlmodel"), Path(folder, "weight.bin")
        model.write_bytes(b"\x08\x06")  # This Model message holds only its version.
        storage._BlobStorageWriter(str(weights)).write_float_data(values)
        path = Path(folder, "probe.mlpackage")
        package = packages.ModelPackage(str(path))
        package.setRootModel(str(model), model.name, "probe", "model")
        package.addItem(str(weights), weights.name, "probe", "weights")
        del package  # Its destructor writes the manifest.
        stored = b"".join(file.read_bytes() for file in path.rglob(weights.name))
        if not packages.ModelPackage.isValid(str(path)) or values.tobytes() not in stored:
            sys.exit("the .mlpackage that they wrote is not valid")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
