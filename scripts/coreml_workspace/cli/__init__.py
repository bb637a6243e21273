"""The command line and the nox sessions. nox imports this before anything is installed."""

from coreml_workspace.cli.entry import main

__all__ = ["main"]
