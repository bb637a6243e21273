"""Neural network layers, a family a file. Importing a family registers its layers."""

from coreml_reference.nn.layers import (  # noqa: F401
    activations,
    convolution,
    creation,
    elementwise,
    indexing,
    layout,
    normalization,
    padding,
    pooling,
    recurrent,
    reductions,
    resizing,
)
