"""A template is the program that one of the tree's own tests builds, read by running the test.

That is a test of a pass, or else the smoke test of a MIL op, with constants for its inputs.
"""

import contextlib
import functools
import importlib
import inspect
import io
import math
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pytest
from coremltools.converters.mil.converter import _reset_conversion_state
from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

from coreml_conformance.errors import ConformanceError, one_line
from coreml_conformance.generating.passes import extra_templates
from coreml_conformance.generating.passes.edits import resized
from coreml_conformance.generating.seeding import seeded
from coreml_conformance.judging.passes.graphs import Graph, InputSpec, Name
from coreml_conformance.judging.upstream import PACKAGE

TEST_FILES = (
    "converters/mil/mil/passes/tests/test_*.py",
    "converters/mil/backend/*/passes/test_passes.py",
)
OP_TEST_FILES = "converters/mil/mil/ops/tests/iOS*/test_*.py"
# The sets of parameters that are drawn for each test.
DRAWS = 4
# A larger program is slow to run, and shows nothing that a small one does not.
MOST_NODES, MOST_ELEMENTS, LONG_AXIS = 40, 100_000, 32
# At the pin, no test fails before its first pass.
MOST_BROKEN = 3 * DRAWS


Tests = dict[str, tuple[type | None, Callable[..., None]]]


@functools.cache
def tests() -> Tests:
    """Map each pass test's name, as "Class.test", to its class and function."""
    files = (file for pattern in TEST_FILES for file in sorted(PACKAGE.glob(pattern)))
    return _tests_in([*map(_own_copy, files), extra_templates])


@functools.cache
def _op_tests() -> Tests:
    """Do the same for the ops' smoke tests, as "iOS14.Class.test"."""
    return {
        f"{file.parent.name}.{name}": test
        for file in sorted(PACKAGE.glob(OP_TEST_FILES))
        for name, test in _tests_in([_own_copy(file)]).items()
        if "smoke" in name
    }


def _tests_in(modules: list[ModuleType]) -> Tests:
    found: Tests = {}
    for module in modules:
        classes = [each for each in vars(module).values() if inspect.isclass(each)]
        for owner in (None, *(c for c in classes if c.__module__ == module.__name__)):
            for name, test in inspect.getmembers(owner or module, inspect.isfunction):
                # A test that starts from a torch model is slow, and `hunt` covers torch's ops.
                if name.startswith("test") and "torch" not in test.__code__.co_names:
                    found.setdefault(f"{owner.__name__}.{name}" if owner else name, (owner, test))
    return found


def _own_copy(file: Path) -> ModuleType:
    """Import it apart from pytest's copy: upstream's parameters are iterators, good for one use."""
    name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
    pytests = sys.modules.pop(name, None)
    try:
        with seeded(0):
            return importlib.import_module(name)
    finally:
        sys.modules.pop(name, None)
        sys.modules.update({name: pytests} if pytests else {})


def names() -> Iterator[str]:
    """List the templates. Each is a test with one draw of its parameters, as "Class.test:2"."""
    for name, (owner, test) in tests().items():
        choices = math.prod(len(rows) for _, rows in _parameters(owner, test))
        yield from (f"{name}:{draw}" for draw in range(min(choices, DRAWS)))


class Template(NamedTuple):
    graph: Graph
    # The class of the pass that the test applies first.
    applied: type


class BrokenTest(ConformanceError):
    """One of the tree's pass tests fails while it builds its program."""


class _Reached(BaseException):
    """This ends a test at its first pass, so that no template depends on what a pass does."""


@functools.lru_cache(maxsize=1)
def load(template: str) -> Template | None:
    """Return None if there is no such test, or if it gives no pass a small program.

    Raises BrokenTest if the test fails before it gets to a pass.
    """
    name, _, draw = template.partition(":")
    is_of_op = name.startswith("iOS")
    if name not in (known := _op_tests() if is_of_op else tests()):
        return None
    owner, test = known[name]
    if not all(rows for _, rows in _parameters(owner, test)):
        return None
    arguments: dict[str, Any] = {}
    for keys, rows in _parameters(owner, test):
        order = random.Random(f"{name} {keys}").sample(rows, len(rows))
        row = order[int(draw) % len(rows)]
        row = row.values if isinstance(row, _PARAM) else row if len(keys) > 1 else [row]
        arguments.update(zip(keys, row, strict=True))
    if inspect.signature(test).parameters.keys() - {"self", *arguments}:
        return None  # It needs one of pytest's fixtures.
    try:
        with seeded(0), _stopped_at_a_pass(name):
            (getattr(owner(), test.__name__) if owner else test)(**arguments)
    except _Reached as reached:
        graph_pass, program = reached.args
        graph = _small_graph(program)
        if graph and is_of_op:
            graph = graph.on_constants([each.data(i) for i, each in enumerate(graph.inputs)])
        return Template(graph, type(graph_pass)) if graph else None
    except (pytest.skip.Exception, pytest.xfail.Exception):
        pass
    except (Exception, pytest.fail.Exception) as error:  # the test's code
        raise BrokenTest(f"{template} fails before its first pass: {one_line(error)}") from error
    return None


