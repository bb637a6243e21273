"""Keep what was judged in a folder: the saved model, and each prediction's arrays."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coreml_conformance.judging.conversion import NETWORK, PACKAGE, Features

PARTS = ("inputs", "expected", "actual")


def clear(folder: Path) -> None:
    """Remove what an earlier judgement kept here, and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / PACKAGE, ignore_errors=True)
    (folder / NETWORK).unlink(missing_ok=True)
    for part in PARTS:
        for path in _files(folder, part):
            path.unlink()


def write(folder: Path, part: str, run: int, arrays: Mapping[str, Any]) -> None:
    np.savez(folder / f"{part}-{run}.npz", **arrays)


def read(folder: Path, part: str) -> list[Features]:
    """Return one part's arrays for each prediction."""
    runs = []
    for path in _files(folder, part):
        with np.load(path) as arrays:
            runs.append(dict(arrays))
    return runs


def _files(folder: Path, part: str) -> list[Path]:
    paths: list[Path] = []
    while (path := folder / f"{part}-{len(paths)}.npz").exists():
        paths.append(path)
    return paths
