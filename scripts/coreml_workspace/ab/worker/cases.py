"""Where a collected test lies in the matrix of backends and frontends."""

import re
import zlib
from typing import Any

import pytest

BACKEND_IN_ID = re.compile(r"mlprogram|neuralnetwork|fp16|fp32")


def cell(item: pytest.Item) -> dict[str, str | None]:
    parameters: dict[str, Any] = item.callspec.params if hasattr(item, "callspec") else {}
    backend = parameters.get("backend")
    if isinstance(backend, tuple):
        name, precision = (*backend, None)[:2]
    else:
        name, precision = getattr(backend, "backend", None), getattr(backend, "precision", None)
    frontend = getattr(parameters.get("frontend"), "name", None)
    return {"backend": name, "precision": precision, "frontend": frontend and frontend.lower()}


def family(test_id: str) -> str:
    """The same for cases that differ only in their backend, and so can share an export."""
    return BACKEND_IN_ID.sub("", test_id)


def in_shard(test_id: str, shard: tuple[int, int] | None) -> bool:
    return shard is None or zlib.crc32(family(test_id).encode()) % shard[1] == shard[0] - 1
