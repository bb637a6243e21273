"""How far the cases are, on stderr: one line that is redrawn, or now and then a new one."""

import asyncio
import sys
import time
from collections import Counter

PIPED_INTERVAL = 20.0
TERMINAL_INTERVAL = 0.2


class Progress:
    def __init__(self) -> None:
        # By what the cases are run for, such as "survey" or "main".
        self.asked: Counter[str] = Counter()
        self.done: Counter[str] = Counter()

    async def show(self) -> None:
        """Keep printing until the task is cancelled."""
        start, terminal = time.monotonic(), sys.stderr.isatty()
        try:
            while True:
                await asyncio.sleep(TERMINAL_INTERVAL if terminal else PIPED_INTERVAL)
                parts = [f"{name} {self.done[name]}/{n}" for name, n in self.asked.items() if n]
                line = "  ".join([f"{time.monotonic() - start:3.0f} s", *(parts or ["collecting"])])
                # The cursor goes back, so that a note is written over this line.
                _write(f"\x1b[K{line}\r" if terminal else f"{line}\n")
        finally:
            if terminal:
                _write("\x1b[K")


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
