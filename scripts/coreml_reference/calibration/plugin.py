"""The pytest plugin of a calibration: it picks the cases, and its verdict is the exit status."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator

import pytest

from coreml_reference.calibration.tally import Tally
from coreml_reference.testing.sampling import covering


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--calibration-seed", type=int, default=0)


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Calibration(config.getoption("calibration_seed")))


class Calibration:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.tally = Tally()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        functions = defaultdict(list)
        for item in items:
            functions[item.nodeid.partition("[")[0]].append(item)
        items[:] = [item for cases in functions.values() for item in covering(cases, self.seed)]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            cause = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E").strip()
            self.tally.uncollected.append(f"{report.nodeid}: {cause}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        vars(report)["cause"] = call.excinfo.exconly() if call.excinfo else ""
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record = getattr(report, "coreml", {})
        # xdist reports a worker's crash in no phase.
        if report.when not in ("setup", "call", "teardown"):
            record = {"fault": "its process crashed"}
        if record or (report.when == "setup" and not report.passed):
            self.tally.add(report.nodeid, report.outcome, getattr(report, "cause", ""), record)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        ran = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if ran and not hasattr(session.config, "workeroutput"):
            session.exitstatus = self.tally.status

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        # After pytest's own last line, which counts the listed cases as failed.
        if not hasattr(config, "workeroutput"):
            print("", *self.tally.lines(), sep="\n")
