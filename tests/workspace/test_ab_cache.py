"""Each way in which cached results can go stale."""

import os

import pytest

from ab_sandbox import FILES, cached, commit_fix, results, verdicts, with_test
from coreml_workspace.ab import cache, conditions
from fake_upstream import OPS
from sandbox import write


@pytest.fixture
def ws(make_sandbox):
    sandbox = make_sandbox(FILES)
    commit_fix(sandbox)
    sandbox.run("test")
    return sandbox


def test_nothing_changed_runs_nothing(ws):
    before = verdicts(ws)
    assert "results are cached" in ws.run("test")
    assert (cached(ws), verdicts(ws)) == (["base", "patched"], before)


def test_a_source_edit_reruns_only_patched_even_if_size_and_date_are_kept(ws):
    before = (ws.patched / OPS).stat()
    ws.edit(ws.with_result("pad", "3 * x"))
    os.utime(ws.patched / OPS, ns=(before.st_atime_ns, before.st_mtime_ns))
    ws.run("test", status=1)
    assert (cached(ws), verdicts(ws)["test_doubles"]) == (["base"], "still-failing")


def test_everything_else_that_matters_reruns_both_sides(ws, monkeypatch):
    def reruns(*arguments):
        ws.run("test", *arguments)
        return cached(ws) == []

    for arguments in (["--no-cache"], ["-k", "pool"], ["--timeout", "9"], ["--runtime=reference"]):
        assert reruns(*arguments)
    ws.edit(with_test(ws, "    def test_more(self): pass\n"))
    assert reruns()
    write(ws.workspace.sweeps, {"helper.py": ""})
    assert reruns()
    (next(ws.workspace.venv.glob("lib/*/site-packages")) / "newcomer-1.0.dist-info").mkdir()
    assert reruns()
    monkeypatch.setenv("SWEEP_EXAMPLES", "5")
    assert reruns()
    monkeypatch.setattr(conditions, "tool_id", lambda: "another release")
    assert reruns()


def test_a_fix_is_confirmed_again_only_if_its_model_has_changed(ws):
    report_a_model = """
import pytest
from coremltools import ops

@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    plugins = item.config.pluginmanager.get_plugins()
    (plugin,) = (each for each in plugins if type(each).__name__ == "NumericTests")
    plugin.current.models.append(str(ops.conv(1)))
    return (yield)
"""
    ws.edit({"coremltools/test/conftest.py": report_a_model})

    def reruns():
        ws.run("test", "TestPad::test_doubles", "--changes-test", "conftest.py")
        return "attempts" in results(ws)["tests"][0]["patched"]

    assert reruns()
    ws.edit(ws.with_result("pool", "+x"))
    assert not reruns()
    ws.edit(ws.with_result("conv", "-x"))
    assert reruns()


def test_the_tools_id_follows_its_source(tmp_path, monkeypatch):
    monkeypatch.setattr(conditions, "PACKAGES", [tmp_path])
    before = conditions.tool_id.__wrapped__()
    write(tmp_path, {"ops/pad.py": ""})
    assert conditions.tool_id.__wrapped__() != before


def test_other_variables_do_not_reach_the_tests(ws, monkeypatch):
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k zero")
    ws.run("test", "--no-cache")
    assert len(verdicts(ws)) == 6


def test_a_damaged_cache_is_rebuilt(ws):
    for entry in (ws.workspace.cache / "results").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    ws.run("test")
    assert cached(ws) == []
    ws.run("test")
    assert cached(ws) == ["base", "patched"]


def test_the_entry_that_was_used_longest_ago_goes(make_sandbox, monkeypatch):
    workspace = make_sandbox(FILES).workspace
    monkeypatch.setattr(cache, "LIMIT_ENTRIES", 2)
    for key in "ab":
        cache.store(workspace, key, key)
    for entry in (workspace.cache / "results").iterdir():
        os.utime(entry, (0, 0))
    cache.load(workspace, "a")
    cache.store(workspace, "c", "c")
    assert [cache.load(workspace, key) for key in "abc"] == ["a", None, "c"]
