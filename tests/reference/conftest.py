import gc

import pytest


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mlmodel"


@pytest.fixture(scope="session", autouse=True)
def _frozen_imports():
    # Every conversion ends in gc.collect(), which would walk all of torch's objects each time.
    gc.freeze()
