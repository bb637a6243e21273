"""Read an ML Program's function, and check it as Core ML does at load."""

import re
from collections.abc import Mapping

from coreml_reference import limits, risks, rules
from coreml_reference.arrays import Array, Message, Watch
from coreml_reference.errors import UnsupportedOp, raise_from_op
from coreml_reference.interface import Interface
from coreml_reference.mil import operands
from coreml_reference.mil import ops as ops  # importing the ops registers them
from coreml_reference.mil.execution import Block, Operation, check_declared, run_block
from coreml_reference.mil.registry import LOAD_CHECKS, OPS, Call, Operand
from coreml_reference.mil.values import DTYPES, ValueType, read_constant, read_type
from coreml_reference.saved import SavedModel

# CoreML5 came with iOS 15. CoreML9, of iOS 26, changes no op.
_OPSETS = {"CoreML5": 15, "CoreML6": 16, "CoreML7": 17, "CoreML8": 18, "CoreML9": 26}
_BLOCK_COUNTS = {"cond": 2, "while_loop": 2}
_UNKNOWN = ValueType("unknown", ())


class Program:
    def __init__(self, saved: SavedModel, interface: Interface) -> None:
        functions, name = saved.spec.mlProgram.functions, interface.function
        rules.DEFINED_NAMES.require(name in functions, f"no function {name!r}")
        function = functions[name]
        reader = _Reader(saved, _ios_version(function))
        self._inputs = {value.name: reader.declare(value) for value in function.inputs}
        self._block = reader.block(function.block_specializations[function.opset])
        self.constants = reader.constants
        self.uses_fp16 = reader.uses_fp16
        self.op_types = {op.type for op in self._block.operations}
        self._check_against(interface)
        if reader.missing:
            raise UnsupportedOp(reader.missing)

    def _check_against(self, interface: Interface) -> None:
        rules.DEFINED_NAMES.require(not self._block.inputs, "the function's block takes inputs")
        for name in interface.outputs:
            rules.DEFINED_NAMES.require(
                name in self._block.outputs, f"nothing gives the output {name!r}"
            )
        for name, declared in self._inputs.items():
            described = interface.states if declared.dtype == "state" else interface.inputs
            rules.DEFINED_NAMES.require(name in described, f"the model has no input {name!r}")
        risks.UINT8_IMAGE.note(
            any(declared.dtype == "uint8" for declared in self._inputs.values())
            and any(feature.HasField("multiArrayType") for feature in interface.outputs.values())
        )
        risks.SLICE_ZERO_BOUND.note(
            any(op.type == "slice_by_index" and op.flexible for op in self._block.operations)
            and interface.has_zero_bound()
        )
        if "scaled_dot_product_attention" in self.op_types:
            gathered = (op.inputs["x"][0] for op in self._block.operations if op.type == "gather")
            tables = (self.constants[name] for name in gathered if name in self.constants)
            risks.ATTENTION_INT8_GATHER.note(any(table.dtype == "int8" for table in tables))

    def run(self, inputs: Mapping[str, Array], watch: Watch) -> dict[str, Array]:
        values = dict(self.constants)
        for name, declared in self._inputs.items():
            given = inputs[name]
            values[name] = given.astype(DTYPES.get(declared.dtype, given.dtype), copy=False)
            check_declared(values[name], declared, name)
        return dict(zip(self._block.outputs, run_block(self._block, values, watch), strict=True))


def _ios_version(function: Message) -> int:
    opset = function.opset
    rules.OPSET.require(opset in function.block_specializations, f"no block for {opset!r}")
    if opset not in _OPSETS and re.fullmatch(r"CoreML[1-9]\d+", opset):
        raise UnsupportedOp(f"opset {opset}")
    rules.OPSET.require(opset in _OPSETS, f"there is no opset {opset!r}")
    return _OPSETS[opset]


