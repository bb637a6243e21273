"""Read an ML Program's function, and check it as Core ML does at load."""

from collections.abc import Mapping

from coreml_reference import rules
from coreml_reference.arrays import Array, Message, Watch
from coreml_reference.errors import ModelRefused, UnsupportedOp, noting_unsupported
from coreml_reference.files import SavedModel
from coreml_reference.mil import ops as ops  # importing the ops registers them
from coreml_reference.mil.execution import Block, Operation, check_declared, run_block
from coreml_reference.mil.registry import LOAD_CHECKS, OPS, Operand
from coreml_reference.mil.values import DTYPES, TensorType, read_tensor, read_type

# The opset CoreML5 came with iOS 15.
_IOS_MINUS_OPSET = 10


class Program:
    def __init__(self, saved: SavedModel, function_name: str) -> None:
        functions = saved.spec.mlProgram.functions
        rules.DEFINED_NAMES.require(function_name in functions, f"no function {function_name!r}")
        function = functions[function_name]
        reader = _Reader(saved, int(function.opset.removeprefix("CoreML")) + _IOS_MINUS_OPSET)
        self._inputs = {value.name: reader.declare(value) for value in function.inputs}
        self._block = reader.block(function.block_specializations[function.opset])
        self._constants = reader.constants
        self.op_types = {op.type for op in self._block.operations}
        for feature in saved.spec.description.output:
            rules.DEFINED_NAMES.require(
                feature.name in self._block.outputs, f"nothing gives the output {feature.name!r}"
            )
        if reader.missing:
            raise UnsupportedOp(reader.missing)

    def run(self, inputs: Mapping[str, Array], watch: Watch) -> dict[str, Array]:
        values = dict(self._constants)
        for name, declared in self._inputs.items():
            rules.DEFINED_NAMES.require(name in inputs, f"the model has no input {name!r}")
            values[name] = inputs[name].astype(DTYPES[declared.dtype], copy=False)
            check_declared(values[name], declared, name)
        return dict(zip(self._block.outputs, run_block(self._block, values, watch), strict=True))


class _Reader:
    def __init__(self, saved: SavedModel, opset: int) -> None:
        self._saved, self._opset = saved, opset
        self._types: dict[str, TensorType] = {}
        self.constants: dict[str, Array] = {}
        self.missing: set[str] = set()

    def declare(self, value: Message) -> TensorType:
        declared = read_type(value.type)
        if declared is None:
            kind = value.type.WhichOneof("type").removesuffix("Type").replace("tensor", "untyped")
            self.missing.add(f"{kind} value")
            declared = TensorType(kind, ())
        self._types[value.name] = declared
        return declared

    def block(self, block: Message) -> Block:
        for value in block.inputs:
            self.declare(value)
        operations = []
        for op in block.operations:
            if op.type == "const":
                self.declare(op.outputs[0])
                self._constant(op.outputs[0].name, op.attributes["val"])
                continue
            try:
                with noting_unsupported(self.missing):
                    operations.append(self._operation(op))
            except ModelRefused as error:
                name = op.outputs[0].name if op.outputs else ""
                raise ModelRefused(f"{op.type} {name!r}: {error}") from None
        for name in block.outputs:
            rules.DEFINED_NAMES.require(name in self._types, f"nothing gives {name!r}")
        return Block([value.name for value in block.inputs], operations, list(block.outputs))

    def _constant(self, name: str, value: Message) -> str:
        if (tensor := read_tensor(value, self._saved)) is not None:
            self.constants[name] = tensor
        self._types.setdefault(name, read_type(value.type) or TensorType("list", ()))
        return name

    def _literal(self, value: Message) -> str:
        # No MIL identifier holds a space.
        return self._constant(f"literal {len(self._types)}", value)

    def _operation(self, op: Message) -> Operation:
        inputs = {
            key: [bound.name or self._literal(bound.value) for bound in argument.arguments]
            for key, argument in op.inputs.items()
        }
        # Up to iOS 17, a constexpr op holds its inputs as attributes.
        if op.type.startswith("constexpr_"):
            inputs |= {k: [self._literal(v)] for k, v in op.attributes.items() if k != "name"}
        for names in inputs.values():
            for name in names:
                rules.DEFINED_NAMES.require(name in self._types, f"nothing gives {name!r}")
        blocks = [self.block(block) for block in op.blocks]
        outputs = {value.name: self.declare(value) for value in op.outputs}
        if not op.type.startswith("constexpr_"):
            for declared in outputs.values():
                rules.MAX_RANK.require(len(declared.shape) <= 5, f"rank {len(declared.shape)}")
        if op.type not in OPS:
            raise UnsupportedOp(op.type)
        self._check(op.type, inputs)
        typed_like = inputs[OPS[op.type].parameters[0]][0]
        # From iOS 17 the constant operand of a matmul may have another type than the result.
        if op.type == "matmul" and typed_like in self.constants:
            typed_like = inputs["y"][0]
        return Operation(op.type, OPS[op.type], inputs, outputs, blocks, self._opset, typed_like)

    def _check(self, op_type: str, inputs: Mapping[str, list[str]]) -> None:
        definition = OPS[op_type]
        absent = definition.required - inputs.keys()
        rules.DEFINED_NAMES.require(not absent, f"no input {', '.join(sorted(absent))}")
        if definition.types:
            first = definition.parameters[0]
            dtype = self._types[inputs[first][0]].dtype
            rules.OPERAND_TYPES.require(dtype in definition.types, f"{first} is {dtype}")
        alike = {
            self._types[name].dtype for key in definition.alike for name in inputs.get(key, ())
        }
        rules.OPERAND_TYPES.require(len(alike) < 2, f"it mixes {' and '.join(sorted(alike))}")
        if check := LOAD_CHECKS.get(op_type):
            check({k: Operand(self._types[n], self.constants.get(n)) for k, (n,) in inputs.items()})
        if unknown := inputs.keys() - definition.parameters:
            raise UnsupportedOp(f"{op_type} (input {key})" for key in unknown)