def load_all() -> dict[str, Template]:
    """A few failing tests only give no templates. Many mean that this module misreads them."""
    loaded, errors = {}, []
    for name in names():
        try:
            if template := load(name):
                loaded[name] = template
        except BrokenTest as error:
            errors.append(error)
    if len(errors) > MOST_BROKEN:
        raise ConformanceError(f"{errors[0]}, and so do {len(errors) - 1} more: mend those tests")
    return loaded


def of_ops() -> dict[str, Graph]:
    """Give a program on constants for each op's smoke test. Folding it runs value inference."""
    found = {}
    for name in (f"{test}:0" for test in _op_tests()):
        # Many of these tests predict with Core ML by themselves, or need TensorFlow.
        with contextlib.suppress(BrokenTest):
            if template := load(name):
                found[name] = template.graph
    return found


@contextlib.contextmanager
def _stopped_at_a_pass(test_name: str) -> Iterator[None]:
    def stop(graph_pass: Any, program: Any) -> None:
        raise _Reached(graph_pass, program)

    _reset_conversion_state()
    with (
        _registry_restored(),
        mock.patch.object(AbstractGraphPass, "__call__", stop),
        # Upstream's helpers expect pytest to have set this.
        mock.patch.dict(os.environ, PYTEST_CURRENT_TEST=f"templates.py::{test_name} (call)"),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


@contextlib.contextmanager
def _registry_restored() -> Iterator[None]:
    """A test may register a pass or set its options, and is stopped before it undoes that."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(PASS_REGISTRY.passes))
        # The registry makes a new object for each use, so only an option on the class lasts.
        for owner in filter(inspect.isclass, PASS_REGISTRY.passes.values()):
            for name, value in vars(owner).items():
                if not name.startswith("__") and not callable(value):
                    stack.callback(setattr, owner, name, value)
        yield


_PARAM = type(pytest.param())


@functools.cache
def _parameters(owner: type | None, test: Callable[..., None]) -> list[tuple[list[str], list[Any]]]:
    found = []
    for mark in (*getattr(owner, "pytestmark", ()), *getattr(test, "pytestmark", ())):
        if mark.name == "parametrize":
            # The tests of a class share its marks, so an iterator is replaced by its rows.
            given = dict(zip(("argnames", "argvalues"), mark.args, strict=False)) | mark.kwargs
            keys, rows = given.pop("argnames"), list(given.pop("argvalues"))
            vars(mark).update(args=(keys, rows), kwargs=given)
            found.append((keys.replace(",", " ").split() if isinstance(keys, str) else keys, rows))
    return found


def _small_graph(program: Any) -> Graph | None:
    if list(program.functions) != ["main"]:
        return None
    graph = Graph.of(program)
    # A model must have an input, though a test's program need not.
    graph = replace(graph, inputs=graph.inputs or (InputSpec(Name("x_0"), (1,), "fp32"),))
    if _most_elements(graph) > MOST_ELEMENTS:
        long = {size: 8 for each in graph.inputs for size in each.shape if size > LONG_AXIS}
        try:
            graph = Graph.of(resized(graph, long).program())
        except ValueError:  # A constant, such as a reshape's, fits only the long axis.
            return None
    is_small = len(graph.nodes) <= MOST_NODES and _most_elements(graph) <= MOST_ELEMENTS
    return graph if is_small else None


def _most_elements(graph: Graph) -> int:
    values = (value for node in graph.nodes for value in node.arguments.values())
    sizes = [value.size for value in values if isinstance(value, np.ndarray)]
    return max([0, *sizes, *(math.prod(each.shape) for each in graph.types.values())])
