"""A user's own model."""

import coremltools as ct
import pytest
import torch

from coreml_conformance import ConformanceError, Kind, model_cases, model_file
from coreml_conformance.cells import TARGETS
from coreml_conformance.running import run

MODEL = "import torch\nmodel = torch.nn.Linear(3, 2)\n"
INPUTS = "inputs = [(torch.rand(2, 3),), (torch.rand(5, 3),)]\n"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my model.py"


def test_a_file_with_a_bom_and_a_sibling_runs_in_a_cell(path):
    (path.parent / "my_layers.py").write_text(MODEL)
    path.write_text("import torch\r\nfrom my_layers import model\r\n" + INPUTS, "utf-8-sig")
    cases = model_cases(str(path))
    assert len({case.cell for case in cases}) == 9
    assert {case.cell.target for case in cases} == {None, *TARGETS[1:]}
    assert run(str(cases[1])).kind == Kind.RIGHT


def test_its_own_target_counts_in_every_cell(path, tmp_path):
    target = "import coremltools as ct\nminimum_deployment_target = ct.target.macOS14\n"
    path.write_text(MODEL + INPUTS + target)
    cases = model_cases(str(path))
    assert {case.cell.target for case in cases} == {None}
    run(cases[0], keep=tmp_path)
    spec = ct.utils.load_spec(str(tmp_path / "model.mlpackage"))
    assert spec.specificationVersion == ct.target.iOS17


def test_its_own_tolerance_counts(path):
    path.write_text(MODEL + INPUTS + "tolerances = {'fp16': 1e-7}\n")
    assert run(f"model/trace-fp16/{path}").kind == Kind.WRONG


def test_every_load_gets_the_same_random_weights(path):
    path.write_text(MODEL + INPUTS)
    first = model_file.load(path)
    torch.rand(1)
    assert torch.equal(first.model.weight, model_file.load(path).model.weight)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (None, "No such file"),
        ("model = (", "SyntaxError"),
        ("\nimport no_such_package", "line 2: ModuleNotFoundError.*install it"),
        ("raise SystemExit(3)", "SystemExit"),
        ("", "set `model`"),
        ("import torch\nmodel = torch.nn.ReLU", "set `model`"),
        (MODEL, "set `inputs`"),
        (MODEL + "inputs = {'x': torch.rand(3)}", "`inputs` holds dict"),
        (MODEL + "inputs = (torch.rand(4),)", "in eager torch"),
        (MODEL + INPUTS + "tolerances = 0.1", "set `tolerances`"),
        (MODEL + INPUTS + "minimum_deployment_target = 'iOS17'", "ct.target"),
    ],
)
def test_a_bad_file_gets_one_line(path, text, words):
    if text is not None:
        path.write_text(text)
    with pytest.raises(ConformanceError, match=words) as caught:
        model_file.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert "\n" not in str(caught.value)
