"""`hunt` on the pin, whose `argmax` ignores a missing `dim`."""

import json

from real_workspace import ROOT, tool

FINDINGS = ROOT / ".work/hunt/findings.json"
OPS = ["argmax", "neg", "flipud"]


def hunt(*words):
    tool("hunt", "--main", *words, status=0)
    return json.loads(FINDINGS.read_text())


def test_it_finds_a_silent_fault_and_its_test_fails(on_pin):
    report = hunt(*OPS)
    worst = report["findings"][0]
    assert (report["format"], worst["op"], worst["kind"]) == (1, "argmax", "wrong")
    assert (report["findings"][-1]["op"], report["findings"][-1]["kind"]) == ("flipud", "missing")
    assert "wrong" in report["ops"]["argmax"].values()
    assert set(report["ops"]["neg"].values()) == {"right"}

    on_pin.append((FINDINGS.parent / f"{worst['name']}.test.txt").read_text())
    results = on_pin.test("TestArgmaxMatches", status=1)
    assert {case["verdict"] for case in results["tests"]} == {"still-failing"}
