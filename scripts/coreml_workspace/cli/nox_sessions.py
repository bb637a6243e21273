"""What the noxfile's sessions do. Imported by nox itself, before anything is installed."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from coreml_workspace import environment
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace


def verb(root: Path, name: str, arguments: Sequence[str]) -> None:
    if arguments:
        from coreml_workspace.cli.nox_arguments import arguments_for  # slow to import

        arguments = arguments_for(name, sys.argv[1:], arguments)
    python(root, "-m", "coreml_workspace", name, *arguments)


def python(root: Path, *arguments: str, group: str = "tool") -> None:
    """Run the Python of .work/venv, with this checkout and a group of packages installed.

    A failure ends nox at once with the same exit status, where nox itself would always give 1.
    """
    workspace = Workspace(root)
    try:
        environment.ensure_tool(workspace)
        environment.ensure(workspace, group)
    except (WorkspaceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    env = {**environment.variables(workspace), "NOX_CURRENT_SESSION": "coreml-workspace"}
    with subprocess.Popen([workspace.python, *arguments], env=env) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # it got the Ctrl-C too, and says its own last word
    if process.returncode:
        sys.exit(process.returncode if process.returncode > 0 else 2)
