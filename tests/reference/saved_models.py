"""Write small models straight to protobuf, so that they can hold what no converter would emit."""

import numpy as np
from coremltools.proto import Model_pb2
from google.protobuf.json_format import ParseDict


def floats(*shape):
    """1, 2, 3, ... in this shape."""
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def feature(name, example, **options):
    dtype = "FLOAT32" if example.dtype == bool else example.dtype.name.upper()
    array = {"shape": list(example.shape), "dataType": dtype, **options}
    return {"name": name, "type": {"multiArrayType": array}}


def save(path, spec):
    spec = {"specificationVersion": 9, **spec}
    path.write_bytes(ParseDict(spec, Model_pb2.Model()).SerializeToString())
    return path


def layer(kind, parameters, inputs, outputs, **fields):
    return {"name": kind, kind: parameters, "input": inputs, "output": outputs, **fields}


def network(path, inputs, *layers, features=None, **fields):
    """Each layer is (kind, parameters, *input names), and by default reads the one before it.

    One that `layer` made is written as it is.
    """
    written, previous = [], list(inputs)
    for position, given in enumerate(layers, 1):
        if not isinstance(given, dict):
            kind, parameters, *sources = given
            name = "y" if position == len(layers) else f"layer{position}"
            given = layer(kind, parameters, sources or previous, [name], name=name)
        written.append(given)
        previous = given["output"]
    description = {
        "input": features or [feature(name, value) for name, value in inputs.items()],
        "output": [{"name": "y", "type": {"multiArrayType": {"dataType": "FLOAT32"}}}],
    }
    body = {"layers": written, "arrayInputShapeMapping": "EXACT_ARRAY_MAPPING", **fields}
    return save(path, {"description": description, "neuralNetwork": body})


def with_shapes(path, state=False, **flexibility):
    """A program with an input of shape (2,) for each name, whose description has these fields."""
    x = floats(2)
    inputs = dict.fromkeys(flexibility, x)
    description, body = function(inputs, op("relu", (x.dtype, [None]), x=X), ios=18, flexible=True)
    description["input"] = [feature(name, x, **fields) for name, fields in flexibility.items()]
    if state:
        add_state(description, body, x.astype(np.float16))
    return save(path, {"description": description, "mlProgram": {"functions": {"main": body}}})


def add_state(description, body, example):
    """Give a function the state "kept"."""
    held = feature("kept", example)["type"]["multiArrayType"]
    description["state"] = [{"name": "kept", "type": {"stateType": {"arrayType": held}}}]
    wrapped = {"stateType": {"wrappedType": _type(example.dtype, example.shape)}}
    body["inputs"].append({"name": "kept", "type": wrapped})


def enumerated(*sizes):
    return {"enumeratedShapes": {"shapes": [{"shape": [size]} for size in sizes]}}


def between(least, most):
    return {"shapeRange": {"sizeRanges": [{"lowerBound": least, "upperBound": most}]}}


def stored(*values):
    """A layer's weights."""
    return {"floatValue": np.ravel(values).tolist()}


class Name(str):
    """An op's input that is another value, where a plain string is a constant."""


X = Name("x")


def op(kind, result, name="y", **inputs):
    """An op whose result is declared like the array `result`, or as (dtype, shape).

    A tuple is an input that takes several values. A convolution gets the inputs that Core ML
    requires, unless they are None.
    """
    if kind.startswith("conv"):
        axes = (result.ndim if isinstance(result, np.ndarray) else len(result[1])) - 2
        ones = [1] * axes
        inputs = {"strides": ones, "dilations": ones, "groups": 1, "pad": [0, 0] * axes} | inputs
    inputs = {key: value for key, value in inputs.items() if value is not None}
    declared = (result.dtype, result.shape) if isinstance(result, np.ndarray) else result
    several = {key: v if isinstance(v, tuple) else (v,) for key, v in inputs.items()}
    return {
        "type": kind,
        "inputs": {key: {"arguments": list(map(_binding, v))} for key, v in several.items()},
        "outputs": [{"name": name, "type": _type(*declared)}],
    }


def function(inputs, *ops, ios=15, flexible=False):
    """(its description, its body). It returns `y`.

    With `flexible`, every axis of every input may be 1 to 9; "from 0" lowers that bound.
    """
    opset = f"CoreML{ios - 10}"
    features, typed = [], []
    for name, value in inputs.items():
        size = {"lowerBound": 0 if flexible == "from 0" else 1, "upperBound": 9}
        ranges = {"shapeRange": {"sizeRanges": [size] * value.ndim}} if flexible else {}
        features.append(feature(name, value, **ranges))
        shape = [None] * value.ndim if flexible else value.shape
        typed.append({"name": name, "type": _type(value.dtype, shape)})
    result = ops[-1]["outputs"][0]["type"]["tensorType"]["dataType"]
    returned = {"dataType": result if result in ("FLOAT16", "INT32") else "FLOAT32"}
    description = {
        "input": features,
        "output": [{"name": "y", "type": {"multiArrayType": returned}}],
    }
    blocks = {opset: {"operations": list(ops), "outputs": ["y"]}}
    return description, {"inputs": typed, "opset": opset, "block_specializations": blocks}


def program(path, inputs, *ops, version=9, **options):
    description, body = function(inputs, *ops, **options)
    spec = {"description": description, "mlProgram": {"functions": {"main": body}}}
    return save(path, spec | {"specificationVersion": version})


def one_op(kind, x, ios=15, flexible=False, rank=None, takes_x=True, **inputs):
    """Writes a program of one op on `x`.

    The result's sizes are left open, so that only the rule in question can refuse it.
    """
    result = (x.dtype, [None] * (x.ndim if rank is None else rank))
    inputs = {"x": X, **inputs} if takes_x else inputs
    return lambda path: program(
        path, {"x": x}, op(kind, result, **inputs), ios=ios, flexible=flexible
    )


def layers(x, *chain, **options):
    """Writes a network on `x`."""
    return lambda path: network(path, {"x": x}, *chain, **options)


def _type(dtype, shape):
    dimensions = [{"unknown": {}} if n is None else {"constant": {"size": n}} for n in shape]
    name = "STRING" if np.dtype(dtype).kind == "U" else np.dtype(dtype).name.upper()
    return {"tensorType": {"dataType": name, "rank": len(shape), "dimensions": dimensions}}


def _binding(value):
    if isinstance(value, Name):
        return {"name": value}
    array = np.asarray(value)
    array = array.astype(
        {"float64": np.float32, "int64": np.int32}.get(array.dtype.name, array.dtype)
    )
    field = {"f": "floats", "i": "ints", "u": "ints", "b": "bools", "U": "strings"}[
        array.dtype.kind
    ]
    tensor = {field: {"values": array.ravel().tolist()}}
    return {
        "value": {"type": _type(array.dtype, array.shape), "immediateValue": {"tensor": tensor}}
    }


def borders(height, width):
    edges = [{"startEdgeSize": start, "endEdgeSize": end} for start, end in (height, width)]
    return {"borderAmounts": edges}


def padding(mode, height, width):
    return "padding", {mode: {}, "paddingAmounts": borders(height, width)}
