"""Start a worker: `python -m coreml_workspace.ab.worker SOCKET PARENT`."""

import gc
import os
import shutil
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

from coreml_workspace.ab.worker.messages import Setup
from coreml_workspace.ab.worker.recording import Recorder


def main(socket: int, parent: int) -> int:
    # Importing torch makes a million objects and no garbage.
    gc.disable()
    os.set_inheritable(socket, False)
    connection = Connection(socket)
    setup: Setup = connection.recv()
    threading.Thread(target=_end_with, args=(parent, setup.scratch), daemon=True).start()
    recorder = Recorder(setup)
    recorder.install()

    import pytest

    from coreml_workspace.ab.worker.server import Server

    return pytest.main(setup.pytest_options, [Server(setup, connection, recorder)])


def _end_with(parent: int, scratch: Path) -> None:
    """Exit when the parent does, since one that was killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    shutil.rmtree(scratch, ignore_errors=True)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    status = main(*map(int, sys.argv[1:]))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # spares freeing all of torch
