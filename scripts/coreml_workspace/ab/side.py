"""One tree's half of an A/B: its results so far, and the process that is adding to them."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coreml_workspace.ab.plan import Options
from coreml_workspace.ab.process import Pytest
from coreml_workspace.workspace import Workspace

# We hear of a test's start up to this many seconds late.
REPORTING_DELAY = 0.5
# pytest's statuses for: all passed, some failed, none was selected.
ORDERLY_ENDS = (0, 1, 5)


@dataclass
class Record:
    """All that a side has found out. It is what the cache holds."""

    # The cell of each collected case; None until collection has ended.
    cases: dict[str, dict[str, str | None]] | None = None
    selected: int = 0
    unmatched: list[str] = field(default_factory=list)
    imported: str | None = None
    attempts: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


class Side:
    def __init__(
        self, workspace: Workspace, name: str, tree: Path, options: Options, record: Record
    ) -> None:
        self.workspace, self.name, self.tree, self.options = workspace, name, tree, options
        self.record = record
        self.log = workspace.report / f"{name}.log"
        self.pytest: Pytest | None = None
        # The cases that the process has collected: after a crash, not all of them.
        self.loaded: set[str] = set()
        # What it was last asked to run, and on how many cores.
        self.targets: set[str] = set()
        self.workers = 0
        self.busy = False
        self.ran = False
        self.progressed = False
        self.crashed = False
        # By worker: the test that it is in, and since when.
        self.running: dict[str, tuple[str, float]] = {}

    def unrun(self) -> list[str]:
        return [case for case in self.record.cases or () if case not in self.record.attempts]

    def has_in_hand(self, test_id: str) -> bool:
        return self.busy and test_id in self.targets

    def start(self, targets: list[str], workers: int, collect: list[str] | None = None) -> None:
        """With `collect`, a new process loads all of that, so that later batches can go to it."""
        if not self.loaded.issuperset(targets):
            self.stop()
        self.busy = self.ran = True
        self.progressed = self.crashed = False
        self.targets = set(targets)
        if self.pytest:
            self.pytest.send(targets)
            return
        self.workers = workers
        loads, first_batch = (collect, targets) if collect else (targets, None)
        self.pytest = Pytest(
            self.workspace, self.tree, loads, self.options, workers, self.log, first_batch
        )

    def poll(self) -> None:
        if self.pytest is None:
            return
        status = self.pytest.process.poll()
        for event in self.pytest.read():
            self._take(event.pop("event"), event)
        if status is not None:
            self._ended(status)

    def stop(self) -> None:
        if self.pytest:
            self.pytest.close()
        self.pytest, self.busy = None, False

    def _take(self, kind: str, event: dict[str, Any]) -> None:
        record = self.record
        if kind == "collected":
            self.loaded = set(event["cases"])
            if record.cases is None:
                self.record = Record(**event, errors=record.errors)
                self.progressed = True
        elif kind == "started":
            self.running[event["worker"]] = event["id"], time.monotonic()
        elif kind == "finished":
            self.running = {w: test for w, test in self.running.items() if test[0] != event["id"]}
            self._finish(event.pop("id"), event)
        elif kind == "died" and event["worker"] in self.running:
            self._died(event["worker"])
        elif kind == "died":
            record.errors.append(f"a worker died outside any test: see {self._log_name()}")
        elif kind == "idle":
            self.busy = False
        elif kind == "error" and event["message"] not in record.errors:
            record.errors.append(event["message"])

    def _finish(self, test_id: str, result: dict[str, Any]) -> None:
        self.record.attempts.setdefault(test_id, []).append(result)
        self.progressed = True

    def _died(self, worker: str) -> None:
        test_id, start = self.running.pop(worker)
        seconds = round(time.monotonic() - start, 3)
        if seconds >= self.options.timeout - REPORTING_DELAY:
            outcome, cause = "timeout", f"no result after {self.options.timeout:g} s (--timeout)"
        else:
            outcome, cause = "crashed", "the process died during this test"
        message = f"{cause}: see {self._log_name()}"
        self._finish(
            test_id,
            {"outcome": outcome, "evidence": "none", "message": message, "seconds": seconds},
        )
        self.crashed = True

    def _ended(self, status: int) -> None:
        for worker in list(self.running):
            self._died(worker)
        complete = self.progressed and not self.unrun() and status in ORDERLY_ENDS
        if not (self.crashed or complete or self.record.errors):
            lines = self.log.read_text(errors="replace").strip().splitlines() or [""]
            cause = next((line for line in lines if line.startswith("ERROR: ")), lines[-1])
            self.record.errors.append(
                f"pytest ended outside any test, with status {status}: {cause[:300]} "
                f"(see {self._log_name()})"
            )
        self.stop()

    def _log_name(self) -> Path:
        return self.log.relative_to(self.workspace.root)
