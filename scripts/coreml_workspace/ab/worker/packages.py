"""Tell from an error or a skip which package a test lacks."""

import re

_LACKS = re.compile(
    r"ModuleNotFoundError: No module named '(\w+)'"
    r"|could not import '(\w+)"  # pytest.importorskip
    r"|^(?:Skipped: )?(\w+)(?: \d\.x)? not found\.$"  # upstream's skips
    # Upstream's tests import these only if they are there, and some use them regardless.
    r"|NameError: name '(tf|torchvision|torchaudio|torchao|transformers|executorch)' is not defined"
)
_ON_PYPI = {"tf": "tensorflow", "sklearn": "scikit-learn", "pytorch": "torch", "pil": "pillow"}


def missing(cause: str) -> str:
    """The name that pip knows it by, or "" if no package is the cause."""
    found = _LACKS.search(cause)
    name = found[found.lastindex].lower() if found and found.lastindex else ""
    return "" if name == "coremltools" else _ON_PYPI.get(name, name)
