"""Prepare one patch as an upstream pull request. Nothing is pushed.

It needs a green `test` or `test --each` of the tree as it is now. It then measures the patch alone,
and writes the pull request's body and its commits to .work/pr/SLUG/.

example:
  coreml-workspace pr pool-unbatched
"""

import argparse

from coreml_workspace.ab import each, results
from coreml_workspace.ab.plan import Options
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import say
from coreml_workspace.pull_request import body, branch, evidence, sending
from coreml_workspace.report import terminal
from coreml_workspace.series import stack
from coreml_workspace.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("slug", metavar="SLUG", help="the patch's name, as `status` shows it")


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    stack.require_built(workspace)
    slug = args.slug.removeprefix("patches/").removesuffix(".patch")
    commits = each.committed(workspace, [slug])
    needed = stack.with_dependencies(commits, slug)
    branch.author(workspace)  # fail before the tests run, not after
    last_run = evidence.require_green(workspace, needed[-1])

    try:
        options = Options(runtime=last_run["runtime"])
        measured = each.alone(workspace, commits, slug, options, neighbours=True)
    except WorkspaceError as error:
        raise WorkspaceError(f"{slug} does not stand alone: {error}") from error
    if status := results.exit_status(measured):
        print(terminal.render(measured | {"rerun": last_run["rerun"]}))
        say(f"No pull request was prepared: {slug} does not stand alone.")
        return status

    sending.prepare(workspace, needed, body.render(needed, measured))
    return 0
