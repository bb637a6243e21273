"""The pytest plugin of one side: it picks the job's tests and reports events to the parent."""

import gc
import json
import os
import sys
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from coreml_workspace.ab.worker import cases, decompositions
from coreml_workspace.ab.worker.exports import SharedExports
from coreml_workspace.ab.worker.job import JOB_VARIABLE, Job, enclosing
from coreml_workspace.ab.worker.outcome import summarise


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Side(Job.read(Path(os.environ[JOB_VARIABLE]))))


class Side:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.targets = set(job.targets)
        self.on_the_way = {outer for target in job.targets for outer in enclosing(target)}
        self.events = os.open(job.events, os.O_WRONLY | os.O_APPEND)
        self.exports = SharedExports()
        self.items: dict[str, pytest.Item] = {}
        self.matched: set[str] = set()
        self.selected = 0
        self.phases: list[tuple[pytest.TestReport, pytest.CallInfo[None]]] = []
        self.checked_modules = 0

    def emit(self, event: str, **fields: Any) -> None:
        # One write, so that the lines of several workers do not mix.
        os.write(self.events, json.dumps({"event": event, **fields}).encode() + b"\n")

    def test_id(self, node: pytest.Item | pytest.Collector) -> str:
        """The node id, with a path that is the same on both sides."""
        name, path = next(
            (name, path) for name, path in self.job.paths.items() if node.path.is_relative_to(path)
        )
        file = (name / node.path.relative_to(path)).as_posix()
        return file + "".join(node.nodeid.partition("::")[1:])

    def pytest_collection(self, session: pytest.Session) -> None:
        # Not on the command line, where xdist's controller would import their conftest, and torch.
        # Relative, since pytest takes a "[" in the workspace's own path for a parameter.
        session.config.args = [os.path.relpath(path) for path in self.job.paths.values()]
        if self.job.shortcuts:
            self.exports.install()
            decompositions.install()

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if collector.path == Path(self.job.tree):
            collector.name = "tree"  # -k matches folder names, which must not tell the sides apart

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_parametrize_id(self, val: object, argname: str) -> str:
        # Upstream's conftest does this to every test collected after it, whatever its folder.
        return f"{argname}={val!s}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str) -> list[Any] | None:
        if not self.job.shortcuts:
            return None
        test_id = f"{self.test_id(collector)}::{name}"
        wanted = test_id in self.on_the_way or self.targets.intersection(enclosing(test_id))
        return None if wanted else []

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.failed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E ").strip()
            self.emit("error", message=f"{collector.path.name} could not be collected: {cause}")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        ids = {item: self.test_id(item) for item in items}
        hits = {item: self.targets.intersection(enclosing(ids[item])) for item in items}
        self.matched = set().union(*hits.values())
        items[:] = [item for item in items if hits[item]]
        yield  # -k is applied here
        self.selected = len(items)
        families: dict[str, list[pytest.Item]] = {}
        for item in items:
            if cases.in_shard(ids[item], self.job.shard):
                families.setdefault(cases.family(ids[item]), []).append(item)
        items[:] = [item for family in families.values() for item in family]
        self.items = {ids[item]: item for item in items}
        if self.job.first_batch is not None:
            items[:] = [item for item in items if ids[item] in self.job.first_batch]

    def pytest_collection_finish(self) -> None:
        gc.freeze()
        if not self.job.shortcuts:
            gc.enable()  # otherwise the collection before each test is enough
        os.chdir(Path(self.job.events).parent)  # what tests leave behind goes with that folder
        self.check_imports()
        self.emit(
            "collected",
            cases={test_id: cases.cell(item) for test_id, item in self.items.items()},
            selected=self.selected,
            unmatched=sorted(self.targets - self.matched),
            imported=getattr(sys.modules.get("coremltools"), "__file__", None),
        )

    def check_imports(self) -> None:
        """The venv's editable install could supply a module that this tree lacks."""
        if len(sys.modules) == self.checked_modules:
            return
        self.checked_modules = len(sys.modules)
        tree = os.path.join(self.job.tree, "")  # noqa: PTH118 - for the trailing separator
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "coremltools":
                file = getattr(module, "__file__", None)
                if file and not file.startswith(tree):
                    self.emit("error", message=f"{name} came from {file}, not from the tree")
                    return

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        try:
            os.kill(self.job.parent, 0)
        except ProcessLookupError:
            os._exit(1)  # the command was killed, and nobody reads our results
        test_id = self.test_id(item)
        self.exports.enter(cases.family(test_id))
        self.phases = []
        self.emit("started", id=test_id, worker=os.environ.get("PYTEST_XDIST_WORKER", ""))
        start = time.monotonic()
        result = yield
        self.check_imports()
        outcome = summarise(self.phases, self.job.tree)
        self.emit("finished", id=test_id, seconds=round(time.monotonic() - start, 3), **outcome)
        return result

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error:
            self.emit("died", worker=node.gateway.id)

    def pytest_runtest_call(self) -> None:
        if not self.job.shortcuts:
            gc.unfreeze()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self.phases.append((report, call))
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        """Stay for the reruns: a new process would import torch again."""
        result = yield
        if self.job.batches is not None:
            self.emit("idle")
            for line in os.fdopen(self.job.batches):
                self.exports.enter("")
                items = [self.items[test_id] for test_id in json.loads(line)]
                for item, following in zip(items, [*items[1:], None], strict=True):
                    session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                self.emit("idle")
        return result
