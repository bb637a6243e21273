"""Runs the noxfile's sessions in .work/venv. nox imports this on whichever Python runs it."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from coreml_workspace import environment
from coreml_workspace.cli.failures import exit_status
from coreml_workspace.environment import stamp
from coreml_workspace.workspace import Workspace


def verb(root: Path, name: str, arguments: Sequence[str]) -> None:
    if name == "build" and (status := exit_status(lambda: _use_python(Workspace(root), arguments))):
        sys.exit(status)
    command_line = json.dumps(sys.argv[1:] if arguments else [name])
    python(root, "-m", "coreml_workspace.cli.nox_arguments", name, command_line, *arguments)


def python(root: Path, *arguments: str) -> None:
    """Run the Python of .work/venv, with this checkout installed.

    A failure ends nox at once with the same exit status, where nox itself would always give 1.
    """
    if status := exit_status(lambda: _run(Workspace(root), arguments)):
        sys.exit(status if status > 0 else 2)


def _use_python(workspace: Workspace, arguments: Sequence[str]) -> int:
    """The verb runs in .work/venv, so it cannot be the one to choose that venv's Python."""
    parser = argparse.ArgumentParser(prog="nox -s build --", add_help=False, allow_abbrev=False)
    parser.add_argument("--python")
    parser.add_argument("--torch", default=stamp.read(workspace).options.torch)
    args, _ = parser.parse_known_args(arguments)
    if args.python or not workspace.python.exists():
        chosen = environment.choose_python(workspace, args.python, args.torch)
        environment.ensure(workspace, environment.CHECKOUT, python=chosen)
    return 0


def _run(workspace: Workspace, arguments: Sequence[str]) -> int:
    environment.ensure(workspace, environment.CHECKOUT)
    env = {**environment.variables(workspace), "NOX_CURRENT_SESSION": "coreml-workspace"}
    with subprocess.Popen([workspace.python, *arguments], env=env) as process:
        try:
            return process.wait()
        except KeyboardInterrupt:
            return process.wait()  # It got the Ctrl-C too, and prints its own message.
