import gc

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mlmodel"


@pytest.fixture(scope="session", autouse=True)
def _frozen_imports():
    # Every conversion ends in gc.collect(), which would walk all of torch's objects each time.
    gc.freeze()


@pytest.fixture
def tiny_upstream(tmp_path):
    """A folder with enough of coremltools for the plugin to load, and quick to import."""
    files = {
        "_deps.py": "_HAS_TORCH = False",
        "__init__.py": "from . import _deps",
        "models/model.py": "_MLModelProxy = None",
        "converters/mil/testing_utils.py": "",
    }
    for name, text in files.items():
        file = tmp_path / "coremltools" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path
