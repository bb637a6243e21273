"""Read the table in `definitions.py`."""

import re
from functools import cache
from typing import NamedTuple

from coreml_reference.mil.definitions import DEFINITIONS, TYPE_SETS

_ENTRY = re.compile(r"((?:^\w.*\n)+)((?:^ .*\n)+)", re.MULTILINE)
_VERSION = re.compile(r"^    (\d\d)  ", re.MULTILINE)
_INPUT = re.compile(
    r"(?P<const>const )?(?P<name>\w+)(?P<mark>[?+!*]?): ?"
    r"(?:=(?P<like>\w+)|\{(?P<choices>.*)\}|(?P<types>[\w|]*))"
    r"(?: \[(?P<shape>.*)\])?(?: >= (?P<least>\d+))?"
)
_SINGLES = {"int": "int32", "flag": "bool"}


class Parameter(NamedTuple):
    constant: bool
    optional: bool
    # Whether Apple's builder fills it in, and whether Core ML is known to depend on that.
    has_default: bool
    needs_default: bool
    variadic: bool
    # Empty where any will do.
    types: frozenset[str]
    # Inputs with the same `group` have one type.
    group: str | None
    choices: tuple[str, ...]
    shape: tuple[str, ...] | None
    least: int | None


Signature = dict[str, Parameter]


@cache
def _texts() -> dict[str, str]:
    return {name: text for names, text in _ENTRY.findall(DEFINITIONS) for name in names.split()}


def op_names() -> set[str]:
    return set(_texts())


@cache
def versions(op_type: str) -> dict[int, Signature]:
    """Return the op's inputs for each iOS version that changed them."""
    found: dict[int, Signature] = {}
    written: dict[str, re.Match[str]] = {}
    _, *parts = _VERSION.split(_texts()[op_type])
    for version, text in zip(parts[::2], parts[1::2], strict=True):
        for entry in text.split(";"):
            match = _INPUT.fullmatch(" ".join(entry.split()))
            assert match, entry
            written[match["name"]] = match
        kept = {name: match for name, match in written.items() if match["types"] != ""}
        found[int(version)] = {name: _parameter(name, kept) for name in kept}
    return found


@cache
def signature(op_type: str, ios: int) -> Signature | None:
    """Return None if the op came with a later version."""
    earlier = [inputs for version, inputs in versions(op_type).items() if version <= ios]
    return earlier[-1] if earlier else None


def _parameter(name: str, written: dict[str, re.Match[str]]) -> Parameter:
    match = written[name]
    grouped = any(other["like"] == name for other in written.values())
    named = written[match["like"] or name]["types"] or ("string" if match["choices"] else "any")
    names = "|".join(TYPE_SETS.get(part, _SINGLES.get(part, part)) for part in named.split("|"))
    shape = "" if match["choices"] or named in _SINGLES else match["shape"]
    return Parameter(
        constant=bool(match["const"]),
        optional=match["mark"] in ("?", "+", "!"),
        has_default=match["mark"] in ("+", "!"),
        needs_default=match["mark"] == "!",
        variadic=match["mark"] == "*",
        types=frozenset(names.split("|")) - {"any"},
        group=match["like"] or (name if grouped else None),
        choices=tuple((match["choices"] or "").split()),
        shape=None if shape is None else tuple(shape.replace(",", " ").split()),
        least=int(match["least"]) if match["least"] else None,
    )
