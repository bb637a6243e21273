"""Run a saved Core ML model with NumPy, on any platform.

>>> model = coreml_reference.load("model.mlpackage")
>>> model.predict({"x": x})
{'y': array(...)}
"""

from coreml_reference.errors import ModelRefused, UnsupportedOp
from coreml_reference.listing import describe
from coreml_reference.model import Model, load

__all__ = ["Model", "ModelRefused", "UnsupportedOp", "describe", "load"]
