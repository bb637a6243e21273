"""Run a saved Core ML model with NumPy, on any platform.

>>> model = coreml_reference.load("model.mlpackage")
>>> model.predict({"x": x})
{'y': array(...)}
"""

from coreml_reference.arrays import Intermediate
from coreml_reference.errors import ModelRefused, ReferenceFault, UnsupportedOp
from coreml_reference.listing import describe
from coreml_reference.model import Model, load
from coreml_reference.state import State

__all__ = [
    "Intermediate",
    "Model",
    "ModelRefused",
    "ReferenceFault",
    "State",
    "UnsupportedOp",
    "describe",
    "load",
]
