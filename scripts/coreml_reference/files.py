"""Read a saved model: its protobuf, and the weight files beside it."""

import json
import os
import struct
from pathlib import Path

from coreml_reference.arrays import Message

# Ahead of each weight: a sentinel, its type, its size in bytes, and where its data starts.
_BLOB_HEADER = struct.Struct("<IIQQ")
_BLOB_SENTINEL = 0xDEADBEEF


class SavedModel:
    """An `.mlpackage` folder or an `.mlmodel` file. What is neither raises ValueError."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        spec_file = _root_model(Path(path)) if Path(path).is_dir() else Path(path)
        self.spec = _parse(spec_file)
        self._folder = spec_file.parent
        self._weight_files: dict[str, bytes] = {}

    def blob(self, file_name: str, offset: int) -> memoryview:
        """The bytes of the weight that a program refers to by file name and offset."""
        if file_name not in self._weight_files:
            file = _inside(self._folder, file_name.removeprefix("@model_path/"))
            self._weight_files[file_name] = file.read_bytes()
        data = self._weight_files[file_name]
        if offset + _BLOB_HEADER.size <= len(data):
            sentinel, _, size, start = _BLOB_HEADER.unpack_from(data, offset)
            if sentinel == _BLOB_SENTINEL and start + size <= len(data):
                return memoryview(data)[start : start + size]
        raise ValueError(f"{file_name} is damaged: it has no weight at offset {offset}")


def _root_model(package: Path) -> Path:
    try:
        manifest = json.loads((package / "Manifest.json").read_bytes())
        entry = manifest["itemInfoEntries"][manifest["rootModelIdentifier"]]
        return _inside(package / "Data", entry["path"])
    except (FileNotFoundError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise ValueError(f"{package} is not an .mlpackage: no valid Manifest.json") from error


def _inside(folder: Path, name: str) -> Path:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"the model refers to a file outside itself: {name}")
    return folder / name


def _parse(file: Path) -> Message:
    data = file.read_bytes()
    # Importing coremltools takes seconds, so it waits until there is something to parse.
    from coremltools.proto import Model_pb2
    from google.protobuf.message import DecodeError

    try:
        spec = Model_pb2.Model.FromString(data)
    except DecodeError as error:
        raise ValueError(f"{file} is not a Core ML model") from error
    if spec.WhichOneof("Type") is None:
        raise ValueError(f"{file} is not a Core ML model")
    return spec
