"""What `pr` does once a patch is measured: its branch, its files and the commands to send them."""

import os
import shlex

from coreml_workspace import config
from coreml_workspace.files import write_atomically
from coreml_workspace.output import say
from coreml_workspace.pull_request import branch
from coreml_workspace.series import stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.workspace import Workspace


def prepare(workspace: Workspace, patches: list[Patch], body: str) -> None:
    """`patches` is the patch to send, after those that it depends on."""
    slug, origin = patches[-1].slug, stack.load(workspace).origin
    name = branch.write(workspace, patches, branch.author(workspace))
    folder = workspace.work / "pr" / slug
    write_atomically(folder / "body.md", body)
    write_atomically(folder / f"{slug}.patch", branch.as_mailbox(workspace, name))

    say(f"Prepared {os.path.relpath(folder)}/body.md and {slug}.patch. Nothing was pushed.")
    if origin.source == "submodule":
        say(f"The branch {name} of .work/patched is on upstream's history. To send it:")
        commands = [
            ["git", "-C", str(workspace.patched), "push", "YOUR_FORK_URL", f"{name}:{slug}"]
        ]
    else:
        say("To send it, in a clone of your fork of coremltools:")
        commands = [
            ["git", "switch", "-c", slug, origin.commit],
            ["git", "am", "--keep", str(folder / f"{slug}.patch")],
            ["git", "push", "origin", slug],
        ]
    create = ["gh", "pr", "create", "--repo", config.load(workspace).pin.repository]
    create += ["--head", f"YOUR_LOGIN:{slug}", "--title", patches[-1].subject]
    for command in [*commands, [*create, "--body-file", str(folder / "body.md")]]:
        say(f"  {shlex.join(command)}")
