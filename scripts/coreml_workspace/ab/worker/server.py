"""The pytest plugin that takes requests in place of pytest's own loop."""

import gc
import os
import resource
import sys
import time
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from coreml_conformance import ConformanceError
from coreml_reference.testing.hooks import NumericTests
from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.cases import ABSENT, Trial
from coreml_workspace.ab.worker import decompositions, generated, keeping, outcome
from coreml_workspace.ab.worker.collection import Collection
from coreml_workspace.ab.worker.exports import SharedExports
from coreml_workspace.ab.worker.fresh_state import FreshState
from coreml_workspace.ab.worker.generated import GeneratedCase
from coreml_workspace.ab.worker.messages import (
    Departure,
    Failed,
    FindDeparture,
    Finished,
    Holds,
    Listed,
    Listing,
    ListTests,
    Query,
    Ready,
    Record,
    RunCases,
    Setup,
    Started,
)
from coreml_workspace.ab.worker.recording import Recorder


class CannotGoOn(Exception):
    pass


class Server:
    def __init__(self, setup: Setup, connection: Connection, recorder: Recorder) -> None:
        self.setup, self.connection, self.recorder = setup, connection, recorder
        self.collection = Collection(setup)
        self.exports = SharedExports()
        self.imports: Footprint = {}
        self.state: FreshState | None = None
        self.modules_checked = 0
        self.phases: list[outcome.Phase] = []

    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(self.collection)

    def pytest_collection(self, session: pytest.Session) -> bool:
        self.session = session
        numeric_tests = session.config.pluginmanager.get_plugin("coreml-numeric-tests")
        assert isinstance(numeric_tests, NumericTests)
        self.numeric_tests = numeric_tests
        self.replacements = list(numeric_tests.replacements)
        if self.setup.shortcuts:
            self.replacements += [*self.exports.install(), *decompositions.install()]
        self.collection.start(session)
        return True

    def pytest_runtestloop(self) -> bool:
        gc.freeze()
        if not self.setup.shortcuts:
            gc.enable()  # otherwise the collection before each test is enough
        os.chdir(self.setup.scratch)  # what tests leave behind goes with that folder
        try:
            self._report_replacements()
            while request := self.connection.recv():
                self._forget_earlier_cases()
                if isinstance(request, RunCases):
                    self._run(request)
                elif isinstance(request, FindDeparture):
                    self.connection.send(Departure(keeping.departure(request)))
                else:
                    self._list(request)
        except (CannotGoOn, ConformanceError, pytest.UsageError) as error:
            self.connection.send(Failed(str(error)))
        return True

    def _report_replacements(self) -> None:
        idle = [each for each in self.replacements if not each.took_effect]
        if guards := [each.name for each in idle if each.guards_verdict]:
            raise CannotGoOn(
                f"upstream's {guards[0]} could not be switched on, so a pass would prove too "
                "little: undo the change to it, or adapt coreml_reference.testing"
            )
        self.connection.send(Ready(tuple(each.name for each in idle)))

    def _forget_earlier_cases(self) -> None:
        self.exports.forget()
        if self.state:
            self.state.restore()

    def _list(self, query: Query) -> None:
        if isinstance(query, ListTests):
            listing = self.collection.listing(query)
        else:
            listing = generated.listing(query)
        self._note_imports(self.recorder.take())
        self.connection.send(Listed(listing, self.imports, self._holds()))

    def _run(self, request: RunCases) -> None:
        items = self._find(request.ids)
        self._note_imports(self.recorder.take())
        if self.setup.shortcuts and not self.state:
            self.state = FreshState([self.setup.tree, self.setup.workspace / ids.SWEEPS])
        for case_id in request.ids:
            if case_id not in items:
                record = Record(Trial((ABSENT,)), holds=Holds.ONCE)
                self.connection.send(Finished(case_id, record))

        earlier: Footprint = {}
        children = _work_of_children()
        # With no test after the last, fixtures of every scope end with the request.
        following = [*list(items.values())[1:], None]
        for (case_id, item), next_item in zip(items.items(), following, strict=False):
            self.connection.send(Started(case_id))
            trial = self._run_item(item, next_item, request.keep)
            executed = self.recorder.take()
            inherited = footprints.without(earlier, executed)
            earlier = footprints.union(earlier, executed)
            if self._has_imported():
                # What it left behind cannot be told from the import's work, so it must stay.
                self._note_imports(earlier)
                self.state = FreshState([self.setup.tree, self.setup.workspace / ids.SWEEPS])
            self._check_modules()
            holds = self._holds()
            if holds == Holds.WHILE_UNTOUCHED and _work_of_children() != children:
                holds = Holds.FOR_THIS_TREE
            record = Record(trial, executed, inherited, self.imports, holds)
            self.connection.send(Finished(case_id, record))

    def _find(self, case_ids: tuple[str, ...]) -> dict[str, pytest.Item]:
        found: dict[str, pytest.Item] = {}
        trouble = Listing()
        for function in dict.fromkeys(map(ids.function_of, case_ids)):
            if not ids.is_generated(function):
                items = self.collection.find(function, trouble)
                found |= {self.collection.id_of(item): item for item in items}
        if trouble.errors:
            raise CannotGoOn(trouble.errors[0])
        for case_id in filter(ids.is_generated, case_ids):
            found[case_id] = GeneratedCase.from_parent(self.session, name=case_id)
        generated.require_loadable(case_ids)
        return {case_id: found[case_id] for case_id in case_ids if case_id in found}

    def _run_item(
        self, item: pytest.Item, next_item: pytest.Item | None, keep: Path | None
    ) -> Trial:
        self.phases = []
        if isinstance(item, GeneratedCase):  # its judge keeps them itself
            item.keep, keep = keep and keep / "0", None
        self.numeric_tests.keep_models_in = keep
        start = time.monotonic()
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        seconds = time.monotonic() - start
        trial = outcome.summarise(self.phases, self.numeric_tests.current, seconds, self.setup)
        if keep and keep.exists():
            keeping.write_values(self.numeric_tests.current, keep)
        return item.annotate(trial) if isinstance(item, GeneratedCase) else trial

    def _has_imported(self) -> bool:
        return not self.imports.keys() >= self.recorder.notes.keys()

    def _note_imports(self, executed: Footprint) -> None:
        if executed or self._has_imported():
            before = self.imports
            self.imports = footprints.union(before, self.recorder.imported(), executed)
            if self.imports.keys() != before.keys():
                self.state = None
        self._check_modules()

    def _check_modules(self) -> None:
        """The venv's editable install could supply a module that this tree lacks."""
        if len(sys.modules) == self.modules_checked:
            return
        self.modules_checked = len(sys.modules)
        for name, module in list(sys.modules.items()):
            file = name.partition(".")[0] == "coremltools" and getattr(module, "__file__", None)
            if file and not file.startswith(self.recorder.prefix):
                raise CannotGoOn(f"{name} came from {file}, not from the tree")

    def _holds(self) -> Holds:
        unknown = self.recorder.met_stranger or not self.setup.shortcuts
        return Holds.ONCE if unknown else Holds.WHILE_UNTOUCHED

    def pytest_runtest_call(self) -> None:
        if not self.setup.shortcuts:
            gc.unfreeze()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self.phases.append((report, call))
        return report


def _work_of_children() -> int:
    """It grows whenever a process that this one started has ended."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
