"""Matrix products."""

import numpy as np

from coreml_reference import limits
from coreml_reference.arrays import Array
from coreml_reference.kernels.shapes import broadcast, require


def matmul(x: Array, y: Array) -> Array:
    require(
        x.ndim and y.ndim and x.shape[-1] == y.shape[-min(y.ndim, 2)],
        f"there is no product of the shapes {x.shape} and {y.shape}",
    )
    batch = broadcast(x.shape[:-2], y.shape[:-2])
    limits.check_size((*batch, *x.shape[-2:-1], *y.shape[1:][-1:]))
    return np.asarray(x @ y)
