"""A MIL program as plain data, which can be edited and built again."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, Program, get_new_symbol, types

from coreml_reference.arrays import Array

# The size at which a symbolic axis of a template runs.
SYMBOL_SIZE = 4
# NumPy's name for each of MIL's dtypes.
NUMPY = {"fp16": "float16", "fp32": "float32"}
NUMPY |= {name: name for name in ("bool", "int8", "uint8", "int16", "uint16", "int32")}
# The arguments that take an op's blocks.
BLOCK_ARGUMENTS = {"cond": ("_true_fn", "_false_fn"), "while_loop": ("_cond", "_body")}


class Name(str):
    """An argument of this type refers to a value. Any other argument is a constant."""


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class InputSpec:
    name: Name
    shape: tuple[int, ...]
    dtype: str
    # The symbol of each flexible axis. `shape` has the size at which it runs.
    symbols: Mapping[int, str] = field(default_factory=dict)
    is_state: bool = False
    # If it holds integers, they lie in this range. The default suits indices.
    bounds: tuple[int, int] = (0, 2)

    def data(self, seed: int) -> Array:
        """Floats are multiples of 1/64, so that fp16 holds them exactly."""
        random = np.random.RandomState(seed)
        if self.dtype.startswith("fp"):
            return np.float32(1 / 64) * random.randint(-128, 128, self.shape).astype(np.float32)
        return random.randint(*self.bounds, self.shape).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    # A tuple among the values holds the several operands of an op such as concat.
    arguments: Mapping[str, Any]
    outputs: tuple[Name, ...]
    blocks: tuple["Block", ...] = ()

    def reads(self) -> Iterator[Name]:
        for value in self.arguments.values():
            yield from (each for each in _operands(value) if isinstance(each, Name))
        for block in self.blocks:
            yield from block.outputs
            yield from (name for node in block.nodes for name in node.reads())

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """Apply `change` to each operand, in its blocks too."""
        arguments = {
            key: tuple(map(change, value)) if isinstance(value, tuple) else change(value)
            for key, value in self.arguments.items()
        }
        blocks = tuple(
            Block(b.inputs, tuple(n.mapped(change) for n in b.nodes), tuple(map(change, b.outputs)))
            for b in self.blocks
        )
        return replace(self, arguments=arguments, blocks=blocks)


@dataclass(frozen=True)
class Block:
    inputs: tuple[Name, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Name, ...]


@dataclass(frozen=True)
class Graph:
    inputs: tuple[InputSpec, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Name, ...]
    target: str
    # The type of each tensor as it was read. Edits leave this as it is.
    types: Mapping[Name, Type]

    @classmethod
    def of(cls, program: Any) -> Self:
        function = program.functions["main"]
        reader = _Reader(function)
        inputs = tuple(reader.input(var) for var in function.inputs.values())
        block = reader.block(function, ())
        target = max(function.opset_version, ct.target.iOS15).name
        return cls(inputs, block.nodes, block.outputs, target, reader.types)

    def on_constants(self, values: Sequence[Array]) -> Self:
        """Put a constant in each input's place. A model must have an input, so one stays unread."""
        given = (
            Node("const", {"val": value.astype(NUMPY[each.dtype])}, (each.name,))
            for each, value in zip(self.inputs, values, strict=True)
        )
        unread = InputSpec(Name("unread_0"), (1,), "fp32")
        return replace(self, inputs=(unread,), nodes=(*given, *self.nodes))

    def program(self) -> Any:
        """Build it. This raises whatever MIL's definitions raise for an invalid program."""
        symbols = {symbol: get_new_symbol() for i in self.inputs for symbol in i.symbols.values()}
        specs = {}
        for each in self.inputs:
            shape = [symbols.get(each.symbols.get(i, ""), n) for i, n in enumerate(each.shape)]
            spec = mb.StateTensorSpec if each.is_state else mb.TensorSpec
            specs[str(each.name)] = spec(tuple(shape), types.string_to_builtin(each.dtype))
        with Function(specs, ct.target[self.target]) as function:
            body = Block(tuple(map(Name, specs)), self.nodes, self.outputs)
            function.set_outputs(list(_build(body, {}, *function.inputs.values())))
        program = Program()
        program.add_function("main", function)
        program.validate()
        return program


def _operands(argument: Any) -> tuple[Any, ...]:
    return argument if isinstance(argument, tuple) else (argument,)


