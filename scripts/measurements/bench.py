"""Time the A/B, as ratios within one run, and check that no reuse changes a result."""

import argparse
import os
import platform
import re
import sqlite3
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from coreml_workspace.ab.selection.names import TORCH_OPS
from measurements.workbench import OPS, Workbench

CLASSES = ["TestPad", "TestMaxPool"]
REPEATS = 3
# Unless it is asked for whole, plain pytest runs every Nth case, and its time is scaled up.
BASELINE_STRIDE = 17
FIRST_RELEASE = "e5c59af"
# Few pooling cases execute the first, and nearly all of max and average pooling the second.
NARROW_HELPER, WIDE_HELPER = "_max_pool_by_slicing", "_pool"
# All that plain pytest needs to run the same cases.
BASELINE_PLUGIN = """
import os, time

def pytest_collection():
    from coremltools.converters.mil.frontend.torch.test import testing_utils as utils
    utils.frontends[:] = [utils.TorchFrontend.TORCHSCRIPT, utils.TorchFrontend.TORCHEXPORT]

def pytest_collection_modifyitems(items):
    print(f"collected={len(items)}")
    items[:] = items[:: int(os.environ["STRIDE"])]

def pytest_runtestloop():
    import torch._dynamo, torch.export._trace  # paid once, so not to be scaled up
    global start
    start = time.monotonic()

def pytest_sessionfinish(session):
    print(f"ran={len(session.items)} seconds={time.monotonic() - start}")
"""
ONE_OP_TEST = """

class TestCumSumFromTheEnd(TorchBaseTest):
    @pytest.mark.parametrize("backend, frontend", itertools.product(backends, frontends))
    def test_from_the_end(self, backend, frontend):
        model = ModuleWrapper(torch.cumsum, {{"dim": -1}})
        self.run_compare_torch((2, {size}), model, backend=backend, frontend=frontend)
"""


class Row(NamedTuple):
    name: str
    seconds: list[float]
    # The time that it is a ratio of, and the most that this ratio should be.
    of: float | None = None
    target: str = ""

    def __str__(self) -> str:
        middle, low, high = statistics.median(self.seconds), min(self.seconds), max(self.seconds)
        spread = f" ({low:.1f} to {high:.1f})" if len(self.seconds) > 1 else ""
        ratio = f"{middle / self.of:#.3g}" if self.of else ""
        return f"| {self.name} | {middle:.1f}{spread} | {ratio} | {self.target} |"


def outcomes(bench: Workbench) -> dict[str, Any]:
    results = bench.results()
    return {"changed code": results["changed_code"]} | {
        case["id"]: [case["verdict"], case["model"]]
        + [case[side][part] for side in ("base", "patched") for part in ("outcome", "evidence")]
        for case in results["tests"]
    }


def require_same(bench: Workbench, expected: dict[str, Any], cause: str) -> None:
    found = outcomes(bench)
    for case in sorted(expected.keys() | found.keys(), key=lambda case: case == "changed code"):
        if (before := expected.get(case)) != (after := found.get(case)):
            sys.exit(f"{cause} changed {case}: {before} became {after}")


def edit_helper(bench: Workbench, helper: str, statement: str) -> None:
    """Put a statement first in a function of ops.py."""
    file = bench.workspace.patched / OPS
    start = rf'(\ndef {helper}\(.*?:\n(?:    """.*?"""\n)?)'
    text, found = re.subn(start, rf"\1    {statement}\n", file.read_text(), flags=re.DOTALL)
    if found != 1:
        sys.exit(f"the series has no {helper} any more: name another helper")
    file.write_text(text)


def plain_pytest(bench: Workbench, cases: int, stride: int) -> float:
    """Once a tree, with no number compared."""
    workspace = bench.workspace
    (workspace.work / "baseline.py").write_text(BASELINE_PLUGIN)
    command = [str(workspace.python), "-m", "pytest", "-q", "-c", os.devnull, "--rootdir=."]
    command += ["-p", "baseline", "-p", "no:cacheprovider", *(f"{TORCH_OPS}::{c}" for c in CLASSES)]
    total = 0.0
    for tree in (workspace.main, workspace.patched):
        variables = {"INCLUDE_MIL_FP32_UNIT_TESTS": "1", "STRIDE": str(stride)}
        path = f"{tree}{os.pathsep}{workspace.work}"
        run = bench.time(command, tree, (0, 1), PYTHONPATH=path, **variables)
        said = {k: float(v) for k, v in re.findall(r"(collected|ran|seconds)=([\d.]+)", run.output)}
        if said.get("collected") != cases:
            sys.exit(f"plain pytest did not collect the same {cases} cases")
        total += run.seconds + said["seconds"] * (cases / said["ran"] - 1)
    return total


def slices(bench: Workbench, whole: bool) -> Iterator[Row]:
    def run(*options: str) -> float:
        return bench.nox("test", "--", *options, *CLASSES, allowed=(0, 1)).seconds

    cold = [run("--no-cache") for _ in range(REPEATS - 1)]
    cases = len(bench.results()["tests"])
    # An edit that changes results: what is reused after it must be what a cold run gives.
    edit_helper(bench, WIDE_HELPER, "x = mb.add(x=x, y=x)")
    run()
    reused = outcomes(bench)
    if not bench.results()["counts"]["regressed"] + bench.results()["counts"]["still-failing"]:
        sys.exit(f"the edit to {WIDE_HELPER} broke no case, so it checks nothing")
    cold.append(run("--no-cache"))
    require_same(bench, reused, "running with nothing reused")
    bench.time(["git", "checkout", "--", OPS], bench.workspace.patched)

    baseline = plain_pytest(bench, cases, 1 if whole else BASELINE_STRIDE)
    scaled = "" if whole else f", scaled up from every {BASELINE_STRIDE}th"
    yield Row(f"plain pytest on `TestPad TestMaxPool`, {cases} cases a tree{scaled}", [baseline])
    yield Row("the same as a cold A/B, numbers compared", cold, baseline, "0.12")


