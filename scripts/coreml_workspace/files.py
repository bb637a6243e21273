"""Reads text files, and writes files so that no reader ever sees half of one."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from coreml_workspace.errors import WorkspaceError

MEGABYTE = 1 << 20


def write_atomically(path: Path, data: bytes | str) -> None:
    write_together({path: data.encode() if isinstance(data, str) else data})


def write_together(contents: Mapping[Path, bytes], mode: int = 0o666) -> None:
    """Write every file in full before replacing the first, so that a full disk changes none."""
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.draft") for path in contents}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode)
            with draft.open("wb") as stream:
                stream.write(contents[path])
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete the temporary files that a killed `write_together` left."""
    for draft in folder.glob(".*.draft"):
        draft.unlink()


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which replaces `path` only once it is complete."""
    draft = path.with_name(f".{path.name}.incomplete")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_text(path: Path, limit: int = MEGABYTE, errors: str = "strict") -> str:
    """Read UTF-8, or the UTF-16 that PowerShell's `>` writes."""
    with path.open("rb") as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise WorkspaceError(
            f"{path} is larger than the limit of {limit // MEGABYTE} MB: is it the right file?"
        )
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise WorkspaceError(f"{path}, line {line}, is not UTF-8: save it as UTF-8") from None


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: Path) -> str | None:
    """Return None for a missing file."""
    return sha256(path.read_bytes()) if path.is_file() else None
