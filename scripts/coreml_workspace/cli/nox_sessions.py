"""What the noxfile's sessions do. Imported by nox itself, on whichever Python runs it."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from coreml_workspace import environment
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace


def verb(root: Path, name: str, arguments: Sequence[str]) -> None:
    if name == "build":
        with _one_line_errors():
            _provide_python(Workspace(root), arguments)
    if arguments:
        command_line = json.dumps(sys.argv[1:])
        python(root, "-m", "coreml_workspace.cli.nox_arguments", name, command_line, *arguments)
    else:
        python(root, "-m", "coreml_workspace", name)
    if name == "build":
        # Now rather than in `check`: a package that came later would void every stored result.
        with _one_line_errors():
            environment.ensure(Workspace(root), "check")


def _provide_python(workspace: Workspace, arguments: Sequence[str]) -> None:
    """The verb runs in .work/venv, so the choice of its Python cannot be left to the verb."""
    parser = argparse.ArgumentParser(prog="nox -s build --", add_help=False, allow_abbrev=False)
    parser.add_argument("--python")
    parser.add_argument("--torch", default=environment.choices(workspace).torch_version)
    args, _ = parser.parse_known_args(arguments)
    environment.use_python(workspace, environment.choose_python(workspace, args.python, args.torch))


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (WorkspaceError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


def python(root: Path, *arguments: str) -> None:
    """Run the Python of .work/venv, with this checkout installed.

    A failure ends nox at once with the same exit status, where nox itself would always give 1.
    """
    workspace = Workspace(root)
    with _one_line_errors():
        environment.ensure_tool(workspace)
    env = {**environment.variables(workspace), "NOX_CURRENT_SESSION": "coreml-workspace"}
    with subprocess.Popen([workspace.python, *arguments], env=env) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # it got the Ctrl-C too, and says its own last word
    if process.returncode:
        sys.exit(process.returncode if process.returncode > 0 else 2)
