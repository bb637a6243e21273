"""The calibration command, and how it judges a case."""

import pytest

from coreml_reference.calibration.accepted import ACCEPTED
from coreml_reference.calibration.command import GROUPS
from coreml_reference.calibration.tally import Tally
from coreml_reference.cli import main

[TORCH_OPS] = GROUPS["torch ops"]
RECORD = {"models": ["a listing"], "evidence": "reference", "unsupported": [], "fault": None}
# Stands in for upstream's tests, by writing the plugin's record itself.
TESTS = """
import pytest

@pytest.mark.parametrize("a", range(5))
@pytest.mark.parametrize("b", range(3))
def test_grid(request, a, b):
    seen = request.config.pluginmanager.get_plugin("coreml-numeric-tests").current
    seen.models.append("a listing")
    seen.runtime = "reference"
    assert a != WRONG, "the numbers differ"
"""


@pytest.mark.parametrize(
    ("outcome", "changes", "column"),
    [
        ("passed", {}, "numbers"),
        ("passed", {"unsupported": ["random_normal"]}, "random"),
        ("passed", {"unsupported": ["crop_resize"]}, "unsupported"),
        ("passed", {"evidence": "converted"}, "no prediction"),
        ("failed", {"models": []}, "no model"),
        ("skipped", {}, "skipped"),
        ("failed", {}, "mismatch"),
        ("skipped", {"fault": "a kernel failed"}, "mismatch"),
    ],
)
def test_each_case_lands_in_one_column(outcome, changes, column):
    tally = Tally()
    tally.add(f"{TORCH_OPS}::TestIt::test_it", outcome, "", RECORD | changes)
    assert tally.counts == {"torch ops": {column: 1}}
    assert tally.status == {"numbers": 0, "mismatch": 1}.get(column, 2)


def test_a_listed_case_is_excused_only_for_its_own_failure():
    case, tally = "test_numpy_nn_layers.py::NewLayersSimpleTest::test_topk_cpu", Tally()
    tally.add(case, "failed", "Expected [1.] to be within 0.01 of [2]", RECORD)
    tally.add(case, "failed", "ModelRefused: no", RECORD)
    assert tally.counts["others"] == {"listed": 1, "mismatch": 1}
    assert all(entry.reason and entry.source for entry in ACCEPTED)


@pytest.mark.parametrize(
    ("wrong", "jobs", "status", "words"),
    [(9, "1", 0, "CLEAN: no mismatch"), (4, "2", 1, "the numbers differ")],
)
def test_the_command_runs_a_case_for_each_value(tiny_upstream, capfd, wrong, jobs, status, words):
    tests = tiny_upstream / TORCH_OPS
    tests.parent.mkdir(parents=True)
    tests.write_text(TESTS.replace("WRONG", str(wrong)))
    assert main(["calibrate", str(tiny_upstream), "-j", jobs]) == status
    output = capfd.readouterr().out
    assert words in output
    assert "5 of 5 torch op cases" in output


def test_a_wrong_folder_or_test_gets_one_line(tiny_upstream, capsys):
    assert main(["calibrate", str(tiny_upstream / "coremltools")]) == 2
    assert main(["calibrate", str(tiny_upstream), "test_nothing.py"]) == 2
    folder, test = capsys.readouterr().err.splitlines()
    assert "holds no coremltools" in folder
    assert "has no test_nothing.py" in test
