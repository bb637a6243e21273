"""A classifier's two outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coreml_reference.arrays import Array
from coreml_reference.kernels.shapes import require


def classify(probabilities: Array, labels: Sequence[Any]) -> tuple[Array, Array]:
    """Return the likeliest label, and a dictionary of all labels inside an array of rank 0."""
    require(
        probabilities.size == len(labels) > 0,
        f"{probabilities.size} probabilities for {len(labels)} labels",
    )
    by_label = dict(zip(labels, probabilities.ravel().tolist(), strict=True))
    return np.array(labels[int(probabilities.argmax())]), np.array(by_label, object)
