"""Convert small versions of public architectures, and compare each with torch.

The models come from transformers, timm and torchvision, with seeded weights, so nothing is
downloaded. A model that takes a second size also runs with flexible axes. .work/zoo gets
results.json, files for each model, and a page that ranks the causes of faults.
Faults are no error: it exits with 0 if it ran. It resumes if you stop it.

examples:
  coreml-workspace zoo                       every model, on the patched tree
  coreml-workspace zoo --main                on the pin, without the series
  coreml-workspace zoo whisper gpt2 --cell export-fp16-iOS18
  coreml-workspace zoo --shard 1/4           a quarter; --merge joins the results
"""

import argparse
from pathlib import Path

from coreml_conformance import Cell, ConformanceError
from coreml_conformance.generating.zoo import ARCHITECTURES, DEFAULT_CELLS
from coreml_workspace.ab import comparison, subjects
from coreml_workspace.ab.execution.runner import Runner, with_runner
from coreml_workspace.ab.execution.tree import InvalidRun
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.selection import zoo
from coreml_workspace.cli import running
from coreml_workspace.environment.versions import VERSIONS
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import say
from coreml_workspace.series import stack
from coreml_workspace.workspace import Workspace
from coreml_workspace.zoo import publishing, results
from coreml_workspace.zoo.results import ModelResult, Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these models (default: all)")
    add("--main", action="store_true", help="run on the pin, not on the patched tree")
    add(
        "--cell",
        action="append",
        type=_cell,
        help=f"may repeat (default: {' and '.join(map(str, DEFAULT_CELLS))})",
    )
    add("--shard", type=running.shard, metavar="I/N", help="run the I-th of N parts")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--merge", nargs="+", type=Path, metavar="FILE", help="only join shards' results.json")
    instead("--list", action="store_true", help="only name the models")
    running.add_arguments(parser)


def _cell(text: str) -> Cell:
    try:
        return Cell.parse(text)
    except ConformanceError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    if args.list:
        for entry in ARCHITECTURES.values():
            say(f"{entry.name:20}{entry.task:23}{entry.library:14}{entry.model}")
    else:
        publishing.publish(
            workspace, results.merge(args.merge) if args.merge else _run(workspace, args)
        )
    return 0


def _run(workspace: Workspace, args: argparse.Namespace) -> Results:
    built = stack.require_built(workspace)
    subject = subjects.series(built)
    label, tree = ("main", subject.surveyed) if args.main else ("patched", subject.patched)

    async def judge(runner: Runner) -> Results:
        installed = runner.conditions.environment.packages
        cases = zoo.choose(installed, args.names, args.cell or DEFAULT_CELLS)
        by_id = {ids.of_generated(case): case for case in cases}
        runs = await runner.run(tree, [i for i in by_id if i.in_shard(args.shard)], "zoo")
        if comparison.files_changed(runner, subject):
            raise WorkspaceError(comparison.FILES_CHANGED)
        scope: dict[str, object] = {
            "tree": tree.id,
            "names": sorted(set(args.names)),
            "cells": sorted({str(case.cell) for case in cases}),
            **{name: installed.get(name) for name in ("torch", *VERSIONS["zoo"])},
        }
        models = results.in_order([ModelResult.of(by_id[i], each) for i, each in runs.items()])
        return Results(format=1, tree=label, shard=args.shard, scope=scope, models=models)

    try:
        return with_runner(built, running.options(args), judge)
    except InvalidRun as error:
        raise WorkspaceError(str(error)) from None
