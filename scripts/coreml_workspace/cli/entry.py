"""The command line: pick a verb, hold the lock, and turn errors into one line."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from coreml_workspace import __version__
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.locking import exclusive
from coreml_workspace.output import printable
from coreml_workspace.sync import transaction
from coreml_workspace.workspace import Workspace, find

PROGRAM = "coreml-workspace"
VERBS = {
    "build": "apply the series on the pin, and make both trees ready to test",
    "test": "run the tests on main and on the patched tree, and compare",
    "hunt": "look for faults of the converter, with PyTorch's own samples",
    "status": "show the patches, what to send next and what is unsaved",
    "save": "write the commits of .work/patched back to patches/",
    "import": "add someone's .patch or .diff to the series",
    "bump": "move the pin, and rebase the series",
    "pr": "prepare one patch as an upstream pull request",
    "merge": "join the results of shards into one report",
    "wheel": "build a wheel of the patched coremltools",
    "init": "make a new workspace",
}
_EXAMPLES = f"""\
examples:
  {PROGRAM} init fixes && cd fixes
  {PROGRAM} build
  {PROGRAM} test TestPad
  {PROGRAM} save --help

exit status: 0 good, 1 a bad verdict, 2 the run was invalid or could not start"""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    verb = _top_parser().parse_args(words[:1]).verb
    try:
        args = parser_for(verb).parse_args(words[1:])
        status = _run(verb, args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except WorkspaceError as error:
        problem = str(error)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        problem = f"{error.strerror or error}{place}: put that right and run the command again"
    except KeyboardInterrupt:
        problem = "interrupted: run the command again to carry on"
    print(f"error: {printable(problem)}", file=sys.stderr)
    return 2


def parser_for(verb: str) -> argparse.ArgumentParser:
    command = _command(verb)
    parser = argparse.ArgumentParser(
        prog=f"{PROGRAM} {verb}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return parser


def _top_parser() -> argparse.ArgumentParser:
    verbs = "\n".join(f"  {verb:8}{summary}" for verb, summary in VERBS.items())
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        usage=f"{PROGRAM} [-h] [--version] VERB [ARGUMENTS]",
        description=f"Patch coremltools, test the patches, send them upstream.\n\nverbs:\n{verbs}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    parser.add_argument("verb", choices=VERBS, metavar="VERB", help=argparse.SUPPRESS)
    return parser


def _command(verb: str) -> ModuleType:
    # Only the chosen verb is imported: a run with nothing to do is mostly start-up time.
    name = "import_" if verb == "import" else verb
    return importlib.import_module(f"coreml_workspace.cli.verbs.{name}")


def _run(verb: str, args: argparse.Namespace) -> int:
    run = _command(verb).run
    if verb == "init":
        return int(run(Workspace(args.directory.absolute()), args))
    workspace = find(Path.cwd())
    if verb == "status":
        return int(run(workspace, args))
    with exclusive(workspace.work / "lock"):
        transaction.recover(workspace)
        return int(run(workspace, args))
