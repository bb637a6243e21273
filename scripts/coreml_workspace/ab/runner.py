"""Run both sides at once, reuse what is cached, and rerun the cases that differ."""

import os
import time
from typing import Any

from coreml_workspace.ab import cache, conditions
from coreml_workspace.ab.plan import Options, Plan, Tree
from coreml_workspace.ab.progress import Progress
from coreml_workspace.ab.side import Record, Side
from coreml_workspace.ab.verdicts import Attempt, differ
from coreml_workspace.workspace import Workspace

POLL_SECONDS = 0.02
# Below this, starting more processes takes longer than they save.
CASES_FOR_MORE_PROCESSES = 40
SMALLEST_BATCH = 6


class Run:
    """`facts` is whatever else the outcomes depend on; it goes into the cache's key."""

    def __init__(self, workspace: Workspace, plan: Plan, options: Options, facts: Any) -> None:
        self.workspace, self.plan, self.options, self.facts = workspace, plan, options, facts
        self.base = self._side("base", plan.base)
        self.patched = self._side("patched", plan.patched)
        # A second process on the patched tree, which adds its reruns to the same record.
        self.spare = Side(workspace, "patched", plan.patched.directory, options, Record())
        # For each case that has passed twice in a row, the models that it made then.
        self.steady: dict[str, str | None] = self._cached("steady", plan.base) or {}

    def _key(self, name: str, tree: Tree) -> object:
        options = self.options
        settings = [options.keyword, options.shard, options.runtime, options.timeout]
        return [name, tree.id, self.plan.targets, settings, options.shortcuts, self.facts]

    def _cached(self, name: str, tree: Tree) -> Any:
        return self.options.use_cache and cache.load(self.workspace, self._key(name, tree))

    def _side(self, name: str, tree: Tree) -> Side:
        record = Record(**(self._cached(name, tree) or {}))
        return Side(self.workspace, name, tree.directory, self.options, record)

    def execute(self) -> None:
        sides = [self.base, self.patched]
        processes = [*sides, self.spare]
        progress = Progress()
        try:
            while not any(side.record.errors for side in sides):
                work = {side: self._work(side) for side in sides if not side.busy}
                active = [side for side in processes if side.busy or work.get(side)]
                if not active:
                    break
                for side, targets in work.items():
                    if targets:
                        if not side.ran:
                            conditions.drop_stale_bytecode(side.tree)
                        share = max(1, self._cores() // len(active))
                        side.start(targets, 1 if self._few(side, targets) else share)
                self._use_spare_core()
                time.sleep(POLL_SECONDS if progress.seconds < 10 else POLL_SECONDS * 10)
                for side in processes:
                    side.poll()
                progress.show(self.base, self.patched)
        finally:
            progress.clear()
            for side in processes:
                side.stop()

    def _use_spare_core(self) -> None:
        """Main is done first, since what fails there fails early. Its core takes the reruns."""
        free = not (self.base.busy or self.spare.busy) and self._cores() > self.patched.workers
        if free and self.patched.busy:
            targets = self._reruns(self.patched)
            if len(targets) >= (1 if self.spare.pytest else CASES_FOR_MORE_PROCESSES):
                self.spare.record = self.patched.record
                self.spare.start(_batch(targets), 1, collect=self.plan.targets)

    def _cores(self) -> int:
        usable = getattr(os, "sched_getaffinity", None)
        return self.options.jobs or (len(usable(0)) if usable else os.cpu_count() or 1)

    def _few(self, side: Side, targets: list[str]) -> bool:
        if side.record.cases is not None:
            return len(targets) < CASES_FOR_MORE_PROCESSES
        if (theirs := self._other(side).record.cases) is not None:
            return len(theirs) < CASES_FOR_MORE_PROCESSES
        return len(targets) == 1 and "::test" in targets[0]

    def _other(self, side: Side) -> Side:
        return self.patched if side is self.base else self.base

    def _work(self, side: Side) -> list[str]:
        if side.record.cases is None:
            return self.plan.targets
        if unrun := side.unrun():
            return unrun
        other = self._other(side)
        if side.pytest is None and (other.record.cases is None or other.unrun()):
            return []  # a new process is dear: wait for the whole list
        reruns = self._reruns(side)
        return _batch(reruns) if side is self.patched and side.pytest else reruns

    def _reruns(self, side: Side) -> list[str]:
        theirs = self._other(side).record.attempts
        return [
            test_id
            for test_id, ours in side.record.attempts.items()
            if len(ours) == 1 and test_id in theirs and differ(ours[0], theirs[test_id][0])
            if side is self.base or not self._is_taken_care_of(test_id, ours[0])
        ]

    def _is_taken_care_of(self, test_id: str, attempt: Attempt) -> bool:
        in_hand = self.patched.has_in_hand(test_id) or self.spare.has_in_hand(test_id)
        return in_hand or self._is_steady(test_id, attempt)

    def _is_steady(self, test_id: str, attempt: Attempt) -> bool:
        """A third pass with the very same models needs no fourth, whatever else was edited."""
        known = self.steady.get(test_id)
        return known is not None and known == _passing_models(attempt)

    def remember(self) -> None:
        """Cache each side, unless something says that a second run might go differently."""
        if self.base.record.errors or self.patched.record.errors:
            return
        for side, tree in ((self.base, self.plan.base), (self.patched, self.plan.patched)):
            settled = {
                test_id: attempts
                for test_id, attempts in side.record.attempts.items()
                if _repeatable(attempts)
            }
            if side.ran:
                record = vars(side.record) | {"attempts": settled}
                cache.store(self.workspace, self._key(side.name, tree), record)
        if self.patched.ran:
            steady = {
                test_id: _passing_models(attempts[0])
                for test_id, attempts in self.patched.record.attempts.items()
                if _passing_models(attempts[0]) == _passing_models(attempts[-1])
                if len(attempts) > 1 or self._is_steady(test_id, attempts[0])
            }
            cache.store(self.workspace, self._key("steady", self.plan.base), steady)


def _batch(reruns: list[str]) -> list[str]:
    """Ever smaller, so that two processes which share them end together."""
    return reruns[: max(SMALLEST_BATCH, len(reruns) // 3)]


def _passing_models(attempt: Attempt) -> str | None:
    passed = attempt["outcome"] == "passed" and attempt.get("models")
    return cache.digest(attempt["models"]) if passed else None


def _repeatable(attempts: list[Attempt]) -> bool:
    """The machine, not the tree, may have caused a crash, a timeout, a flake or a full disk."""
    first = attempts[0]
    return (
        first["outcome"] == attempts[-1]["outcome"]
        and first["outcome"] not in ("crashed", "timeout")
        and not first.get("message", "").startswith(("OSError", "MemoryError"))
    )
