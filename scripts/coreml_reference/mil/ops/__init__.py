"""MIL ops, a family a file. Importing a family registers its ops."""

from coreml_reference.mil.ops import (  # noqa: F401
    activations,
    compression,
    control_flow,
    convolution,
    creation,
    elementwise,
    indexing,
    layout,
    lists,
    normalization,
    padding,
    pooling,
    recurrent,
    reductions,
    resizing,
)
