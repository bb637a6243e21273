"""`test --model`."""

from real_workspace import results, tool

MODEL = """\
import torch

model = torch.nn.Conv2d(3, 4, 3, padding=1, padding_mode="circular")
inputs = (torch.rand(1, 3, 8, 8),)
"""


def test_a_model_is_judged_in_every_cell_and_afresh_after_an_edit(tmp_path):
    file = tmp_path / "my model.py"
    file.write_text(MODEL)
    tool("test", "--model", file, status=0)
    cases = results()["tests"]
    assert [(c["verdict"], c["patched"]["evidence"]) for c in cases] == [("fixed", "reference")] * 9

    file.write_text(MODEL.replace("circular", "zeros"))
    tool("test", "--model", file, status=0)
    assert [case["verdict"] for case in results()["tests"]] == ["still-passing"] * 9


def test_a_file_without_inputs_is_no_verdict(tmp_path):
    file = tmp_path / "model.py"
    file.write_text(MODEL.partition("inputs")[0])
    output = tool("test", "--model", file, status=2)
    assert "set `inputs`" in output
    assert "Traceback" not in output


def test_a_file_that_loops_as_it_loads_is_stopped_by_the_timeout(tmp_path):
    file = tmp_path / "loop.py"
    file.write_text("while True:\n    pass\n")
    assert "loop.py did not load in 5 s" in tool("test", "--model", file, "--timeout=5", status=2)
