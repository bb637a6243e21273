"""Public architectures, small enough to convert in seconds. Only `building` imports torch."""

from coreml_conformance.cells import Cell
from coreml_conformance.generating.zoo import from_timm, from_torchvision, from_transformers
from coreml_conformance.generating.zoo.entry import Architecture

ARCHITECTURES = {
    each.name: each._replace(task=task)
    for library in (from_transformers, from_timm, from_torchvision)
    for task, entries in library.BY_TASK.items()
    for each in entries
}
# In fp32, rounding cannot excuse a difference.
DEFAULT_CELLS = (Cell("trace", "fp32"), Cell("export", "fp32"))

__all__ = ["ARCHITECTURES", "DEFAULT_CELLS", "Architecture"]
