"""The plugin's hooks. Each test's report gets `coreml`, the record of its Observation."""

# Upstream pins pytest 7.1.2, which lacks some of the types that are named here.
from __future__ import annotations

import gc
import logging
import random
import sys
import zlib
from collections import Counter
from collections.abc import Generator
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from coreml_reference import UnsupportedOp
from coreml_reference.testing import upstream
from coreml_reference.testing.observation import Observation
from coreml_reference.testing.replacement import Replacement
from coreml_reference.testing.sampling import portable_id, same_in_every_process

TESTS_BETWEEN_THAWS = 500
# The exit status of a run that is neither a pass nor a failure.
NO_VERDICT = 2


class NumericTests:
    def __init__(self, runtime: str, tight: bool = True) -> None:
        self.runtime = runtime
        self.tight = tight
        self.replacements: list[Replacement] = []
        self.patch = pytest.MonkeyPatch()
        self.current = Observation()
        self.keep_models_in: Path | None = None
        self.tests_started = 0
        self.evidence: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()
        self.risks: Counter[str] = Counter()
        self.disagreements: list[str] = []
        self.faults: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        # xdist's controller runs no test, and is spared the import of torch.
        if not session.config.pluginmanager.has_plugin("dsession"):
            self.replacements = upstream.install(
                self.patch, self.runtime, lambda: self.current, self.tight
            )
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["coreml"] = list(map(astuple, self.replacements))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for fields in getattr(node, "workeroutput", {}).get("coreml", ()):
            if Replacement(*fields) not in self.replacements:
                self.replacements.append(Replacement(*fields))

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        # Some parameters are drawn at random as their module loads.
        if isinstance(collector, pytest.Module):
            _seed(collector.path.name)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_parametrize_id(self) -> Generator[None, str | None, str | None]:
        # Upstream's ids hold str(value), which may have an address or a symbol's number in it.
        name = yield
        return name and same_in_every_process(name)

    def freeze_heap(self) -> None:
        # Every conversion ends in gc.collect(), which would walk all of torch's objects, and all
        # that earlier exports left in its caches. A thaw now and then frees what has died since.
        self.tests_started += 1
        if self.tests_started % TESTS_BETWEEN_THAWS == 0:
            gc.unfreeze()
        gc.collect()
        gc.freeze()

    def pytest_unconfigure(self) -> None:
        self.patch.undo()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.current = Observation(keep_models_in=self.keep_models_in)
        self.freeze_heap()
        _seed(portable_id(item))
        upstream.restart_generated_names()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        # One of upstream's tests leaves a filter behind that turns a warning into an error.
        logger = logging.getLogger("coremltools")
        filters = list(logger.filters)
        try:
            return (yield)
        finally:
            logger.filters = filters

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call":
            if call.excinfo and isinstance(call.excinfo.value, UnsupportedOp):
                self.current.unsupported.update(call.excinfo.value.ops)
                report.outcome, report.longrepr = "passed", None
            vars(report)["coreml"] = self.current.record()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record = getattr(report, "coreml", None)
        if record and record["fault"]:
            self.faults.append(f"{report.nodeid}: {record['fault']}")
        if record and not report.skipped:
            self.risks.update(record["risks"])
            self.evidence[record["evidence"]] += 1
            if report.failed:
                self.failures[record["evidence"]] += 1
            self.unsupported.update(record["unsupported"])
            self.disagreements += [f"{report.nodeid}: {line}" for line in record["disagreements"]]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        unguarded = any(r.guards_verdict and not r.took_effect for r in self.replacements)
        # xdist takes this status from a worker for a keyboard interrupt.
        if (unguarded or self.faults) and not hasattr(session.config, "workeroutput"):
            session.exitstatus = max(session.exitstatus, NO_VERDICT)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("Core ML evidence")
        terminalreporter.line(_tally(self.evidence) or "no test ran")
        if self.failures:
            terminalreporter.line(f"of these, failed: {_tally(self.failures)}")
        if made := self.evidence.total() - self.evidence["none"]:
            numbers = made - self.evidence["converted"]
            terminalreporter.line(
                f"{numbers} of {made} tests that made a model got numbers ({numbers / made:.1%})"
            )
        if self.unsupported:
            terminalreporter.line(f"ops that the reference lacks: {_tally(self.unsupported)}")
        for line in self.disagreements:
            terminalreporter.line(f"runtimes disagree: {line}")
        for risk, count in self.risks.most_common():
            terminalreporter.line(f"risk in {count} of the tests: {risk}")
        for line in self.faults:
            terminalreporter.line(f"no verdict on {line}", red=True)
        for replacement in self.replacements:
            if not replacement.took_effect:
                so = ", so this run is invalid" if replacement.guards_verdict else ""
                terminalreporter.line(
                    f"the plugin's change to upstream's {replacement.name} had no effect{so}",
                    red=True,
                )


def _seed(name: str) -> None:
    seed = zlib.crc32(name.encode())
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())
