"""`hunt` on the pin, whose `argmax` ignores a missing `dim`."""

import json
import shutil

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


def test_shards_add_up_to_the_whole(tmp_path):
    whole = hunt(*OPS)
    shards = [tmp_path / "1.json", tmp_path / "2.json"]
    for number, file in enumerate(shards, 1):
        hunt(*OPS, "--shard", f"{number}/2")
        shutil.copy(FINDINGS, file)
    assert hunt("--merge", *shards) == whole
    assert "give each once" in tool("hunt", "--merge", shards[0], shards[0], status=2)
    shards[0].write_text("{}")
    assert "run that again" in tool("hunt", "--merge", *shards, status=2)


def test_an_unknown_op_gets_one_line():
    (line,) = [
        line for line in tool("hunt", "argmaxx", status=2).splitlines() if "collecting" not in line
    ]
    assert "argmax" in line.replace("argmaxx", "")
