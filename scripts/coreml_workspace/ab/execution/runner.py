"""Ask for listings and records. They come from the store if they hold, else from the pool."""

import asyncio
import gc
import shutil
import signal
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from coreml_workspace.ab.code import footprints
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.conditions import Conditions
from coreml_workspace.ab.execution.options import Options
from coreml_workspace.ab.execution.pool import Pool
from coreml_workspace.ab.execution.progress import Progress
from coreml_workspace.ab.execution.records import Records
from coreml_workspace.ab.execution.sources import Sources
from coreml_workspace.ab.execution.store import Store
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.worker.messages import Holds, Listing, Query, Record
from coreml_workspace.git.run import tree_of
from coreml_workspace.series.stack import Stack

Answer = TypeVar("Answer")


class Runner:
    def __init__(self, built: Stack, options: Options, debug: bool = False) -> None:
        workspace = built.workspace
        self.workspace, self.options = workspace, options
        self.conditions = Conditions(workspace, options)
        self.store = Store(workspace.cache / "records.sqlite", reuse=options.reuse)
        self.sources = Sources(workspace.patched, self.store)
        pin_tree = tree_of(workspace.patched, built.pin_commit)
        self.records = Records(self.store, self.sources, self.conditions, pin_tree)
        self.pool = Pool(workspace, options, debug)
        self.progress = Progress()
        # The cases that a worker ran for each tree, rather than the store having them.
        self.ran: dict[Tree, set[str]] = {}
        self._listings: dict[tuple[Tree, Query], asyncio.Task[Listing]] = {}

    async def listing(self, tree: Tree, query: Query) -> Listing:
        if (tree, query) not in self._listings:
            self._listings[tree, query] = task = asyncio.create_task(self._list(tree, query))
            # If it fails after all have stopped waiting, asyncio would print a traceback at exit.
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listings[tree, query])

    async def _list(self, tree: Tree, query: Query) -> Listing:
        if stored := self.records.listing(tree, query):
            return stored
        listed = await self.pool.ask(tree, query)
        self.records.keep_listing(tree, query, listed)
        return listed.listing

    def stored(self, tree: Tree, case_ids: Iterable[str]) -> dict[str, Record]:
        found = {case_id: self.records.record(tree, case_id) for case_id in case_ids}
        return {
            case_id: record
            for case_id, record in found.items()
            if record and record.trial.first.seconds <= self.options.timeout
        }

    async def run(self, tree: Tree, case_ids: list[str], label: str = "") -> dict[str, Record]:
        """`label` is for the progress line."""
        found = self.stored(tree, case_ids)
        missing = [case_id for case_id in case_ids if case_id not in found]
        return found | await self._run(tree, missing, label or tree.role, lambda _, record: record)

    async def confirm(self, tree: Tree, records: dict[str, Record]) -> dict[str, Record]:
        """Run these cases a second time, unless they have been."""
        once = [case_id for case_id, record in records.items() if len(record.trial.attempts) == 1]
        again = await self._run(tree, once, "again", lambda i, new: _joined(records[i], new))
        return records | again

    async def _run(
        self, tree: Tree, case_ids: list[str], label: str, finish: Callable[[str, Record], Record]
    ) -> dict[str, Record]:
        found: dict[str, Record] = {}

        def take(case_id: str, record: Record) -> None:
            found[case_id] = finish(case_id, record)
            if self.options.shortcuts:  # without them, no case starts afresh
                self.records.keep_record(tree, case_id, found[case_id])
            self.progress.done[label] += 1

        families: dict[str, list[str]] = {}
        # The sweeps take longest, and at the end they would leave cores idle.
        for case_id in sorted(case_ids, key=lambda case_id: not ids.is_sweep(case_id)):
            families.setdefault(ids.family(case_id), []).append(case_id)
        self.progress.asked[label] += len(case_ids)
        self.ran.setdefault(tree, set()).update(case_ids)
        await self.pool.run(tree, list(map(tuple, families.values())), take)
        return found


def with_runner(
    built: Stack,
    options: Options,
    work: Callable[[Runner], Awaitable[Answer]],
    debug: bool = False,
) -> Answer:
    """Do `work`, and leave no process behind, whether it ends, fails or is interrupted."""
    workspace, runner = built.workspace, Runner(built, options, debug)
    workspace.report.mkdir(parents=True, exist_ok=True)
    conditions.prepare_bytecode(workspace, runner.conditions.environment)
    for folder in (workspace.sweeps, *([] if options.shortcuts else [workspace.patched])):
        conditions.drop_stale_bytecode(folder)
    for former in (workspace.cache / "results", *(workspace.work / "scratch").glob("[a-z]*")):
        shutil.rmtree(former, ignore_errors=True)  # what earlier releases kept there

    async def supervised() -> Answer:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task
        for stop in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(stop) != signal.SIG_IGN:
                loop.add_signal_handler(stop, task.cancel)
        if debug:
            loop.add_signal_handler(signal.SIGINT, lambda: None)  # it is the debugger's
        showing = None if debug else asyncio.create_task(runner.progress.show())
        try:
            return await work(runner)
        finally:
            await runner.pool.close()
            if showing:
                showing.cancel()

    # Syntax trees and records are millions of objects that live long, and no garbage.
    thresholds = gc.get_threshold()
    gc.set_threshold(2_000_000)
    try:
        return asyncio.run(supervised())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    finally:
        gc.set_threshold(*thresholds)
        runner.store.close()


async def together(*work: Awaitable[Answer]) -> list[Answer]:
    """As asyncio.gather, but the first error stops the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _joined(first: Record, second: Record) -> Record:
    trial = replace(first.trial, attempts=first.trial.attempts + second.trial.attempts)
    return Record(
        trial,
        first.executed,
        footprints.union(first.inherited, second.executed, second.inherited),
        footprints.union(first.imports, second.imports),
        max(first.holds, second.holds, key=list(Holds).index),
    )
