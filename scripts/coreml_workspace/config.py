"""workspace.toml: the pin and the test slices."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from coreml_workspace import files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import CONFIG_NAME, Workspace

FORMAT = 1
COMMIT = r"[0-9a-fA-F]{40}"
VERSION = r"[0-9]+(\.[0-9]+)+[0-9a-z.]*"
_SHA256 = r"[0-9a-fA-F]{64}"
_WHEEL_TAG = r"cp3[0-9]+-\w+-[\w.]+"


@dataclass(frozen=True)
class Pin:
    repository: str
    commit: str
    version: str
    sdist: str | None
    """The sdist's SHA-256. None when the commit is not a release."""
    wheels: dict[str, str]
    """The SHA-256 of each wheel of `version`, by its tag."""


@dataclass(frozen=True)
class Config:
    pin: Pin
    slices: dict[str, tuple[str, ...]]


def load(workspace: Workspace) -> Config:
    try:
        document = tomllib.loads(files.read_typed(workspace.config))
    except tomllib.TOMLDecodeError as error:
        raise _invalid(f"not valid TOML: {error}") from None
    if document.get("format", FORMAT) != FORMAT:
        raise _invalid(
            f"format is {document['format']!r}, and this version reads only the number {FORMAT}: "
            "correct it, or upgrade coreml-workspace"
        )
    _require_known(document, ("format", "pin", "slices"), "")
    return Config(_pin(_table(document, "pin")), _slices(_table(document, "slices")))


def with_pin(workspace: Workspace, pin: Pin) -> bytes:
    """The text of workspace.toml with another pin, and its comments kept."""
    import tomlkit  # slow to import, and only `bump` needs it

    document: Any = tomlkit.parse(files.read_typed(workspace.config))
    _update(document["pin"], asdict(pin))
    return tomlkit.dumps(document).encode()


def _update(table: Any, values: dict[str, Any]) -> None:
    for key in [key for key in table if values.get(key) is None]:
        del table[key]
    for key, value in values.items():
        if isinstance(value, dict) and key in table:
            _update(table[key], value)
        elif value is not None:
            table[key] = value


def _pin(table: dict[str, Any]) -> Pin:
    _require_known(table, ("repository", "commit", "version", "sdist", "wheels"), "pin.")
    wheels = _table(table, "wheels")
    for tag in wheels:
        if not re.fullmatch(_WHEEL_TAG, tag):
            raise _invalid(f"{tag!r} in pin.wheels is no tag like cp311-none-manylinux1_x86_64")
    return Pin(
        repository=_text(table, "repository", r"[^-\s].*", "a git URL"),
        commit=_text(table, "commit", COMMIT, "a full commit id of 40 hex digits").lower(),
        version=_text(table, "version", VERSION, 'a version such as "9.0"'),
        sdist=_sha256(table, "sdist") if "sdist" in table else None,
        wheels={tag: _sha256(wheels, tag) for tag in wheels},
    )


def _slices(table: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    for name, ids in table.items():
        if not (isinstance(ids, list) and ids and all(isinstance(i, str) and i for i in ids)):
            raise _invalid(f'slices.{name} must list pytest node ids, as in ["file.py::Class"]')
    return {name: tuple(ids) for name, ids in table.items()}


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    table = parent.get(key, {})
    if not isinstance(table, dict):
        raise _invalid(f"{key} must be a table")
    return table


def _sha256(table: dict[str, Any], key: str) -> str:
    return _text(table, key, _SHA256, "a SHA-256 of 64 hex digits").lower()


def _text(table: dict[str, Any], key: str, pattern: str, meaning: str) -> str:
    value = table.get(key)
    if not (isinstance(value, str) and re.fullmatch(pattern, value.strip())):
        found = "is missing" if value is None else f"is {value!r}"
        raise _invalid(f"the pin's {key} {found}: it must be {meaning}, in quotes")
    return value.strip()


def _require_known(table: dict[str, Any], known: Collection[str], prefix: str) -> None:
    for key in table:
        if key not in known:
            raise _invalid(f"unknown key {prefix + key!r}: the keys there are {', '.join(known)}")


def _invalid(problem: str) -> WorkspaceError:
    return WorkspaceError(f"{CONFIG_NAME}: {problem}")
