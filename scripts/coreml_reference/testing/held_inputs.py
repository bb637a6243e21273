"""Keep the arrays that were given to Core ML until it has let go of them.

Apple's proxy releases them a second or so after a prediction, on a thread that does not hold the
interpreter's lock. If that is the last reference, the process may crash:
https://github.com/apple/coremltools/pull/2827
"""

import ctypes
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from coreml_reference.arrays import Array

BYTES_BETWEEN_SWEEPS = 256 * 2**20


class HeldInputs:
    def __init__(self) -> None:
        self._arrays: dict[int, Array] = {}
        self._new_bytes = 0

    def hold(self, values: Iterable[Any]) -> None:
        if self._new_bytes > BYTES_BETWEEN_SWEEPS:
            self._sweep()
        for value in values:
            if isinstance(value, np.ndarray):
                self._arrays[id(value)] = value
                self._new_bytes += value.nbytes

    def _sweep(self) -> None:
        # An array that nobody else has shows what the count is when it is ours alone.
        self._arrays[0] = np.empty(0)
        counts = {key: sys.getrefcount(array) for key, array in self._arrays.items()}
        self._arrays = {key: self._arrays[key] for key in counts if counts[key] > counts[0]}
        self._new_bytes = 0


HELD = HeldInputs()
# A script ends right after its last prediction. One reference too many keeps Python from letting
# go of the arrays as it shuts down.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(HELD))
