"""Run a seeded sample that takes equally from every test class."""

import hashlib
from collections import defaultdict

import pytest


def portable_id(item: pytest.Item) -> str:
    """A test's id without the folders, which depend on pytest's rootdir."""
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


class Sample:
    def __init__(self, size: int, seed: int) -> None:
        self.size = size
        self.seed = seed

    def _rank(self, item: pytest.Item) -> bytes:
        return hashlib.sha256(f"{self.seed} {portable_id(item)}".encode()).digest()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        classes = defaultdict(list)
        for item in items:
            classes[item.parent].append(item)
        chosen = {
            item
            for cases in classes.values()
            for item in sorted(cases, key=self._rank)[: self.size]
        }
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]
