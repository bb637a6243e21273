"""Write small models straight to protobuf, so that they can hold what no converter would emit."""

import numpy as np
from coremltools.proto import Model_pb2
from google.protobuf.json_format import ParseDict

MIL_TYPES = {
    "bool": "BOOL",
    "float16": "FLOAT16",
    "float32": "FLOAT32",
    "int16": "INT16",
    "int32": "INT32",
}


def floats(*shape):
    """1, 2, 3, ... in this shape."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def feature(name, example, **options):
    dtype = "FLOAT32" if example.dtype == bool else MIL_TYPES[example.dtype.name]
    array = {"shape": list(example.shape), "dataType": dtype, **options}
    return {"name": name, "type": {"multiArrayType": array}}


def save(path, spec):
    path.write_bytes(ParseDict(spec, Model_pb2.Model()).SerializeToString())
    return path


def network(path, inputs, *layers, features=None):
    """Each layer is (kind, parameters, *input names), and by default reads the one before it."""
    written, previous = [], list(inputs)
    for position, (kind, parameters, *sources) in enumerate(layers, 1):
        name = "y" if position == len(layers) else f"layer{position}"
        written.append(
            {"name": name, kind: parameters, "input": sources or previous, "output": [name]}
        )
        previous = [name]
    description = {
        "input": features or [feature(name, value) for name, value in inputs.items()],
        "output": [{"name": "y", "type": {"multiArrayType": {"dataType": "FLOAT32"}}}],
    }
    body = {"layers": written, "arrayInputShapeMapping": "EXACT_ARRAY_MAPPING"}
    return save(path, {"description": description, "neuralNetwork": body})


class Name(str):
    """An op's input that is another value, where a plain string is a constant."""


X = Name("x")


def op(kind, result, name="y", **inputs):
    """An op whose result is declared like the array `result`, or as (dtype, shape)."""
    declared = (result.dtype, result.shape) if isinstance(result, np.ndarray) else result
    return {
        "type": kind,
        "inputs": {key: {"arguments": [_binding(value)]} for key, value in inputs.items()},
        "outputs": [{"name": name, "type": _type(*declared)}],
    }


def program(path, inputs, *ops, ios=15, flexible=False):
    """A program that returns `y`. With `flexible`, every axis of every input may be 1 to 9."""
    opset = f"CoreML{ios - 10}"
    features, typed = [], []
    for name, value in inputs.items():
        ranges = {"sizeRanges": [{"lowerBound": 1, "upperBound": 9}] * value.ndim}
        features.append(feature(name, value, **({"shapeRange": ranges} if flexible else {})))
        shape = [None] * value.ndim if flexible else value.shape
        typed.append({"name": name, "type": _type(value.dtype, shape)})
    result = ops[-1]["outputs"][0]["type"]["tensorType"]["dataType"]
    returned = {"dataType": result if result in ("FLOAT16", "INT32") else "FLOAT32"}
    function = {
        "inputs": typed,
        "opset": opset,
        "block_specializations": {opset: {"operations": list(ops), "outputs": ["y"]}},
    }
    description = {
        "input": features,
        "output": [{"name": "y", "type": {"multiArrayType": returned}}],
    }
    return save(path, {"description": description, "mlProgram": {"functions": {"main": function}}})


def _type(dtype, shape):
    dimensions = [{"unknown": {}} if n is None else {"constant": {"size": n}} for n in shape]
    name = "STRING" if np.dtype(dtype).kind == "U" else MIL_TYPES[np.dtype(dtype).name]
    return {"tensorType": {"dataType": name, "rank": len(shape), "dimensions": dimensions}}


def _binding(value):
    if isinstance(value, Name):
        return {"name": value}
    array = np.asarray(value)
    field, dtype = {
        "f": ("floats", np.float32),
        "i": ("ints", np.int32),
        "b": ("bools", bool),
        "U": ("strings", str),
    }[array.dtype.kind]
    tensor = {field: {"values": array.ravel().tolist()}}
    return {"value": {"type": _type(dtype, array.shape), "immediateValue": {"tensor": tensor}}}


def borders(height, width):
    edges = [{"startEdgeSize": start, "endEdgeSize": end} for start, end in (height, width)]
    return {"borderAmounts": edges}
