"""MIL ops, a family a file. Importing a family registers its ops."""

from coreml_reference.mil.ops import (  # noqa: F401
    activations,
    control_flow,
    convolution,
    creation,
    elementwise,
    indexing,
    layout,
    normalization,
    padding,
    pooling,
    quantization,
    recurrent,
    reductions,
    resizing,
)
