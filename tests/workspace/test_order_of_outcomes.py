"""Right is better than an error, and an error is better than wrong."""

from ab_sandbox import FILES, results, verdicts
from fake_upstream import OPS, TESTS

SOURCE = """\
def convert(result):
    assert result != "raises", "Mismatched elements: these words must not decide"
    return result


def pad(tree_results):
    return convert(tree_results[{}])
"""
# Each argument of `pad` is what it gives on main, and on the patched tree.
CASES = """\
import numpy as np
import pytest
from coremltools.ops import pad


class TestPad:
    def test_right(self, predict):
        np.testing.assert_allclose(predict(pad([1, 1])), 1)

    def test_error_to_wrong_values(self, predict):
        np.testing.assert_allclose(predict(pad(["raises", 2])), 1)

    def test_error_to_wrong_shape(self, predict):
        assert predict(pad(["raises", [1, 1]])).shape == ()

    def test_error_to_not_allclose(self, predict):
        assert np.allclose(predict(pad(["raises", 2])), 1)

    @pytest.mark.xfail
    def test_xfailed_error_to_wrong(self, predict):
        np.testing.assert_allclose(predict(pad(["raises", 2])), 1)

    def test_second_model_from_error_to_wrong(self, predict):
        predict(1)
        np.testing.assert_allclose(predict(pad(["raises", 2])), 1)

    def test_first_model_from_right_to_wrong(self, predict):
        np.testing.assert_allclose(predict(pad([1, 2])), 1)
        np.testing.assert_allclose(predict(3), 1)

    def test_wrong_on_both(self, predict):
        np.testing.assert_allclose(predict(pad([2, 3])), 1)

    def test_wrong_to_error(self, predict):
        np.testing.assert_allclose(predict(pad([2, "raises"])), 1)

    def test_error_to_right_numbers_from_unexpected_ops(self, predict):
        np.testing.assert_allclose(predict(pad(["raises", 1])), 1)
        assert ["pad", "cast"] == ["pad"]
"""


def test_any_move_down_the_order_is_a_regression(make_sandbox):
    ws = make_sandbox(FILES | {OPS: SOURCE.format(0), TESTS: CASES})
    ws.edit({OPS: SOURCE.format(1)})
    output = ws.run("test", status=1)
    assert verdicts(ws) == {
        "test_right": "still-passing",
        "test_error_to_wrong_values": "regressed",
        "test_error_to_wrong_shape": "regressed",
        "test_error_to_not_allclose": "regressed",
        "test_xfailed_error_to_wrong": "regressed",
        "test_second_model_from_error_to_wrong": "regressed",
        "test_first_model_from_right_to_wrong": "regressed",
        "test_wrong_on_both": "still-failing",
        "test_wrong_to_error": "still-failing",
        "test_error_to_right_numbers_from_unexpected_ops": "still-failing",
    }
    assert results(ws)["status"] == "BAD"
    reports = [(ws.workspace.report / name).read_text() for name in ("report.md", "report.html")]
    for text in (output, *reports):
        assert "raised on main, wrong now" in text
        assert "fails at a model that main got right" in text
