"""The sample in which every value of every parameter occurs."""

import itertools
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import coremltools as ct
import numpy as np

from coreml_reference.testing.sampling import covering, parameter_values


class Item:
    def __init__(self, **parameters):
        if parameters:
            self.callspec = SimpleNamespace(params=parameters)


class Plain:
    def __init__(self, size):
        self.size, self.itself = size, self


def text(value):
    return parameter_values(Item(value=value))["value"]


def values():
    long = np.zeros(5000)
    return [
        *(1, 1.5, "1", True, None, (1,), [1], {"a": 1}, {"a": 2}, {"a", "b"}, np.float32, int),
        *(long, np.where(np.arange(5000) == 2500, 1, long), long.reshape(50, 100)),
        *(lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, partial(max, 1), partial(max, 2)),
        *(Plain(1), Plain(2), ct.RangeDim(1, 4), ct.RangeDim(1, 5), ct.target.iOS17),
    ]


def test_texts_are_equal_exactly_for_equal_values():
    texts = list(map(text, values()))
    assert texts == list(map(text, values()))
    assert len(set(texts)) == len(texts)


def test_texts_are_the_same_in_every_process():
    code = (
        "from coreml_reference.testing.sampling import parameter_values\n"
        "class Item:\n"
        "    class callspec:\n"
        "        params = {'v': [set('abcdef'), object(), lambda x: x in {'p', 'q'}, [].append]}\n"
        "print(parameter_values(Item))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert b"0x" not in first


def grid(*sizes):
    return [Item(a=a, b=b, c=c) for a, b, c in itertools.product(*map(range, sizes))]


def occurring(items):
    return {pair for item in items for pair in parameter_values(item).items()}


def test_a_grid_needs_as_many_cases_as_its_largest_parameter_has_values():
    items = grid(3, 40, 25)
    chosen = covering(items)
    assert len(chosen) == 40
    assert occurring(chosen) == occurring(items)


def test_a_value_that_occurs_once_is_chosen():
    rare = Item(a=0, b=0, c="rare")
    assert rare in covering([*grid(4, 4, 4), rare])


def test_the_choice_follows_the_seed_and_not_the_order():
    items = grid(5, 6, 7)
    assert covering(items, 1) == covering(items[::-1], 1)[::-1] != covering(items, 2)


def test_a_test_without_parameters_is_its_own_sample():
    item = Item()
    assert (parameter_values(item), covering([item]), covering([])) == ({}, [item], [])
