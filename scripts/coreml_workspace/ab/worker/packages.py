"""Tell what a test could not import: a package that is not installed, or a part of the tree."""

import re
from collections.abc import Iterator

# Upstream's tests import these only if they are there, and some use them regardless.
_OPTIONAL = ("tf", "torchvision", "torchaudio", "torchao", "transformers", "executorch")
# A skip has nothing but its reason. These are pytest's, upstream's and the judge's.
_SKIP_REASON = re.compile(
    r"could not import '(\w+)|^(?:Skipped: )?(\w+)(?: \d\.x)? not found\.$|No module named '(\w+)'"
)
_ON_PYPI = {"tf": "tensorflow", "sklearn": "scikit-learn", "pytorch": "torch", "pil": "pillow"}


def missing_in(error: BaseException) -> str:
    """Return pip's name of the package whose absence caused the error, or ""."""
    for cause in causes(error):
        if isinstance(cause, ModuleNotFoundError) and cause.name and "." not in cause.name:
            return _on_pypi(cause.name)
        if isinstance(cause, NameError) and cause.name in _OPTIONAL:
            return _on_pypi(cause.name)
    return ""


def named_in_skip(reason: str) -> str:
    found = _SKIP_REASON.search(reason)
    return _on_pypi(found[found.lastindex]) if found and found.lastindex else ""


def failed_import(error: BaseException) -> str:
    """Describe the failure to import a module or name of coremltools behind the error, if any."""
    for cause in causes(error):
        if isinstance(cause, ImportError) and f"{cause.name}.".startswith("coremltools."):
            return f"{type(cause).__name__}: {cause.msg.removesuffix(f' ({cause.path})')}"
    return ""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error, and each that it was raised `from`."""
    seen = []
    while error is not None and error not in seen:
        seen.append(error)
        yield error
        error = error.__cause__


def _on_pypi(module: str) -> str:
    return "" if module == "coremltools" else _ON_PYPI.get(module.lower(), module.lower())
