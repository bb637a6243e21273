"""The zoo and its verb, on a stand-in for transformers. Cases run in this process."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from coremltools.converters.mil import Builder as mb

from coreml_conformance import ConformanceError, Kind, parse, running
from coreml_conformance.generating.zoo import ARCHITECTURES, Architecture, building
from coreml_conformance.generating.zoo.entry import Data
from coreml_workspace import cli
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.runner import Runner
from coreml_workspace.ab.results.cases import CaseRun, Evidence, Outcome, RunResult
from coreml_workspace.ab.selection.choosing import Selector
from coreml_workspace.zoo import publishing


class StandIn(torch.nn.Module):
    """It starts as the library's models do: with a zero bias, and a branch that is scaled away."""

    config_class = SimpleNamespace

    def __init__(self, config):
        super().__init__()
        self.activation = config.activation
        self.linear = torch.nn.Linear(8, 8)
        torch.nn.init.zeros_(self.linear.bias)
        self.scale = torch.nn.Parameter(torch.full((8,), 1e-6))

    def forward(self, x):
        return {"hidden": x + self.scale * self.activation(self.linear(x)), "cache": None}


def branches_on_data(x):
    return x if x.sum() > 0 else -x


ACTIVATIONS = {"a": torch.tanh, "b": torch.erf, "c": torch.erf, "d": branches_on_data}


@pytest.fixture
def stand_ins(monkeypatch):
    libraries = {"transformers": SimpleNamespace(StandIn=StandIn)}
    monkeypatch.setattr(building, "importlib", SimpleNamespace(import_module=libraries.get))
    real = dict(ARCHITECTURES)
    ARCHITECTURES.clear()
    for name, activation in ACTIVATIONS.items():
        inputs = {"x": Data("floats", (2, 8))}
        ARCHITECTURES[name] = Architecture(name, "StandIn", {"activation": activation}, inputs)
    yield
    ARCHITECTURES.clear()
    ARCHITECTURES.update(real)


@pytest.fixture
def packages(tmp_path, monkeypatch):
    """The packages that the verbs find in the venv. Their files go to a temporary folder."""
    found, describe = {"transformers": "1.0"}, conditions.describe

    async def run_here(self, tree, case_ids, label=""):
        result = RunResult(Outcome.PASSED, Evidence.REFERENCE)
        return {i: CaseRun((result,), judgement=running.run(i.generated)) for i in case_ids}

    monkeypatch.chdir(Path(__file__).parents[2])
    monkeypatch.setattr(publishing, "folder", lambda workspace: tmp_path / "zoo")
    monkeypatch.setattr(conditions, "describe", lambda w: replace(describe(w), packages=found))
    monkeypatch.setattr(Runner, "run", run_here)
    return found


@pytest.fixture
def zoo(stand_ins, packages, tmp_path):
    def run(*words):
        assert cli.main(["zoo", *map(str, words)]) == 0
        return json.loads((tmp_path / "zoo/results.json").read_text())

    return run


def error_of(capsys, *words):
    capsys.readouterr()
    assert cli.main(list(map(str, words))) == 2
    # These tests share the project's workspace, so one may say that it waits for another.
    lines = capsys.readouterr().err.splitlines()
    [line] = [each for each in lines if "waiting" not in each.lower()]
    return line


def test_every_name_makes_a_case_id():
    assert [parse(f"zoo/export-fp16/{name}").name for name in ARCHITECTURES] == [*ARCHITECTURES]


def test_a_model_and_its_inputs_are_always_the_same(stand_ins):
    (first, inputs), (second, same_inputs) = building.build("a"), building.build("a")
    assert torch.equal(first(*inputs)[0], second(*same_inputs)[0])


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        ("linear", lambda x, weight, bias: mb.linear(x=x, weight=weight)),
        ("tanh", lambda x: mb.identity(x=x)),
    ],
    ids=["a dropped bias", "a fault in a scaled branch"],
)
def test_the_weights_show_what_the_initial_ones_would_hide(stand_ins, translate, op, fault):
    assert running.run("zoo/trace-fp32/a").kind == Kind.RIGHT
    translate(op, fault)
    assert running.run("zoo/trace-fp32/a").kind == Kind.WRONG


def test_a_library_that_lacks_the_class_gets_one_line(stand_ins):
    ARCHITECTURES["a"] = ARCHITECTURES["a"]._replace(model="Gone")
    with pytest.raises(ConformanceError, match="cannot build a "):
        building.build("a")


