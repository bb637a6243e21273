"""How far both sides are, on stderr: one line that is redrawn, or now and then a new one."""

import sys
import time

from coreml_workspace.ab.side import Side

PIPED_INTERVAL = 20.0
TERMINAL_INTERVAL = 0.2


class Progress:
    def __init__(self) -> None:
        self.start = self.shown = time.monotonic()
        self.terminal = sys.stderr.isatty()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    def show(self, base: Side, patched: Side) -> None:
        interval = TERMINAL_INTERVAL if self.terminal else PIPED_INTERVAL
        if time.monotonic() - self.shown >= interval:
            self.shown = time.monotonic()
            line = f"{self.seconds:3.0f} s  main {_state(base)}  patched {_state(patched)}"
            self._write(f"\r\x1b[K{line}" if self.terminal else f"{line}\n")

    def clear(self) -> None:
        if self.terminal:
            self._write("\r\x1b[K")

    @staticmethod
    def _write(text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)


def _state(side: Side) -> str:
    record = side.record
    if record.cases is None:
        return "collecting"
    reruns = sum(len(attempts) > 1 for attempts in record.attempts.values())
    return f"{len(record.attempts)}/{len(record.cases)}" + (f" (+{reruns} rerun)" if reruns else "")
