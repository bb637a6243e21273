"""Keeps two commands from changing a workspace at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coreml_workspace.output import note


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Wait for the lock and hold it. The system releases it when a process is killed."""
    import logging

    import filelock  # It is slow to import, and not every command takes a lock.

    logging.getLogger("filelock").setLevel(logging.WARNING)  # An old nox prints debug lines.
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        note("Waiting for another command in this workspace to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
