"""These rules say what Core ML refuses, and how we know. This project tried none on a Mac."""

from dataclasses import dataclass
from typing import Literal

from coreml_reference.errors import ModelRefused
from coreml_reference.sources import (
    OPS,
    QUANTIZATION_TESTS,
    RUSTNN,
    TORCH_TESTS,
    UPSTREAM,
    VALIDATORS,
)

_LAYER_VALIDATOR = f"{VALIDATORS}/NeuralNetwork/NeuralNetworkLayerValidator.cpp"


@dataclass(frozen=True)
class Rule:
    """A `documented` rule is in Apple's source, and others saw an `observed` one on a Mac."""

    name: str
    statement: str
    kind: Literal["documented", "observed"]
    source: str

    def broken(self, detail: str) -> ModelRefused:
        message = f"{self.statement}: {detail} [{self.name}, {self.kind}: {self.source}]"
        return ModelRefused(message, self.name)

    def require(self, holds: object, detail: str) -> None:
        if not holds:
            raise self.broken(detail)


PAD_AXES = Rule(
    "pad-axes",
    # Core ML's own words, which upstream's tests and bug reports match on.
    "Padding for more than two dimensions only supports `constant` mode",
    "observed",
    f"{UPSTREAM}/pull/2701",
)
PAD_ARGUMENTS = Rule(
    "pad-arguments",
    "pad takes two amounts an axis, none negative, and mode constant, reflect or replicate",
    "documented",
    f"{OPS}/iOS15/tensor_operation.py",
)
POOL_ARGUMENTS = Rule(
    "pool-arguments",
    "pooling takes a kernel, strides and padding for 1 to 3 spatial axes, and no dilation",
    "documented",
    f"{OPS}/iOS15/pool.py",
)
POOL_CEIL_MODE = Rule(
    "pool-ceil-mode",
    "ceil_mode needs 1-D or 2-D pooling and symmetric padding",
    "documented",
    f"{OPS}/iOS15/pool.py",
)
OPERAND_TYPES = Rule(
    "operand-types", "an op takes only the types in its definition", "documented", OPS
)
OPERAND_SHAPES = Rule("operand-shapes", "an op's operands must fit each other", "documented", OPS)
OPERAND_VALUES = Rule(
    "operand-values", "an op takes only the modes and amounts in its definition", "documented", OPS
)
CONSTANT_OPERANDS = Rule(
    "constant-operands", "what an op's definition marks const must be one", "documented", OPS
)
OPSET = Rule("opset", "a program may use only what its opset has", "documented", OPS)
REQUIRED_INPUTS = Rule(
    "required-inputs",
    "some inputs that an op's definition calls optional must be given",
    "observed",
    f"{UPSTREAM}/issues/2127, {RUSTNN}/pull/103, {RUSTNN}/pull/66, "
    f"rdar://106152706 in {QUANTIZATION_TESTS}",
)
INT32_LINEAR = Rule(
    "int32-linear",
    "linear does not load with an int32 input",
    "observed",
    f"{UPSTREAM}/issues/2575",
)
STACK_DEFAULT_SHAPES = Rule(
    "stack-default-shapes",
    "stacked tensors must have one shape at the default input shapes too",
    "observed",
    f"TestStack in {TORCH_TESTS}",
)
INDEX_RANGE = Rule(
    "index-range",
    "an index must lie inside its axis, and from iOS 17 a validated one must not be negative",
    "documented",
    f"{OPS}/iOS17/scatter_gather.py",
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
    "a value must be defined once, before it is used",
    "documented",
    f"{VALIDATORS}/NeuralNetwork/NeuralNetworkValidator.cpp, mlmodel/format/MIL.proto",
)
LAYER_RANK = Rule(
    "layer-rank",
    "a neural network layer needs an input of its minimum rank",
    "documented",
    _LAYER_VALIDATOR,
)
LAYER_PARAMETERS = Rule(
    "layer-parameters",
    "a neural network layer's parameters must be valid",
    "documented",
    _LAYER_VALIDATOR,
)
LAYER_WEIGHTS = Rule(
    "layer-weights",
    "a layer's weights must be there, in one precision and of the size that it states",
    "documented",
    _LAYER_VALIDATOR,
)
DESCRIPTION = Rule(
    "description",
    "a model's inputs, states, outputs and functions must be described validly",
    "documented",
    f"{VALIDATORS}/InterfaceValidators.cpp, NeuralNetwork/NeuralNetworkValidator.cpp",
)
NO_INPUTS = Rule(
    "no-inputs",
    "only an ML Program for iOS 18 or later may have no input",
    "observed",
    f"{UPSTREAM}/issues/2578",
)
MIXED_FLEXIBILITY = Rule(
    "mixed-flexibility",
    "a model's inputs may have enumerated shapes or ranges, but not both",
    "observed",
    f"{UPSTREAM}/issues/2548",
)
ENUMERATED_TOGETHER = Rule(
    "enumerated-together",
    "a program's enumerated inputs must all have their first shape, or all their second, and so on",
    "observed",
    f"{UPSTREAM}/issues/2271",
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
