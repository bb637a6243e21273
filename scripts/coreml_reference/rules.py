"""What Core ML refuses, and how we know. None of it was run on a Mac by this project."""

from dataclasses import dataclass
from typing import Literal

from coreml_reference.errors import ModelRefused

_UPSTREAM = "https://github.com/apple/coremltools"
_OPS = "coremltools/converters/mil/mil/ops/defs"
_VALIDATOR = "mlmodel/src/Validation/NeuralNetwork"


@dataclass(frozen=True)
class Rule:
    """`documented`: in Apple's source, at the path given. `observed`: seen by others on a Mac."""

    name: str
    statement: str
    kind: Literal["documented", "observed"]
    source: str

    def broken(self, detail: str) -> ModelRefused:
        return ModelRefused(f"{self.statement}: {detail} [{self.name}, {self.kind}: {self.source}]")

    def require(self, holds: object, detail: str) -> None:
        if not holds:
            raise self.broken(detail)


PAD_AXES = Rule(
    "pad-axes",
    # Core ML's own words, which upstream's tests and bug reports match on.
    "Padding for more than two dimensions only supports `constant` mode",
    "observed",
    f"{_UPSTREAM}/pull/2701",
)
PAD_ARGUMENTS = Rule(
    "pad-arguments",
    "pad takes two amounts an axis, none negative, and mode constant, reflect or replicate",
    "documented",
    f"{_OPS}/iOS15/tensor_operation.py",
)
POOL_ARGUMENTS = Rule(
    "pool-arguments",
    "pooling takes a kernel, strides and padding for 1 to 3 spatial axes, and no dilation",
    "documented",
    f"{_OPS}/iOS15/pool.py",
)
POOL_CEIL_MODE = Rule(
    "pool-ceil-mode",
    "ceil_mode needs 1-D or 2-D pooling and symmetric padding",
    "documented",
    f"{_OPS}/iOS15/pool.py",
)
OPERAND_TYPES = Rule(
    "operand-types", "an op takes only the types in its definition", "documented", _OPS
)
OPERAND_SHAPES = Rule("operand-shapes", "an op's operands must fit each other", "documented", _OPS)
STACK_DEFAULT_SHAPES = Rule(
    "stack-default-shapes",
    "stacked tensors must have one shape at the default input shapes too",
    "observed",
    "TestStack in coremltools/converters/mil/frontend/torch/test/test_torch_ops.py",
)
INDEX_RANGE = Rule(
    "index-range",
    "an index must lie inside its axis, and from iOS 17 a validated one must not be negative",
    "documented",
    f"{_OPS}/iOS17/scatter_gather.py",
)
MAX_RANK = Rule(
    "max-rank",
    "a tensor has at most 5 axes",
    "documented",
    "coremltools/converters/mil/mil/program.py",
)
DECLARED_TYPE = Rule(
    "declared-type",
    "an op's result must have the type and shape that the program declares",
    "documented",
    "mlmodel/format/MIL.proto",
)
DEFINED_NAMES = Rule(
    "defined-names",
    "a value must be defined before it is used",
    "documented",
    f"{_VALIDATOR}/NeuralNetworkValidator.cpp, mlmodel/format/MIL.proto",
)
LAYER_RANK = Rule(
    "layer-rank",
    "a neural network layer needs an input of its minimum rank",
    "documented",
    f"{_VALIDATOR}/NeuralNetworkLayerValidator.cpp",
)
LAYER_PARAMETERS = Rule(
    "layer-parameters",
    "a neural network layer's parameters must be valid",
    "documented",
    f"{_VALIDATOR}/NeuralNetworkLayerValidator.cpp",
)
INPUT_NAMES = Rule(
    "input-names",
    "every input that is not optional must be given, and no other",
    "documented",
    "mlmodel/format/FeatureTypes.proto, coremltools/models/model.py",
)
INPUT_SHAPE = Rule(
    "input-shape",
    "an input must have the declared shape, an enumerated one, or one in the declared range",
    "documented",
    "mlmodel/format/FeatureTypes.proto",
)
INPUT_TYPE = Rule(
    "input-type",
    "an input array must hold floats, int32 or int8",
    "documented",
    "coremlpython/CoreMLPythonArray.mm",
)


def as_refusal(error: Exception) -> ModelRefused:
    """NumPy rejects operands that do not fit with a ValueError or an IndexError."""
    return error if isinstance(error, ModelRefused) else OPERAND_SHAPES.broken(str(error))
