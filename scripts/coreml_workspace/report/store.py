"""The files in .work/report."""

import json
import os
import sys
from pathlib import Path

from coreml_workspace.ab.results import FORMAT, Results, exit_status
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.files import write_atomically
from coreml_workspace.report import html, markdown, terminal
from coreml_workspace.workspace import Workspace

RESULTS = "results.json"


def clear(workspace: Workspace) -> None:
    """A run that is cut short must not leave the last one's green behind."""
    for name in (RESULTS, "report.md", "report.html", "base.log", "patched.log"):
        (workspace.report / name).unlink(missing_ok=True)


def publish(workspace: Workspace, results: Results) -> int:
    """Write and print the reports; the exit status."""
    workspace.report.mkdir(parents=True, exist_ok=True)
    write_atomically(workspace.report / RESULTS, json.dumps(results))
    write_atomically(workspace.report / "report.md", markdown.render(results))
    write_atomically(workspace.report / "report.html", html.render(results))
    print(terminal.render(results, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
    print(f"Report: {os.path.relpath(workspace.report / 'report.html')}")
    return exit_status(results)


def read(path: Path) -> Results:
    try:
        results: Results = json.loads(path.read_bytes())
        if results["format"] > FORMAT:
            raise WorkspaceError(f"{path} is from a newer coreml-workspace: upgrade this one")
        markdown.render(results)  # it reads every part that we rely on
    except FileNotFoundError as error:
        raise WorkspaceError(f"there is no {path}: run `test` first") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WorkspaceError(f"{path} is not a whole results.json: run `test` again") from error
    return results
