"""Spare `run_decompositions` two chores that change nothing in its result.

Both are torch's private code. With a torch that lacks them, this does nothing, and says so.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

from coreml_reference.testing.replacement import Replacement


class _CheapCallable:
    """`collections.abc.Callable`, less the work of checking its parameters."""

    def __getitem__(self, parameters: object) -> object:
        return Callable

    def __instancecheck__(self, value: object) -> bool:
        return callable(value)


def install() -> Iterator[Replacement]:
    if "torch" not in sys.modules:
        return
    # `py_impl` runs thousands of times an export, and evaluates `Callable[...]` annotations.
    if found := hasattr(ops := sys.modules.get("torch._ops"), "Callable"):
        vars(ops)["Callable"] = _CheapCallable()
    yield Replacement("cheap annotations in torch._ops", found, guards_verdict=False)

    # It lists the dispatcher's ops again for each of some thirty namespaces; once is enough.
    program, utils = map(sys.modules.get, ("torch.export.exported_program", "torch._export.utils"))
    collect = getattr(program, "_collect_all_valid_cia_ops", None)
    materialize = getattr(utils, "_materialize_cpp_cia_ops", None)
    if collect and materialize:

        def collect_once() -> Any:
            materialize()
            with patch.object(utils, "_materialize_cpp_cia_ops", lambda: None):
                return collect()

        vars(program)["_collect_all_valid_cia_ops"] = collect_once
    yield Replacement(
        "one list of torch's ops", bool(collect and materialize), guards_verdict=False
    )
