"""Write the files in .work/zoo, and print the summary."""

import os
from pathlib import Path

import msgspec

from coreml_conformance.generating.zoo import ARCHITECTURES
from coreml_workspace.files import new_folder
from coreml_workspace.output import say, some
from coreml_workspace.report import html
from coreml_workspace.workspace import Workspace
from coreml_workspace.zoo.results import Results

RESULTS, PAGE = "results.json", "zoo.html"
CAUSES_SHOWN = 10
MODEL_FILE = """\
from coreml_conformance.generating.zoo.building import build

model, inputs = build("{name}"{option})
"""


def folder(workspace: Workspace) -> Path:
    return workspace.work / "zoo"


def publish(workspace: Workspace, results: Results) -> None:
    causes, scores = results.causes(), results.scores()
    summary = {"headline": results.headline(), "scores": scores, "causes": causes}
    page = html.page(PAGE, msgspec.to_builtins(results) | msgspec.to_builtins(summary))
    with new_folder(folder(workspace)) as draft:
        (draft / RESULTS).write_bytes(msgspec.json.format(msgspec.json.encode(results), indent=1))
        (draft / PAGE).write_text(page, encoding="utf-8")
        for name, entry in ARCHITECTURES.items():
            (draft / f"{name}.py").write_text(MODEL_FILE.format(name=name, option=""), "utf-8")
            if entry.has_two_sizes:
                source = MODEL_FILE.format(name=name, option=", flexible=True")
                (draft / f"{name}-flexible.py").write_text(source, "utf-8")

    for cause in causes[:CAUSES_SHOWN]:
        say(f"{len(cause.models):3} {cause.kind:8} {some(list(cause.models))}")
        say(f"             {cause.message[:150]}")
    if causes[CAUSES_SHOWN:]:
        say(f"... and {len(causes) - CAUSES_SHOWN} more")
    say(results.headline())
    for line in scores:
        say(f"  {line}")
    if surprises := results.surprises():
        say(f"Not as the zoo's entries expect: {some(surprises)}")
    home = os.path.relpath(folder(workspace))
    if causes:
        say(f"{home}/NAME[-flexible].py is a model's file, for `reduce` and `test --model`.")
    say(f"Report: {home}/{PAGE}")
