"""Write the files in .work/hunt, and print a hunt's summary."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from coreml_conformance import CELLS, Kind
from coreml_conformance.judgement import FAULTS
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.files import new_folder
from coreml_workspace.output import count, say, some
from coreml_workspace.report import html
from coreml_workspace.sharding import require_one_run
from coreml_workspace.workspace import Workspace

FINDINGS, PAGE = "findings.json", "hunt.html"
FINDINGS_SHOWN = 15
Report = dict[str, Any]


def folder(workspace: Workspace) -> Path:
    return workspace.work / "hunt"


def publish(workspace: Workspace, report: Report) -> None:
    taken: Counter[str] = Counter()
    with new_folder(folder(workspace)) as draft:
        for finding in report["findings"]:
            stem = re.sub(r"\W", "_", re.split(r"[.:]", finding["op"])[-1])
            taken[stem.lower()] += 1
            finding["name"] = f"{stem}-{taken[stem.lower()]}"
            (draft / f"{finding['name']}.py").write_text(finding["script"], encoding="utf-8")
            (draft / f"{finding['name']}.test.txt").write_text(finding["test"], encoding="utf-8")
        (draft / FINDINGS).write_text(json.dumps(report, indent=1), encoding="utf-8")
        data = report | {"headline": _headline(report), "cells": list(map(str, CELLS))}
        (draft / PAGE).write_text(html.page(PAGE, data), encoding="utf-8")

    found = report["findings"]
    for finding in found[:FINDINGS_SHOWN]:
        needs = f" ({', '.join(finding['needs'])})" if finding["needs"] else ""
        say(f"{finding['kind']:8}{finding['name']}: {finding['model']}{needs}")
        say(f"        {finding['message'][:150]}")
    if found[FINDINGS_SHOWN:]:
        say(f"... and {len(found) - FINDINGS_SHOWN} more")
    if unjudged := [f"{case} ({cause})" for case, cause in report["unjudged"].items()]:
        say(f"{count(len(unjudged), 'case')} got no judgement: {some(unjudged, 1)}")
    if passes := report.get("passes"):
        say(_shares(passes))
    if differing := [f"{case} ({lines[0]})" for case, lines in report["disagreements"].items()]:
        say(f"The runtimes disagree in {count(len(differing), 'case')}: {some(differing, 1)}")
    say(_headline(report))
    home = os.path.relpath(folder(workspace))
    if found:
        say(f"{home}/NAME.py reproduces a finding, and NAME.test.txt is a test to paste.")
    say(f"Report: {home}/{PAGE}")


def _shares(passes: dict[str, dict[str, int]]) -> str:
    programs, changed, declined = (
        sum(each[key] for each in passes.values()) for key in ("programs", "changed", "declined")
    )
    idle = [name for name, each in passes.items() if not each["changed"]]
    return (
        f"Of {count(programs, 'program')}, the passes changed {changed} and declined {declined}; "
        "the rest do not run." + (f" Not judged: {some(idle)}." if idle else "")
    )


def _headline(report: Report) -> str:
    kinds = Counter(finding["kind"] for finding in report["findings"])
    words = {Kind.WRONG: "silently wrong", Kind.RAISES: "raising"}
    parts = ", ".join(f"{kinds[kind]} {words.get(kind, kind)}" for kind in FAULTS)
    shard = f", shard {report['shard'][0]}/{report['shard'][1]}" if report["shard"] else ""
    where = count(len(report["ops"]), "op")
    if "passes" in report:
        where = count(len(report["passes"]), "pass")
    return (
        f"{count(len(report['findings']), 'finding')} in {where} "
        f"({report['tree']}, {count(report['cases'], 'case')}{shard}): {parts}"
    )


class _Finding(msgspec.Struct):
    op: str
    kind: Kind
    message: str
    model: str
    needs: list[str]
    script: str
    test: str


class _Shard(msgspec.Struct):
    findings: list[_Finding]
    ops: dict[str, dict[str, str]]
    unjudged: dict[str, str]
    cases: int
    shard: tuple[int, int]
    tree: str
    scope: dict[str, Any]
    disagreements: dict[str, list[str]] = {}


def merge(files: list[Path]) -> Report:
    """Join the shards' reports. A cause that the ops of two shards share stays two findings."""
    shards = []
    for file in files:
        try:
            shards.append(json.loads(file.read_bytes()))
            msgspec.convert(shards[-1], _Shard)
        except (ValueError, msgspec.ValidationError) as error:
            raise WorkspaceError(
                f"{file} is not the {FINDINGS} of a `hunt --shard` ({error}): run that again"
            ) from None
    places = [tuple(shard["shard"]) for shard in shards]
    require_one_run("hunt", places, [shard["scope"] for shard in shards])
    found = [finding for shard in shards for finding in shard["findings"]]
    passes = dict(sorted(item for shard in shards for item in shard.get("passes", {}).items()))
    return dict(
        shards[0] | ({"passes": passes} if passes else {}),
        findings=sorted(found, key=lambda finding: FAULTS.index(finding["kind"])),
        ops=dict(sorted(item for shard in shards for item in shard["ops"].items())),
        unjudged={case: why for shard in shards for case, why in shard["unjudged"].items()},
        disagreements=dict(
            sorted(item for shard in shards for item in shard.get("disagreements", {}).items())
        ),
        cases=sum(shard["cases"] for shard in shards),
        shard=None,
    )