def default_job(bench: Workbench, whole: bool) -> Iterator[Row]:
    if not whole:
        bench.nox("test", "--", "--list")
        _keep_only_the_survey(bench)
    cold = bench.nox("test", "--", *["--no-cache"] * whole)
    expected = outcomes(bench)
    survey = "with its survey" if whole else "its survey in hand"
    memory = f"largest process {cold.peak_gigabytes:.1f} GB"
    yield Row(
        f"the default job, cold, {survey}: {len(expected) - 1} cases; {memory}", [cold.seconds]
    )

    def after(name: str, edit: Callable[[int], object], repeats: int, target: str) -> Row:
        seconds = []
        for number in range(repeats):
            edit(number)
            seconds.append(bench.nox("build", "test").seconds)
            # The edits move or add lines, so the coverage is not the same.
            require_same(bench, expected | {"changed code": bench.results()["changed_code"]}, name)
        return Row(name, seconds, cold.seconds, target)

    def add_comment(number: int) -> None:
        edit_helper(bench, WIDE_HELPER, f"# comment {number}")

    def add_statement(helper: str, number: int) -> None:
        edit_helper(bench, helper, f"_ = {number}")

    yield after("nothing changed", lambda _: None, REPEATS, "0.01")
    yield after("a comment edited in `ops.py`", add_comment, REPEATS, "0.03")
    for helper in (NARROW_HELPER, WIDE_HELPER):
        yield after(f"`{helper}` edited", partial(add_statement, helper), 1, "0.15")
    bench.time(["git", "checkout", "--", OPS], bench.workspace.patched)


def added_test(bench: Workbench, _whole: bool) -> Iterator[Row]:
    imports, runs = [], []
    file = bench.workspace.patched / TORCH_OPS
    before = file.read_text()
    for size in range(3, 3 + REPEATS):
        command = [str(bench.workspace.python), "-c", "import torch, coremltools"]
        imports.append(bench.time(command).seconds)
        file.write_text(before + ONE_OP_TEST.format(size=size))
        runs.append(bench.nox("test", "--", "TestCumSumFromTheEnd").seconds)
    file.write_text(before)
    yield Row("`import torch, coremltools`", imports)
    yield Row("one added test, from the edit to the verdict", runs, statistics.median(imports))


def _keep_only_the_survey(bench: Workbench) -> None:
    pin_tree = bench.time(
        ["git", "rev-parse", "pin^{tree}"], bench.workspace.patched
    ).output.strip()
    with sqlite3.connect(bench.workspace.cache / "records.sqlite", isolation_level=None) as store:
        store.execute("DELETE FROM entries WHERE tree != ?", [pin_tree])


def against_first_release() -> Iterator[Row]:
    """Each in a fresh clone, with its own install."""
    first_runs, one_op = [], []
    for commit, repeats in ((FIRST_RELEASE, 1), ("HEAD", REPEATS)):
        bench = Workbench("bench", commit)
        first_runs.append(bench.nox("build", "test").seconds)
        patches = (_one_op_patch(bench, size) for size in range(3, 3 + repeats))
        one_op.append([bench.nox("test", "--", "--patch", patch).seconds for patch in patches])
    yield Row(f"the first `nox -s build test` at {FIRST_RELEASE}", first_runs[:1])
    yield Row("the same now", first_runs[1:], first_runs[0], "2")
    yield Row(f"`test --patch` of a change to `cumsum` at {FIRST_RELEASE}", one_op[0])
    yield Row("the same now, the first time", one_op[1][:1], one_op[0][0], "0.10")
    yield Row("and for other changes to it", one_op[1][1:], one_op[0][0], "0.10")


def _one_op_patch(bench: Workbench, size: int) -> str:
    ops = bench.on_pin(OPS).replace(
        "def cumsum(context, node):\n", f"def cumsum(context, node):\n    _ = {size}\n"
    )
    tests = bench.on_pin(TORCH_OPS) + ONE_OP_TEST.format(size=size)
    return bench.patch_file({OPS: ops, TORCH_OPS: tests})


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s bench --", description=__doc__)
    parts = {"job": default_job, "slices": slices, "added-test": added_test}
    parser.add_argument(
        "--only", choices=[*parts, "growth", "first-release"], help="this part; growth is job"
    )
    parser.add_argument(
        "--whole", action="store_true", help="scale nothing up, and time the survey"
    )
    args = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| | seconds | ratio | at most |\n| --- | --: | --: | --: |")
    if args.only == "first-release":
        print(*against_first_release(), sep="\n")
        return
    bench = Workbench("bench")
    bench.build()
    only = "job" if args.only == "growth" else args.only
    for part in [parts[only]] if only else parts.values():
        for row in part(bench, args.whole):
            print(row, flush=True)
    bench.remove()


if __name__ == "__main__":
    main()
