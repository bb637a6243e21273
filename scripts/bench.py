"""Time the A/B beside plain pytest, in one run. It works in a copy, so your edits are safe."""

import argparse
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coreml_workspace.ab.selection import TORCH_OPS

ROOT = Path(__file__).parents[1]
COPY = ROOT / ".work" / "bench"
VENV = ".work/venv"
PYTHON = str(COPY / VENV / "bin" / "python")
OPS = COPY / ".work" / "patched" / "coremltools/converters/mil/frontend/torch/ops.py"
TESTS = COPY / ".work" / "patched" / TORCH_OPS
CLASSES = ["TestPad", "TestMaxPool"]
REPEATS = 3
# All that plain pytest needs to run the same cases.
BOTH_FRONTENDS = """
def pytest_collection():
    from coremltools.converters.mil.frontend.torch.test import testing_utils as utils
    utils.frontends[:] = [utils.TorchFrontend.TORCHSCRIPT, utils.TorchFrontend.TORCHEXPORT]
"""
ADDED_TEST = """

class TestAdded{number}(TorchBaseTest):
    @pytest.mark.parametrize("backend, frontend", itertools.product(backends, frontends))
    def test_added(self, backend, frontend):
        model = nn.ReflectionPad3d(1)
        self.run_compare_torch((1, 2, 4, 5, 6), model, backend=backend, frontend=frontend)
"""
Row = tuple[str, float, str, str]


@dataclass
class Timed:
    seconds: float
    peak_gigabytes: float
    output: str


def timed(command: list[str], folder: Path = COPY, allowed: int = 0, **env: str) -> Timed:
    print(" ".join(command[1:]), file=sys.stderr, flush=True)
    log = COPY / "bench.log"
    start = time.monotonic()
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | env, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start
    if os.waitstatus_to_exitcode(status) not in (0, allowed):
        sys.exit(f"that command failed: see {log}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Timed(seconds, usage.ru_maxrss * unit / 1e9, log.read_text())


def nox(*words: str) -> Timed:
    return timed([shutil.which("nox") or "nox", "-s", *words])


def last_results() -> Any:
    return json.loads((COPY / ".work" / "report" / "results.json").read_bytes())


def outcomes() -> dict[str, list[Any]]:
    return {
        case["id"]: [case["verdict"], case["model"]]
        + [case[side][part] for side in ("base", "patched") for part in ("outcome", "evidence")]
        for case in last_results()["tests"]
    }


def plain_pytest(cases: int, *options: str) -> float:
    """Once a tree, with no number compared."""
    (COPY / "both_frontends.py").write_text(BOTH_FRONTENDS)
    command = [
        PYTHON,
        "-m",
        "pytest",
        "-q",
        "-c",
        os.devnull,
        "--rootdir=.",
        "-p",
        "both_frontends",
    ]
    command += ["-p", "no:cacheprovider", *options, *(f"{TORCH_OPS}::{name}" for name in CLASSES)]
    total = 0.0
    for tree in (COPY / ".work" / "base", COPY / ".work" / "patched"):
        path = f"{tree}{os.pathsep}{COPY}"
        run = timed(command, tree, allowed=1, PYTHONPATH=path, INCLUDE_MIL_FP32_UNIT_TESTS="1")
        counts = re.findall(r"(\d+) (?:passed|failed|skipped|x\w+)", run.output.splitlines()[-1])
        if sum(map(int, counts)) != cases:
            sys.exit(f"plain pytest did not run the same {cases} cases: see {COPY / 'bench.log'}")
        total += run.seconds
    return total


def append(path: Path, text: str) -> None:
    path.write_text(path.read_text() + text)


def slices() -> Iterator[Row]:
    cold = nox("test", "--", "--no-cache", *CLASSES)
    expected = outcomes()
    baseline = plain_pytest(len(expected))
    yield f"baseline: plain pytest, {len(expected)} cases a tree", baseline, "1", ""

    def row(name: str, seconds: float, target: str = "") -> Row:
        return name, seconds, f"{seconds / baseline:.3f}", target

    yield row("`pytest -n auto`", plain_pytest(len(expected), "-n", "auto"))
    memory = f"largest process {cold.peak_gigabytes:.2f} GB"
    yield row(f"cold A/B, numbers compared; {memory}", cold.seconds, "0.20; 2 GB")
    append(OPS, "# an edit\n")
    yield row("A/B after an edit to `ops.py`", nox("test", "--", *CLASSES).seconds, "0.10")
    edited = outcomes()
    slow = nox("test", "--", "--no-shortcuts", *CLASSES).seconds
    if not expected == edited == outcomes():
        sys.exit("the shortcuts changed an outcome")
    yield row("A/B with every shortcut off: the same outcomes", slow)

    idle = [nox("build", "test", "--", *CLASSES) for _ in range(REPEATS)]
    if not all("results are cached" in run.output for run in idle):
        sys.exit("a run with nothing changed did not say that its results are cached")
    seconds = statistics.median(run.seconds for run in idle)
    yield row("`build test`, nothing changed", seconds, "0.01")

    tenth = nox("test", "--", "--no-cache", "--shard", "1/10", *CLASSES).seconds
    few = len(outcomes())
    growth = (
        f"{len(expected) / few:.1f} times the cases take {cold.seconds / tenth:.1f} times as long"
    )
    yield f"cold A/B of a tenth, {few} cases", tenth, growth, "11 times"


def added_test() -> Iterator[Row]:
    imports, runs, own = [], [], []
    for number in range(REPEATS):
        imports.append(timed([PYTHON, "-c", "import torch, coremltools"]).seconds)
        append(TESTS, ADDED_TEST.format(number=number))
        runs.append(nox("test", "--", f"TestAdded{number}::test_added").seconds)
        own.append(sum(case["patched"]["seconds"] for case in last_results()["tests"]))
    load, run, test = map(statistics.median, (imports, runs, own))
    yield "`import torch, coremltools`", load, "", ""
    ratio = f"{(run - test) / load:.2f} times the import, plus its own {test:.1f} s"
    yield "one added test (6 cases), edit to verdict", run, ratio, "1.5 times"


def make_copy() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    left_out = shutil.ignore_patterns(".git", ".work", ".*_cache", "upstream", "dist")
    shutil.copytree(ROOT, COPY, ignore=left_out)
    # Hard links spare a second install of torch. pip replaces a file rather than writing into it.
    shutil.copytree(ROOT / VENV, COPY / VENV, symlinks=True, copy_function=os.link)
    nox("build")
    # Neither kind of run should pay for the first compilation of the trees.
    nox("test", "--", "TestPad::test_constant_pad_1d")


def main() -> None:
    parts = {"slices": slices, "added-test": added_test}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="measure just this part")
    only = parser.parse_args().only
    make_copy()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| | seconds | of the baseline | target |\n| --- | --: | --- | --- |")
    for part in [parts[only]] if only else parts.values():
        for name, seconds, ratio, target in part():
            print(f"| {name} | {seconds:.1f} | {ratio} | {target} |", flush=True)
    shutil.rmtree(COPY)


if __name__ == "__main__":
    main()
