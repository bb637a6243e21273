"""Put the tree's modules back as they were after import.

Otherwise one case could leave a result in a cache, and the next would use it without executing
the code that made it. An edit to that code would then seem not to touch the second case.
"""

import functools
import logging
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CellType, FunctionType, MethodType
from typing import Any

from coreml_workspace.ab.worker.recording import NOTES

_LRU_CACHE = type(functools.cache(len))
# Python compares two tuples faster than a loop compares their items, and few items ever differ.
_BATCH = 100
_PLAIN = frozenset([str, int, float, bool, bytes, type(None)])


class ModuleSnapshot:
    """A shallow copy of each mutable object that can be reached from the modules in `folders`."""

    def __init__(self, folders: Iterable[Path]) -> None:
        prefixes = tuple(f"{folder}/" for folder in folders)
        spaces = {name: getattr(m, "__dict__", {}) for name, m in list(sys.modules.items())}
        self.ours = {n for n, s in spaces.items() if str(s.get("__file__")).startswith(prefixes)}
        self.containers: list[tuple[Any, Any]] = [(os.environ, dict(os.environ))]
        # The class behind each read-only view in `containers`, by the view's id.
        self.classes: dict[int, type] = {}
        self.cells: list[tuple[CellType, Any]] = []
        self.caches: list[tuple[Any, int]] = []

        # What other packages own is not ours to put back, even if the tree has a name for it.
        seen = {
            id(value)
            for name, space in spaces.items()
            if name not in self.ours
            for value in (space, *space.values())
            if type(value) in (dict, list, set)
        }
        seen.update(id(spaces[name].get(NOTES)) for name in self.ours)
        waiting: list[Any] = [spaces[name] for name in self.ours]
        while waiting:
            value = waiting.pop()
            if type(value) not in _PLAIN and id(value) not in seen:
                seen.add(id(value))
                waiting += self._remember(value)
        self.batches = [
            tuple(zip(*self.containers[start : start + _BATCH], strict=True))
            for start in range(0, len(self.containers), _BATCH)
        ]

    def _remember(self, value: Any) -> Iterator[Any]:
        """Copy what can change in it, and yield what it holds."""
        kind = type(value)
        if issubclass(kind, dict):
            self.containers.append((value, dict(value)))
            yield from value.values()
        elif issubclass(kind, list | set | deque):
            self.containers.append((value, value.copy()))
            yield from value
        elif issubclass(kind, tuple | frozenset):
            yield from value
        elif kind is _LRU_CACHE and value.__module__ in self.ours:
            self.caches.append((value, value.cache_info().misses))
            yield value.__wrapped__
        elif kind is FunctionType and value.__module__ in self.ours:
            yield from (vars(value), value.__defaults__, value.__kwdefaults__, value.__closure__)
        elif kind is CellType and value != CellType():
            self.cells.append((value, value.cell_contents))
            yield value.cell_contents
        elif kind in (staticmethod, classmethod, MethodType):
            yield value.__func__
        elif kind is property:
            yield value.fget
        elif issubclass(kind, type):
            if value.__module__ in self.ours:
                view = vars(value)
                self.containers.append((view, dict(view)))
                self.classes[id(view)] = value
                yield from view.values()
        elif kind is logging.Logger or (kind.__module__ in self.ours and kind.__dictoffset__):
            yield vars(value)

    def restore(self) -> None:
        changed = (batch for batch in self.batches if _differs(*batch))
        for live, saved in (pair for batch in changed for pair in zip(*batch, strict=True)):
            if not _differs(live, saved):
                continue
            if id(live) in self.classes:
                _set_attributes(self.classes[id(live)], saved)
            else:
                _refill(live, saved)
        for cell, contents in self.cells:
            cell.cell_contents = contents
        for number, (cache, misses) in enumerate(self.caches):
            if cache.cache_info().misses != misses:
                cache.cache_clear()
                self.caches[number] = cache, 0


def _differs(live: Any, saved: Any) -> bool:
    try:
        return bool(live != saved)
    except Exception:  # only a replaced element is compared, and arrays refuse that
        return True


def _refill(container: Any, saved: Any) -> None:
    container.clear()
    if isinstance(saved, dict):
        for key, value in saved.items():  # a Counter's `update` would add
            container[key] = value
    elif isinstance(saved, set):
        container.update(saved)
    else:
        container.extend(saved)


def _set_attributes(owner: type, saved: dict[str, Any]) -> None:
    for name in vars(owner).keys() - saved.keys():
        type.__delattr__(owner, name)
    for name, value in saved.items():
        if name not in vars(owner) or vars(owner)[name] is not value:
            type.__setattr__(owner, name, value)
