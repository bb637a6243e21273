"""`test` on the fake upstream, with a stand-in where a Mac has Apple's proxy."""

from pathlib import Path

import pytest

from ab_sandbox import FILES, results, verdicts
from coreml_workspace.ab.execution import process
from fake_upstream import TESTS

pytestmark = pytest.mark.slow

STAND_IN = Path(__file__).parents[1] / "reference/apple_proxy.py"
# What Core ML does is in files of the machine, which no tree holds and the store does not know.
MODEL = """
import os
from pathlib import Path

from .apple_proxy import apple_proxy, compile_error


class _MLModelProxy(apple_proxy({})):
    def __init__(self, name, *options):
        machine = Path(os.environ["HOME"])
        cache = Path(os.environ.get("CFFIXED_USER_HOME", machine), "Library/Caches")
        cache.mkdir(parents=True, exist_ok=True)
        (cache / f"bundle-{len(os.listdir(cache))}").write_bytes(bytes(100))
        with (machine / "cached").open("a") as log:
            print(len(os.listdir(cache)), file=log)
        errors = sorted(machine.glob(f"error-{name}-*"))
        if errors:
            description = errors[0].read_text()
            errors[0].unlink()
            raise compile_error(description)
"""
LOADS = """
from coremltools import ops
from coremltools.models import model


def load(name):
    model._MLModelProxy(str(name), "ALL", "", {}, None)


class TestPad:
    def test_one(self):
        load(ops.pad(1))

    def test_two(self):
        load("two")

    def test_three(self):
        load("three")
"""
MAC = FILES | {
    "coremltools/models/apple_proxy.py": STAND_IN.read_text(),
    "coremltools/models/model.py": MODEL,
    TESTS: LOADS,
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def ws(make_sandbox):
    sandbox = make_sandbox(MAC)
    sandbox.edit(sandbox.with_result("pad", "x + 1"))
    return sandbox


def fail(machine, *descriptions):
    """Make the next loads of the patched tree's model fail."""
    for number, description in enumerate(descriptions):
        (machine / f"error-2-{number}").write_text(description)


def test_core_mls_error_runs_again_and_is_never_stored(ws, machine):
    fail(machine, "Out of\nluck", "Out of\nluck")
    assert "Out of luck" in ws.run("test", "TestPad::test_one", status=1)
    [case] = results(ws)["tests"]
    assert (case["patched"]["attempts"], case["patched"]["judgement"]) == (
        ["failed"] * 2,
        "refused",
    )
    ws.run("test", "TestPad::test_one")
    assert verdicts(ws) == {"test_one": "still-passing"}


def test_a_full_disk_ends_the_run_without_a_verdict_on_the_patch(ws, machine):
    fail(machine, "Failed to create a working directory appropriate for URL: file:///var/")
    output = ws.run("test", "TestPad::test_one", status=2)
    assert "free some disk space, and run again" in output
    assert "regressed" not in verdicts(ws).values()


def test_core_mls_cache_is_bounded_and_stays_out_of_the_home_folder(ws, machine, monkeypatch):
    monkeypatch.setattr(process, "MOST_CACHE_BYTES", 150)
    ws.run("test", "TestPad", "-j", "1")
    sizes = (machine / "cached").read_text().split()
    assert (len(sizes), max(sizes)) == (6, "2")
    assert not (machine / "Library").exists()