class _Reader:
    def __init__(self, saved: SavedModel, opset: int) -> None:
        self._saved, self._opset = saved, opset
        self._scope: dict[str, Operand] = {}
        self.constants: dict[str, Array] = {}
        self.missing: set[str] = set()
        self.uses_fp16 = False

    def declare(self, value: Message, origin: str = "", *, compressed: bool = False) -> ValueType:
        declared = read_type(value.type)
        if declared is None:
            self.missing.add("a value of unknown type or rank")
            declared = _UNKNOWN
        self.uses_fp16 |= declared.dtype == "fp16"
        self._define(value.name, Operand(declared, compressed=compressed, origin=origin))
        return declared

    def _define(self, name: str, operand: Operand) -> None:
        if name in self._scope:
            raise rules.DEFINED_NAMES.broken(f"{name!r} is defined twice")
        self._scope[name] = operand

    def _find(self, name: str) -> Operand:
        if name not in self._scope:
            raise rules.DEFINED_NAMES.broken(f"nothing gives {name!r}")
        return self._scope[name]

    def block(self, block: Message) -> Block:
        outer = len(self._scope)
        for value in block.inputs:
            self.declare(value)
        operations = []
        for op in block.operations:
            try:
                if op.type == "const":
                    self._const(op)
                else:
                    operations.append(self._operation(op))
            except UnsupportedOp as error:
                # Go on, so that a later refusal still wins.
                self.missing.update(error.ops)
            except Exception as error:
                raise_from_op(error, op.type, op.outputs[0].name if op.outputs else "")
        for name in block.outputs:
            self._find(name)
        while len(self._scope) > outer:
            self._scope.popitem()
        return Block([value.name for value in block.inputs], operations, list(block.outputs))

    def _const(self, op: Message) -> None:
        rules.DEFINED_NAMES.require(len(op.outputs) == 1 and "val" in op.attributes, "no value")
        name = op.outputs[0].name
        self._define(name, self._constant(op.attributes["val"]))
        if (value := self._scope[name].value) is not None:
            check_declared(value, read_type(op.outputs[0].type) or _UNKNOWN, name)
            self._keep(name, value)

    def _keep(self, name: str, value: Array) -> None:
        # Two branches may use one name, and constants are all read before either runs.
        if self.constants.setdefault(name, value) is not value:
            raise UnsupportedOp("two constants of one name")

    def _constant(self, value: Message) -> Operand:
        declared, constant = read_type(value.type), read_constant(value, self._saved)
        if declared is None or constant is None:
            self.missing.add("a constant of unknown type")
            return Operand(_UNKNOWN)
        return Operand(declared, constant)

    def _literal(self, value: Message) -> str:
        # No MIL identifier holds a space.
        name = f"literal {len(self.constants)} {len(self._scope)}"
        self._define(name, self._constant(value))
        if (constant := self._scope[name].value) is not None:
            self._keep(name, constant)
        return name

    def _operation(self, op: Message) -> Operation:
        inputs = {
            key: [bound.name or self._literal(bound.value) for bound in argument.arguments]
            for key, argument in op.inputs.items()
        }
        compressed = op.type.startswith("constexpr_")
        # Up to iOS 17, a constexpr op holds its inputs as attributes.
        if compressed:
            inputs |= {k: [self._literal(v)] for k, v in op.attributes.items() if k != "name"}
        call = Call(op.type, {k: list(map(self._find, v)) for k, v in inputs.items()}, self._opset)
        blocks = [self.block(block) for block in op.blocks]
        outputs = {
            value.name: self.declare(value, call.origin(), compressed=compressed)
            for value in op.outputs
        }
        for declared in outputs.values():
            if len(declared.shape) > 5 and not compressed:
                raise rules.MAX_RANK.broken(f"rank {len(declared.shape)}")
            limits.check_size(size or 1 for size in declared.shape)
        if op.type not in OPS:
            raise UnsupportedOp(op.type)
        types = [operand.type for bound in call.inputs.values() for operand in bound]
        if _UNKNOWN in types:
            raise UnsupportedOp(self.missing)
        signature = operands.signature_for(call)
        operands.check_types(call, signature)
        shapes = {key: [o.type.shape for o in bound] for key, bound in call.inputs.items()}
        operands.check_shapes(shapes, signature)
        for check in LOAD_CHECKS.get(op.type, ()):
            check(call)
        operands.check_constants(call, signature)
        operands.check_defaults(call, signature)
        _check_blocks(op.type, blocks, len(inputs.get("loop_vars", ())))
        if unknown := inputs.keys() - signature.keys():
            raise UnsupportedOp(f"{op.type} (input {key})" for key in unknown)
        first = next(iter(signature))
        # From iOS 17 the constant operand of a matmul may have another type than the result.
        if op.type == "matmul" and call.operand("x").constant:
            first = "y"
        typed_like = inputs.get(first, [""])[0]
        flexible = any(None in declared.shape for declared in types)
        return Operation(
            op.type, signature, inputs, outputs, blocks, self._opset, typed_like, flexible
        )


def _check_blocks(op_type: str, blocks: list[Block], loop_vars: int) -> None:
    fits = len(blocks) == _BLOCK_COUNTS.get(op_type, 0)
    fits = fits and all(len(block.inputs) == loop_vars for block in blocks)
    if fits and op_type == "while_loop":
        fits = [len(block.outputs) for block in blocks] == [1, loop_vars]
    rules.OPERAND_SHAPES.require(fits, "its blocks do not fit it")
