"""Seeded damage to a model's protobuf."""

from coremltools.proto import Model_pb2


def flip_bit(data, random):
    changed = bytearray(data)
    changed[random.randrange(len(data))] ^= 1 << random.randrange(8)
    return bytes(changed)


def change_field(data, random):
    """Unlike most flipped bits, this leaves a file that parses."""
    spec = Model_pb2.Model.FromString(data)
    places = list(_places(spec))
    strings = [value for _, _, value in places if isinstance(value, str)]
    message, field, value = random.choice(places)
    if not field.is_repeated:
        if field.message_type or random.random() < 0.1:
            message.ClearField(field.name)
        else:
            setattr(message, field.name, _other(value, field, strings, random))
    elif _is_map(field):
        del value[random.choice(sorted(value))]
    else:
        at, draw = random.randrange(len(value)), random.random()
        if draw < 0.2:
            del value[at]
        elif draw < 0.4 or field.message_type:
            value.append(value[at])
        else:
            value[at] = _other(value[at], field, strings, random)
    return spec.SerializeToString()


def _is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def _places(message):
    for field, value in message.ListFields():
        if field.name in ("metadata", "name") and not hasattr(message, "type"):
            continue
        yield message, field, value
        if _is_map(field):
            inner = [value[key] for key in sorted(value) if key not in ("name", "buildInfo")]
        else:
            inner = (value if field.is_repeated else [value]) if field.message_type else []
        for child in inner:
            yield from _places(child)


def _other(value, field, strings, random):
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return random.choice([*strings, ""])
    if isinstance(value, bytes):
        return random.choice([value[:-1], value + value, flip_bit(value, random)])
    if isinstance(value, float):
        return random.choice([0, -value, value + 1, float("nan"), float("inf")])
    other = random.choice([0, 1, 2, value - 1, value + 1, -value, 2 * value, 7, 2**31 - 1])
    unsigned = field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64)
    return max(min(abs(other) if unsigned else other, 2**31 - 1), -(2**31))