@pytest.mark.slow
def test_causes_are_ranked_and_uncaptured_models_do_not_count(zoo, translate, tmp_path, capsys):
    translate("erf", None)
    translate("tanh", lambda x: mb.identity(x=x))
    results = zoo("--cell", "export-fp32")
    assert results["format"] == 1
    kinds = [(model["name"], model["kind"]) for model in results["models"]]
    assert kinds == [("a", "wrong"), ("b", "missing"), ("c", "missing"), ("d", "uncaptured")]
    output = capsys.readouterr().out
    assert output.startswith("  2 missing  b, c\n")
    assert "0 of 3 right (0%), 2 missing, 1 wrong; torch cannot capture 1 more" in output
    assert "no translation for erf" in (tmp_path / "zoo/zoo.html").read_text()
    assert runpy.run_path(str(tmp_path / "zoo/b.py"))["model"].model.activation is torch.erf


@pytest.mark.slow
def test_a_model_that_converts_better_or_worse_than_expected_is_named(zoo, translate, capsys):
    translate("erf", None)
    for name in "ab":
        ARCHITECTURES[name] = ARCHITECTURES[name]._replace(expected={"trace": Kind.MISSING})
    zoo("--cell", "trace-fp32", "a", "b", "c")
    [line] = [each for each in capsys.readouterr().out.splitlines() if "expect" in each]
    assert "a in trace-fp32: right, expected missing" in line
    assert "c in trace-fp32: missing, expected right" in line
    assert "b in" not in line


@pytest.mark.slow
def test_a_model_with_a_second_size_is_also_judged_there(zoo, translate, tmp_path, capsys):
    inputs = {"x": Data("floats", (2, 8), (5, 8))}
    ARCHITECTURES["a"] = ARCHITECTURES["a"]._replace(inputs=inputs)
    translate("tanh", lambda x: mb.gather(x=mb.tanh(x=x), indices=[0, 1], axis=0))
    models = zoo("--cell", "trace-fp32", "a", "b")["models"]
    found = [(model["name"], model["flexible"], model["kind"] == "right") for model in models]
    assert found == [("a", False, True), ("a", True, False), ("b", False, True)]
    assert "trace-fp32/flexible: 0 of 1 right" in capsys.readouterr().out
    assert len(runpy.run_path(str(tmp_path / "zoo/a-flexible.py"))["inputs"]) == 2


@pytest.mark.slow
def test_the_models_of_a_missing_library_are_left_out_aloud(zoo, capsys):
    for name in "bcd":
        ARCHITECTURES[name] = ARCHITECTURES[name]._replace(library="timm")
    assert [model["name"] for model in zoo("--cell", "trace-fp32")["models"]] == ["a"]
    assert "Leaving out 3 models for want of timm" in capsys.readouterr().out
    assert "--with timm==" in error_of(capsys, "zoo", "b")


@pytest.mark.slow
def test_shards_add_up_to_the_whole(zoo, tmp_path, capsys):
    def shard(name, *words):
        zoo("--cell", "trace-fp32", *words)
        return shutil.copy(tmp_path / "zoo/results.json", tmp_path / name)

    whole = zoo("--cell", "trace-fp32")
    first, second = shard("1", "--shard", "1/2"), shard("2", "--shard", "2/2")
    assert zoo("--merge", first, second) == whole
    assert "give each once" in error_of(capsys, "zoo", "--merge", first, first)
    other = shard("3", "--shard", "2/2", "a")
    assert "run them again, alike" in error_of(capsys, "zoo", "--merge", first, other)
    other.write_text("{}")
    assert "run that again" in error_of(capsys, "zoo", "--merge", other)


@pytest.mark.slow
def test_an_unknown_model_gets_one_line(packages, capsys):
    assert "did you mean whisper?" in error_of(capsys, "zoo", "wisper")


@pytest.mark.slow
@pytest.mark.parametrize("words", [["zoo"], ["test", "--zoo", "--list"]])
def test_a_missing_library_gets_one_line(packages, capsys, words):
    packages.clear()
    assert "run `build --with transformers==" in error_of(capsys, *words)


@pytest.mark.slow
def test_the_option_adds_the_zoo_to_an_ab(stand_ins, packages, monkeypatch, capsys):
    async def add_no_tests(self, starts_cases):
        pass

    monkeypatch.setattr(Selector, "_add_tests", add_no_tests)
    assert cli.main(["test", "--zoo", "--list"]) == 0
    assert ["8", "the", "zoo"] in map(str.split, capsys.readouterr().out.splitlines())
