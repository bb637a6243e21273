"""Print how time and memory grow with the pixels: python tests/reference/scaling.py

Two 3 x 3 convolutions of 32 channels, converted from torch. Each size gets a new process.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import coreml_reference

SMALL, LARGE = 512, 1620


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure(path):
    model = coreml_reference.load(path)
    before, inputs, seconds = peak_megabytes(), model.example_inputs(), []
    for _ in range(3):
        start = time.process_time()
        model.predict(inputs)
        seconds.append(time.process_time() - start)
    print(min(seconds), peak_megabytes() - before, peak_megabytes())


def compare(backend):
    import torch

    from converted_models import convert

    module = torch.nn.Sequential(*(torch.nn.Conv2d(32, 32, 3, padding=1) for _ in range(2)))
    rows = []
    for side in SMALL, LARGE:
        with tempfile.TemporaryDirectory() as folder:
            example = torch.zeros(1, 32, 8, 8)
            path = convert(module, example, backend, Path(folder), (1, 32, side, side))
            command = [sys.executable, __file__, path]
            printed = subprocess.check_output(command, stderr=subprocess.DEVNULL)
        rows.append(list(map(float, printed.split())))
    (small_time, small_memory, _), (large_time, large_memory, peak) = rows
    print(
        f"{backend}: {(LARGE / SMALL) ** 2:.1f} times the pixels take "
        f"{large_time / small_time:.1f} times the CPU time and "
        f"{large_memory / small_memory:.1f} times the memory; the process peaks at {peak:.0f} MB"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        for backend in "fp16", "fp32", "neuralnetwork":
            compare(backend)
