"""Name the first op at which a model departs from torch, and write the smallest model with it.

FILE is what `test --model` takes. .work/reduce gets that model as model.py, and as a test for
upstream in test.txt. A departure is no error: it exits with 0 if it ran.

examples:
  coreml-workspace reduce mine.py                        the first cell with a fault
  coreml-workspace reduce mine.pt2 --cell export-fp16    one cell
  coreml-workspace reduce mine.py --main                 on the pin, without the series
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from coreml_conformance import Cell, ConformanceError
from coreml_workspace.ab import subjects
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.options import Options
from coreml_workspace.cli import running
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import say
from coreml_workspace.series import stack
from coreml_workspace.workspace import Workspace

_FILES = ("model.py", "test.txt", "data.pt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a Python, TorchScript or .pt2 file")
    add("--main", action="store_true", help="convert with the pin, not with the patched tree")
    add(
        "--cell",
        type=_cell,
        action="append",
        default=[],
        help="such as saved-fp16-iOS17; repeat it to try several (default: those of test --model)",
    )
    add(
        "--timeout",
        type=running.positive,
        default=5 * Options.timeout,
        metavar="SECONDS",
        help="how long it may take in all (default: %(default)s)",
    )


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    if not args.file.is_file():
        raise WorkspaceError(f"there is no {args.file}: give a file with `model` and `inputs`")
    subject = subjects.series(stack.require_built(workspace))
    tree = subject.main if args.main else subject.patched
    folder, file = workspace.work / "reduce", args.file.resolve()
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if file.parent == folder.resolve():  # An earlier result is being reduced again.
            file = Path(shutil.copytree(folder, Path(scratch, "given")), file.name)
        else:
            for name in _FILES:
                (folder / name).unlink(missing_ok=True)
        search_path = [str(tree.folder), str(conditions.link_packages(Path(scratch, "tool")))]
        env = conditions.variables() | {"PYTHONPATH": os.pathsep.join(search_path)}
        env["TMPDIR"] = scratch
        command = [str(workspace.python), "-P", "-m", "coreml_conformance.reducing"]
        command += [str(file), str(folder), *(f"--cell={cell}" for cell in args.cell)]
        _relay(command, env, folder, args.timeout)
    return 0


def _relay(command: list[str], env: dict[str, str], folder: Path, seconds: int) -> None:
    """Print the lines of the process that runs inside the tree, as they come."""
    log, cause = folder / "log.txt", ""
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            command,
            cwd=folder.parent,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        deadline = time.monotonic() + seconds
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            for line in process.stdout or ():
                if line.startswith("error: "):
                    cause = line.removeprefix("error: ").strip()
                else:
                    say(line.rstrip().replace(f"{Path.cwd()}{os.sep}", ""))
            status = process.wait()
            if status < 0 and time.monotonic() >= deadline:
                cause = f"it did not finish in {seconds} s: give a longer --timeout"
        finally:
            timer.cancel()
            process.kill()
    if status:
        raise WorkspaceError(cause or f"it ended with status {status}: see {log}")


def _cell(text: str) -> Cell:
    try:
        return Cell.parse(text)
    except ConformanceError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
