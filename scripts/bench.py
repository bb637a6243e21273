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
RESULTS = COPY / ".work" / "report" / "results.json"
CLASSES = ["TestPad", "TestMaxPool"]
REPEATS = 3
SHARDS = 10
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
Outcomes = dict[str, list[Any]]


@dataclass
class Timed:
    seconds: float
    peak_gigabytes: float
    output: str

    @property
    def memory(self) -> str:
        return f"largest process {self.peak_gigabytes:.2f} GB"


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
    return json.loads(RESULTS.read_bytes())


def outcomes() -> Outcomes:
    return {
        case["id"]: [case["verdict"], case["model"]]
        + [case[side][part] for side in ("base", "patched") for part in ("outcome", "evidence")]
        for case in last_results()["tests"]
    }


def plain_pytest(cases: int, *options: str) -> float:
    """Once a tree, with no number compared."""
    (COPY / "both_frontends.py").write_text(BOTH_FRONTENDS)
    command = [PYTHON, "-m", "pytest", "-q", "-c", os.devnull, "--rootdir=."]
    command += ["-p", "both_frontends", "-p", "no:cacheprovider", *options]
    command += [f"{TORCH_OPS}::{name}" for name in CLASSES]
    total = 0.0
    for tree in (COPY / ".work" / "base", COPY / ".work" / "patched"):
        path = f"{tree}{os.pathsep}{COPY}"
        run = timed(command, tree, allowed=1, PYTHONPATH=path, INCLUDE_MIL_FP32_UNIT_TESTS="1")
        # Under xdist, log lines follow the summary.
        summary = "".join(re.findall(r"^\d+ \w+.* in [\d.]+s", run.output, re.MULTILINE)[-1:])
        counts = re.findall(r"(\d+) (?:passed|failed|skipped|x\w+)", summary)
        if sum(map(int, counts)) != cases:
            sys.exit(f"plain pytest did not run the same {cases} cases: see {COPY / 'bench.log'}")
        total += run.seconds
    return total


def append(path: Path, text: str) -> None:
    path.write_text(path.read_text() + text)


def require_same(expected: Outcomes, cause: str) -> None:
    found = outcomes()
    for case in sorted(expected.keys() | found.keys()):
        if (before := expected.get(case)) != (after := found.get(case)):
            sys.exit(f"{cause} changed {case}: {before} became {after}")


def nothing_changed(*selection: str) -> float:
    runs = [nox("build", "test", "--", *selection) for _ in range(REPEATS)]
    if not all("results are cached" in run.output for run in runs):
        sys.exit("a run with nothing changed did not say that its results are cached")
    return statistics.median(run.seconds for run in runs)


def slices() -> Iterator[Row]:
    cold = nox("test", "--", "--no-cache", *CLASSES).seconds
    expected = outcomes()
    baseline = plain_pytest(len(expected))
    yield f"baseline: plain pytest, {len(expected)} cases a tree", baseline, "1", ""

    def row(name: str, seconds: float, target: str = "") -> Row:
        return name, seconds, f"{seconds / baseline:#.3g}", target

    yield row("`pytest -n auto`", plain_pytest(len(expected), "-n", "auto"))
    yield row("cold A/B, numbers compared", cold, "0.20")
    append(OPS, "# an edit\n")
    edited = nox("test", "--", *CLASSES)
    require_same(expected, "the cache")
    yield row(f"A/B after an edit to `ops.py`; {edited.memory}", edited.seconds, "0.10; 2 GB")
    yield row("`build test`, nothing changed", nothing_changed(*CLASSES), "0.01")
    slow = nox("test", "--", "--no-shortcuts", *CLASSES).seconds
    require_same(expected, "--no-shortcuts")
    yield row("A/B with every shortcut off: the same outcomes", slow)


def growth() -> Iterator[Row]:
    """On the whole job, where starting up is a small part. Shards are uneven, so all are timed."""
    whole = nox("test", "--", "--no-cache")
    expected = outcomes()
    name = f"cold A/B of the whole job, {len(expected)} cases; {whole.memory}"
    yield name, whole.seconds, "", "2 GB"
    yield "`build test` of the whole job, nothing changed", nothing_changed(), "", ""

    seconds, files = [], []
    for shard in range(1, SHARDS + 1):
        seconds.append(nox("test", "--", "--no-cache", "--shard", f"{shard}/{SHARDS}").seconds)
        files.append(str(shutil.copy(RESULTS, COPY / f"shard-{shard}.json")))
    nox("merge", "--", *files)
    require_same(expected, "sharding")
    mean = statistics.mean(seconds)
    ratio = f"{SHARDS} times the cases take {whole.seconds / mean:.1f} times as long"
    yield f"the mean of its {SHARDS} shards: merged, the same outcomes", mean, ratio, "11 times"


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
    parts = {"slices": slices, "added-test": added_test, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="measure just this part")
    only = parser.parse_args().only
    make_copy()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| | seconds | ratio | target |\n| --- | --: | --- | --- |")
    for part in [parts[only]] if only else parts.values():
        for name, seconds, ratio, target in part():
            print(f"| {name} | {seconds:.1f} | {ratio} | {target} |", flush=True)
    shutil.rmtree(COPY)


if __name__ == "__main__":
    main()
