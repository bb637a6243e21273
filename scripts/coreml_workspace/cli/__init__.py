"""Holds the command line and the nox sessions. nox imports this on whichever Python runs it."""

from __future__ import annotations

from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    from coreml_workspace.cli import entry  # It needs the Python of .work/venv.

    return entry.main(argv)
