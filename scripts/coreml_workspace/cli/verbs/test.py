"""Run the same tests on main and on the patched tree, and compare them.

examples:
  coreml-workspace test                       every slice, the patches' tests and the sweeps
  coreml-workspace test TestPad TestMaxPool   classes; also slices, files and node ids
  coreml-workspace test pad -k reflect        some cases of a slice
  coreml-workspace test --patch theirs.diff   someone's patch (this runs its code)
  coreml-workspace test --each                each patch alone, with only its Depends-On
  coreml-workspace test --shard 1/4           a quarter; `merge` joins the results

exit status: 0 good, 1 a bad verdict, 2 the run was invalid or could not start
"""

import argparse
import os
import re
import shlex
from pathlib import Path

from coreml_workspace.ab import each, measure, plans
from coreml_workspace.ab.plan import Options
from coreml_workspace.ab.results import Results
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.report import store
from coreml_workspace.series import patchfile, stack
from coreml_workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="NAME", help="what to run; with --each, patch names")
    add("-k", dest="keyword", default="", metavar="EXPR", help="only matching cases, as in pytest")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--patch", type=Path, metavar="FILE", help="test this instead of the series")
    kind.add_argument("--each", action="store_true", help="check that each patch stands alone")
    add(
        "--changes-test",
        action="append",
        default=[],
        metavar="NAME",
        help="accept an edit to this upstream test, as a Changes-Test trailer would",
    )
    add("--shard", type=_shard, metavar="I/N", help="run the I-th of N parts")
    add(
        "--runtime",
        choices=["auto", "reference", "coreml", "both"],
        default=Options.runtime,
        help="what gives the numbers (default: Core ML on macOS, else the reference)",
    )
    add("-j", "--jobs", type=_positive, metavar="N", help="cores to use (default: all)")
    add(
        "--timeout",
        type=_positive,
        default=Options.timeout,
        metavar="SECONDS",
        help="how long one case may take (default: %(default)s)",
    )
    add("--no-cache", action="store_true", help="run everything again")
    add(
        "--no-shortcuts",
        action="store_true",
        help="no cache, shared exports or frozen heap, and pytest's own assert messages (slow)",
    )


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    stack.require_built(workspace)
    options = Options(
        keyword=args.keyword,
        shard=args.shard,
        runtime=args.runtime,
        timeout=args.timeout,
        jobs=args.jobs,
        use_cache=not (args.no_cache or args.no_shortcuts),
        shortcuts=not args.no_shortcuts,
    )
    kind = _each if args.each else _patch if args.patch else _series
    return store.publish(workspace, kind(workspace, args, options) | {"rerun": _rerun(args)})


def _series(workspace: Workspace, args: argparse.Namespace, options: Options) -> Results:
    plan = plans.for_series(workspace, args.targets, args.changes_test)
    store.clear(workspace)
    return measure.measure(
        workspace,
        plan,
        options,
        unchanged=lambda: stack.load(workspace).working_tree == plan.patched.id,
    )


def _patch(workspace: Workspace, args: argparse.Namespace, options: Options) -> Results:
    commits = patchfile.apply_file(workspace, args.patch, stack.load(workspace).pin_commit)
    plan = plans.for_commits(workspace, commits, args.targets, args.changes_test)
    store.clear(workspace)
    return measure.measure(workspace, plan, options) | {"patch": args.patch.name}


def _each(workspace: Workspace, args: argparse.Namespace, options: Options) -> Results:
    if args.keyword or args.shard or args.changes_test:
        raise WorkspaceError(
            "--each judges whole commits: leave out -k, --shard and --changes-test"
        )
    commits = each.committed(workspace, args.targets)
    store.clear(workspace)
    return each.check(workspace, commits, args.targets, options)


def _rerun(args: argparse.Namespace) -> str:
    """The command that reruns one case, less its id."""
    under_nox = "NOX_CURRENT_SESSION" in os.environ
    words = ["nox", "-s", "test", "--"] if under_nox else ["coreml-workspace", "test"]
    if args.patch:
        words += ["--patch", str(args.patch)]
    if args.runtime != Options.runtime:
        words += ["--runtime", args.runtime]
    return shlex.join([*words, "--no-cache"])


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is no shard: give I/N with I from 1 to N")
    return int(match[1]), int(match[2])


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 up, not {text!r}")
    return int(text)
