"""Prepare one patch as an upstream pull request. Nothing is pushed.

It needs a green `test` or `test --each` of the tree as it is now. It then measures the patch alone,
and writes the pull request's body and its commits to .work/pr/SLUG/.

example:
  coreml-workspace pr pool-unbatched
"""

import argparse
import os
import shlex

from coreml_workspace import config
from coreml_workspace.ab import each, results
from coreml_workspace.ab.plan import Options
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.files import write_atomically
from coreml_workspace.output import say
from coreml_workspace.pull_request import body, branch, evidence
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
    author = branch.author(workspace)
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

    name = branch.write(workspace, needed, author)
    folder = workspace.work / "pr" / slug
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / "body.md", body.render(needed, measured))
    write_atomically(folder / f"{slug}.patch", branch.as_mailbox(workspace, name))

    say(f"Prepared {os.path.relpath(folder)}/body.md and {slug}.patch. Nothing was pushed.")
    if stack.load(workspace).origin.source == "submodule":
        say(f"The branch {name} of .work/patched is on upstream's history. To send it:")
        commands = [
            ["git", "-C", str(workspace.patched), "push", "YOUR_FORK_URL", f"{name}:{slug}"]
        ]
    else:
        say("To send it, in a clone of your fork of coremltools:")
        commands = [
            ["git", "switch", "-c", slug, stack.load(workspace).origin.commit],
            ["git", "am", "--keep", str(folder / f"{slug}.patch")],
            ["git", "push", "origin", slug],
        ]
    create = ["gh", "pr", "create", "--repo", config.load(workspace).pin.repository]
    create += ["--head", f"YOUR_LOGIN:{slug}", "--title", needed[-1].subject]
    for command in [*commands, [*create, "--body-file", str(folder / "body.md")]]:
        say(f"  {shlex.join(command)}")
    return 0
