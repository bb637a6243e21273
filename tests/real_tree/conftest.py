import pytest

from real_workspace import Change


@pytest.fixture
def on_pin(tmp_path):
    return Change(tmp_path, "pin")


@pytest.fixture
def on_series(tmp_path):
    return Change(tmp_path, "HEAD")