def _build(block: Block, outer: Mapping[Name, Any], *inputs: Any) -> tuple[Any, ...]:
    scope = {**outer, **dict(zip(block.inputs, inputs, strict=True))}

    def resolved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(resolved, value))
        # A pass may write into a constant, which the graph must not see.
        return scope[value] if isinstance(value, Name) else _copy(value)

    for node in block.nodes:
        arguments = {key: resolved(value) for key, value in node.arguments.items()}
        for key, inner in zip(BLOCK_ARGUMENTS.get(node.op, ()), node.blocks, strict=True):
            arguments[key] = partial(_build_inner, inner, scope)
        made = getattr(mb, node.op)(**{"name": str(node.outputs[0]), **arguments})
        scope.update(
            zip(node.outputs, made if isinstance(made, list | tuple) else [made], strict=True)
        )
    return tuple(scope[name] for name in block.outputs)


def _build_inner(block: Block, outer: Mapping[Name, Any], *inputs: Any) -> Any:
    outputs = _build(block, outer, *inputs)
    return outputs[0] if len(outputs) == 1 else outputs


def _copy(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


class _Reader:
    """Values are named after their ops, so that no name depends on the builder's counters."""

    def __init__(self, function: Any) -> None:
        self.names: dict[Any, Name] = {}
        self.types: dict[Name, Type] = {}
        self.counts: Counter[str] = Counter()
        self.symbols: dict[Any, str] = {}
        self.op_names = Counter(op.name for op in function.operations if op.op_type != "const")

    def name(self, var: Any, stem: str) -> Name:
        self.names[var] = name = Name(f"{stem}_{self.counts[stem]}")
        self.counts[stem] += 1
        if not types.is_list(var.sym_type):
            shape = tuple(SYMBOL_SIZE if _is_symbol(size) else int(size) for size in var.shape)
            self.types[name] = Type(shape, types.builtin_to_string(var.dtype))
        return name

    def input(self, var: Any) -> InputSpec:
        name = self.name(var, "x")
        symbols = {
            axis: self.symbols.setdefault(size, f"s{len(self.symbols)}")
            for axis, size in enumerate(var.shape)
            if _is_symbol(size)
        }
        return InputSpec(name, *self.types[name], symbols, types.is_state(var.sym_type))

    def block(self, block: Any, inputs: tuple[Name, ...]) -> Block:
        nodes = tuple(self.node(op) for op in block.operations if not _is_literal(op))
        return Block(inputs, nodes, tuple(self.names[var] for var in block.outputs))

    def node(self, op: Any) -> Node:
        arguments = {key: self.argument(value) for key, value in op.inputs.items()}
        if op.op_type == "const":
            arguments = {"val": _copy(op.outputs[0].val)}
        elif self.op_names[op.name] > 1 or not op.name.isidentifier():
            arguments["name"] = op.name  # Some passes are about such names.
        blocks = tuple(
            self.block(inner, tuple(self.name(var, "carried") for var in inner.inputs))
            for inner in op.blocks
        )
        outputs = tuple(self.name(var, op.op_type) for var in op.outputs)
        return Node(op.op_type, arguments, outputs, blocks)

    def argument(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(map(self.argument, value))
        return self.names[value] if value in self.names else _copy(value.val)


def _is_symbol(size: Any) -> bool:
    return bool(types.symbolic.is_symbolic(size))


def _is_literal(op: Any) -> bool:
    """A constant that only one op reads becomes an argument of that op."""
    return (
        op.op_type == "const"
        and len(op.outputs[0].child_ops) < 2
        and not op.outputs[0].consuming_blocks
    )


def wiring(program: Any) -> list[object]:
    """List a program's ops and values, so that two lists are equal unless a pass rewrote it."""

    def of_block(block: Any) -> Iterator[object]:
        for op in block.operations:
            if op.op_type != "const" or op.outputs[0].child_ops:
                yield op, op.name, op.get_flattened_inputs(), [var.name for var in op.outputs]
            for inner in op.blocks:
                yield from of_block(inner)
        yield list(block.outputs)

    return [each for function in program.functions.values() for each in of_block(function)]


def digest(program: Any) -> str:
    """Digest a program's ops, names and constants, alike in every process."""
    text = re.sub(r"\b(block|is)[0-9]+", "", str(program))
    ops = program.functions["main"].find_ops(op_type="const")
    values = (op.outputs[0].val for op in ops)
    weights = b"".join(each.tobytes() for each in values if isinstance(each, np.ndarray))
    return hashlib.sha1(text.encode() + weights).hexdigest()[:16]
