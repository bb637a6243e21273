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
from coreml_reference.nn.parameters import choice, weights
from coreml_reference.nn.registry import layer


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


@layer("embeddingND", min_rank=2)
def _embedding(p: Message, indices: Array) -> Array:
    table = weights(p.weights, p.embeddingSize, p.vocabSize).T
    rows = gather(table, indices.squeeze(-1), 0)
    return rows + weights(p.bias) if p.hasBias else rows
