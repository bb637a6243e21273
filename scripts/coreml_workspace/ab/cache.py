"""A bounded store of JSON values. An entry that cannot be read is a miss."""

import gzip
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any

from coreml_workspace.files import write_atomically
from coreml_workspace.workspace import Workspace

LIMIT_BYTES = 200 * 2**20
LIMIT_ENTRIES = 2000


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _entry(workspace: Workspace, key: object) -> Path:
    return workspace.cache / "results" / f"{digest(key)}.json.gz"


def load(workspace: Workspace, key: object) -> Any:
    entry = _entry(workspace, key)
    try:
        value = json.loads(gzip.decompress(entry.read_bytes()))["value"]
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
        return None
    entry.touch()
    return value


def store(workspace: Workspace, key: object, value: object) -> None:
    entry = _entry(workspace, key)
    entry.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(entry, gzip.compress(json.dumps({"value": value}).encode(), compresslevel=1))
    _evict(entry.parent)


def _evict(folder: Path) -> None:
    entries = sorted(
        ((each.stat(), each) for each in folder.iterdir()), key=lambda e: -e[0].st_mtime
    )
    total = 0
    for rank, (status, entry) in enumerate(entries):
        total += status.st_size
        if total > LIMIT_BYTES or rank >= LIMIT_ENTRIES:
            entry.unlink()
