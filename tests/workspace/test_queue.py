"""The pool's queue, on a simulated clock."""

import heapq
import itertools
import random
from collections import Counter

import pytest

from coreml_workspace.ab.execution.queue import SPARE_WORKERS, Queue

START_SECONDS = 6


def simulate(cores, jobs):
    """`jobs` are (tree, cases, seconds). Returns how busy the cores were, and the starts."""
    queue, workers, running = Queue(cores), Counter(), []
    now = busy_seconds = starts = finished = 0
    for tree, cases, seconds in jobs:
        queue.add(tree, seconds, cases)
    for number in itertools.count():
        if assignment := queue.take():
            seconds = assignment.job + START_SECONDS * (not assignment.warm)
            starts += not assignment.warm
            workers[assignment.tree] += not assignment.warm
            workers.subtract([assignment.retire] if assignment.retire else [])
            busy_seconds += seconds
            heapq.heappush(running, (now + seconds, number, assignment.tree))
            assert len(running) <= cores and workers.total() <= cores + SPARE_WORKERS
            assert sum(job[2] == assignment.tree for job in running) <= workers[assignment.tree]
        elif running:
            now, _, tree = heapq.heappop(running)
            queue.done(tree, alive=True)
            finished += 1
        else:
            break
    assert finished == len(jobs)
    return busy_seconds / (now * cores), starts


def families(tree, number, seconds):
    draw = random.Random(tree)
    return [(tree, 3, draw.expovariate(1 / seconds)) for _ in range(number)]


@pytest.mark.parametrize(
    "jobs",
    [
        # What fails on main fails early, so main's cores must move to the patched tree.
        families("main", 2000, 0.25) + families("patched", 2000, 0.6),
        families("patched", 3000, 0.5),
        [job for patch in range(60) for job in families(f"tree {patch}", 20 + 5 * patch, 0.4)],
    ],
    ids=["both sides", "main is stored", "each patch alone"],
)
def test_sixteen_cores_stay_busy(jobs):
    busy, starts = simulate(16, jobs)
    assert busy > 0.95
    assert starts * START_SECONDS < 0.2 * sum(seconds for _, _, seconds in jobs)


def test_a_few_cases_start_one_worker_a_tree():
    assert simulate(16, families("main", 4, 0.3) + families("patched", 4, 0.3))[1] == 2


def test_one_core_serves_both_trees_in_turn():
    assert simulate(1, families("main", 50, 0.3) + families("patched", 50, 0.3)) == (1, 2)


def test_a_crash_costs_one_worker():
    queue = Queue(2)
    for number in range(100):
        queue.add("tree", number, 3)
    assert [queue.take().warm, queue.take().warm, queue.take()] == [False, False, None]
    queue.done("tree", alive=False)
    queue.done("tree", alive=True)
    assert [queue.take().warm, queue.take().warm] == [True, False]
