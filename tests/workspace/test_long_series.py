"""The saved patches of a long series get a thin sample, and new work gets the whole budget."""

import pytest

from ab_sandbox import FILES, results, verdicts
from coreml_workspace.ab.execution.pool import Pool
from coreml_workspace.ab.selection import budget
from fake_upstream import TESTS

MORE, MORE_TESTS = "coremltools/more.py", "coremltools/test/test_more.py"
SOURCE = """\
def double(x):
    return x + x


def clip(x):
    if x == 3:
        return 0
    return x
"""
GRID = """\
    @pytest.mark.parametrize("x", range(8))
    @pytest.mark.parametrize("y", range(8))
"""
UPSTREAM = FILES | {
    MORE: SOURCE,
    MORE_TESTS: f"""\
import pytest
from coremltools import more


class TestMore:
{GRID}    def test_double(self, x, y, compare):
        compare(more.double(x), 2 * x)

{GRID}    def test_clip(self, x, y, compare):
        compare(more.clip(x), x * (x != 3))
""",
    TESTS: f"import pytest\n\n\nclass TestPad:\n{GRID}    def test_slice(self, x, y): pass\n",
}
ADDED = f"\n{GRID}    def test_added(self, x, y): pass\n"
SAVED = SOURCE.replace("x + x", "2 * x").replace("return 0", "return x - 3")


@pytest.fixture
def ws(make_sandbox, monkeypatch):
    monkeypatch.setattr(budget, "LONG_SERIES", 0)
    sandbox = make_sandbox(UPSTREAM)
    sandbox.commit("Rewrite", {MORE: SAVED, MORE_TESTS: UPSTREAM[MORE_TESTS] + ADDED})
    sandbox.run("save")
    return sandbox


def cases_of(ws):
    names = [name.partition("[")[0] for name in verdicts(ws)]
    return {name: names.count(name) for name in names}


def test_saved_tests_run_until_every_value_and_changed_line_is_met(ws):
    assert "The budget left out" in ws.run("test")
    assert cases_of(ws) == {"test_added": 8, "test_slice": 8, "test_double": 1, "test_clip": 8}
    assert [code["executed"] for code in results(ws)["changed_code"]] == [[2], [7]]
    ws.run("test", "pad")
    assert cases_of(ws) == {"test_slice": 64}
    ws.run("test", "--no-budget")
    assert set(cases_of(ws).values()) == {64}


def test_new_work_gets_the_whole_budget(ws):
    ws.edit({MORE: SAVED.replace("2 * x", "2 * x + (x == 5)")})
    ws.run("test", status=1)
    assert cases_of(ws) == {"test_added": 64, "test_slice": 64, "test_double": 64, "test_clip": 8}
    assert results(ws)["counts"]["regressed"] == 8


def test_an_unsaved_test_runs_whole(ws):
    ws.edit({MORE_TESTS: UPSTREAM[MORE_TESTS] + ADDED + ADDED.replace("added", "newer")})
    ws.run("test")
    assert cases_of(ws)["test_newer"] == 64


def test_named_tests_report_on_the_new_work_alone(ws):
    ws.edit({MORE: SAVED.replace("2 * x", "x * 2")})
    ws.run("test", "TestMore::test_double")
    assert [code["name"] for code in results(ws)["changed_code"]] == ["double"]


def test_no_case_runs_twice_although_some_start_during_the_survey(ws, monkeypatch):
    asked, run = [], Pool.run

    async def watched(self, tree, batches, on_run):
        asked.extend((tree.id, tree.folder, case) for batch in batches for case in batch)
        await run(self, tree, batches, on_run)

    monkeypatch.setattr(Pool, "run", watched)
    ws.run("test")
    assert asked[0][1] == ws.patched and "test_added" in asked[0][2]
    assert len(asked) == len(set(asked)) > 0
