"""Gather, scatter and embeddings."""

import numpy as np

from coreml_reference.arrays import Array, Index, Message
from coreml_reference.kernels.indexing import (
    along_axis,
    by_coordinates,
    gather,
    on_axis,
    scatter,
)
from coreml_reference.kernels.layout import reshape
from coreml_reference.nn.parameters import choice
from coreml_reference.nn.registry import layer
from coreml_reference.nn.weights import weights


def _scatter(p: Message, x: Array, index: Index, updates: Array) -> Array:
    return scatter(x, index, updates, choice(p, "mode").removeprefix("SCATTER_").lower())


layer("gather")(lambda p, x, indices: gather(x, indices, p.axis))
layer("gatherAlongAxis")(lambda p, x, indices: x[along_axis(x, indices, p.axis)])
layer("gatherND")(lambda p, x, indices: x[by_coordinates(x, indices)])
layer("scatter")(lambda p, x, at, updates: _scatter(p, x, on_axis(x, at, p.axis), updates))
layer("scatterND")(lambda p, x, at, updates: _scatter(p, x, by_coordinates(x, at), updates))
layer("scatterAlongAxis")(
    lambda p, x, at, updates: _scatter(p, x, along_axis(x, at, p.axis), updates)
)
layer("whereNonZero")(lambda p, x: np.argwhere(x))


def _embed(p: Message, indices: Array, ones: int) -> Array:
    """The last `ones` axes of `indices` have size 1."""
    stored = weights(p)
    rows = gather(stored["weights"].T, reshape(indices, indices.shape[:-ones]), 0)
    return np.asarray(rows + stored.get("bias", 0))


layer("embeddingND")(lambda p, indices: _embed(p, indices, 1))
layer("embedding")(lambda p, indices: _embed(p, indices, 3)[..., None, None])
