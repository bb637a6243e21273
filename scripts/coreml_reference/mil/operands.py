"""Check an op's operands against its signature."""

from collections.abc import Mapping, Sequence

from coreml_reference import risks, rules
from coreml_reference.arrays import Array, Shape
from coreml_reference.mil.registry import Call
from coreml_reference.mil.signatures import Parameter, Signature, signature, versions


def signature_for(call: Call) -> Signature:
    """Refuse an op or an input that the program's opset lacks and another opset has."""
    known, found = versions(call.type), signature(call.type, call.opset)
    if found is None:
        raise rules.OPSET.broken(f"it came with iOS {min(known)}, after iOS {call.opset}")
    for key in call.inputs.keys() - found.keys():
        rules.OPSET.require(
            all(key not in other for other in known.values()),
            f"in iOS {call.opset} it has no input {key}",
        )
    return found


def check_types(call: Call, parameters: Signature) -> None:
    groups: dict[str, str] = {}
    for key, parameter in parameters.items():
        operands = call.inputs.get(key)
        if operands is None:
            if not parameter.optional:
                raise rules.DEFINED_NAMES.broken(f"no input {key}")
            continue
        if len(operands) != 1 and not (parameter.variadic and operands):
            raise rules.OPERAND_SHAPES.broken(f"{key} is {len(operands)} tensors")
        for operand in operands:
            dtype = operand.type.dtype
            if parameter.types and dtype not in parameter.types:
                raise rules.OPERAND_TYPES.broken(f"{key} is {dtype}, in iOS {call.opset}")
            if parameter.group and groups.setdefault(parameter.group, dtype) != dtype:
                raise rules.OPERAND_TYPES.broken(f"it mixes {groups[parameter.group]} and {dtype}")


def check_shapes(shapes: Mapping[str, Sequence[Shape]], parameters: Signature) -> None:
    """This runs at load on the declared shapes, and again on the real ones if any is flexible."""
    bound = {"rank": len(shapes[next(iter(parameters))][0]) if len(shapes) > 1 else 0}
    for key, parameter in parameters.items():
        if parameter.shape is not None:
            for shape in shapes.get(key, ()):
                if not _matches(shape, parameter.shape, bound):
                    wanted = ", ".join(str(bound.get(size, size)) for size in parameter.shape)
                    raise rules.OPERAND_SHAPES.broken(f"{key} has shape {shape}, not ({wanted})")


def _matches(shape: Shape, pattern: tuple[str, ...], bound: dict[str, int]) -> bool:
    if not pattern:
        return all(size in (1, None) for size in shape)
    if "..." in pattern:
        at, spare = pattern.index("..."), len(shape) - len(pattern) + 1
        pattern = (*pattern[:at], *"_" * spare, *pattern[at + 1 :])
    if len(shape) != len(pattern):
        return False
    return all(
        size is None
        or name == "_"
        or size == (int(name) if name.isdigit() else bound.setdefault(name, size))
        for size, name in zip(shape, pattern, strict=True)
    )


def check_constants(call: Call, parameters: Signature) -> None:
    for key, parameter in parameters.items():
        for operand in call.inputs.get(key, ()):
            if operand.value is not None:
                check_value(key, operand.value, parameter)
            elif parameter.constant and not operand.compressed:
                raise rules.CONSTANT_OPERANDS.broken(f"{key} is computed at run time")


def check_defaults(call: Call, parameters: Signature) -> None:
    for key, parameter in parameters.items():
        if key not in call.inputs:
            rules.REQUIRED_INPUTS.require(not parameter.needs_default, f"no input {key}")
            risks.DEFAULT_LEFT_OUT.note(parameter.has_default)


def check_value(key: str, value: Array, parameter: Parameter) -> None:
    if parameter.choices and str(value.item()).lower() not in parameter.choices:
        raise rules.OPERAND_VALUES.broken(f"{key} is {value}, not {' or '.join(parameter.choices)}")
    if parameter.least is not None and value.min(initial=parameter.least) < parameter.least:
        raise rules.OPERAND_VALUES.broken(f"{key} is {value}, less than {parameter.least}")
