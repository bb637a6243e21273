"""Time and weigh `compare` on model files, beside their own `convert`. The table goes to stdout."""

import argparse
import gc
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

from coreml_conformance import comparing
from coreml_conformance.generating import model_file, model_script


def _convert(path: Path, package: Path) -> None:
    file = model_file.load(path)
    assert file.convert, f"{path} has no `convert`"
    with model_script.as_a_script(file.path):
        file.convert().save(str(package))


def _compare(path: Path, package: Path | None) -> None:
    *lines, status = comparing.report(path, package)
    assert status == 0, lines


def _used(work: Callable[[], None]) -> tuple[float, float]:
    """Return the CPU seconds and the peak MiB that the work adds to this process."""
    before, start = _peak(), time.process_time()
    work()
    return time.process_time() - start, _peak() - before


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB.


def _in_a_fork(work: Callable[[], None]) -> str:
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        seconds, peak = pool.submit(_used, work).result()
    return f"{seconds:.1f} s, {peak:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    paths = parser.parse_args().files
    torch.set_num_threads(1)
    print("| File | `convert` alone | `compare FILE` | `compare FILE PACKAGE` |")
    print("| --- | --- | --- | --- |")
    for path in paths:
        model_file.load(path)  # The forks then do not pay for what it imports.
        gc.collect()
        gc.freeze()
        with tempfile.TemporaryDirectory() as scratch:
            package = Path(scratch, "model.mlpackage")
            cells = [_in_a_fork(partial(_convert, path, package))]
            cells += [_in_a_fork(partial(_compare, path, given)) for given in (None, package)]
        print(f"| `{path.name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
