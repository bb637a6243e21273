"""The `coreml-reference` command."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from coreml_reference import ModelRefused, ReferenceFault, UnsupportedOp, describe, load

_EPILOG = """\
examples:
  coreml-reference check model.mlpackage
  diff <(coreml-reference describe old.mlmodel) <(coreml-reference describe new.mlmodel)

exit status: 0 no known rule is broken, 1 one is, 2 the model could not be read or fully checked
"""


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="coreml-reference",
        description="Inspect a saved Core ML model on any platform.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    verbs = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, summary in (
        ("check", _check, "say whether the model breaks a known Core ML rule"),
        ("describe", _describe, "list the model, one line an op"),
    ):
        verb = verbs.add_parser(name, help=summary, description=summary)
        verb.add_argument("model", type=Path, help="an .mlpackage or an .mlmodel")
        verb.set_defaults(action=action)
    args = parser.parse_args(argv)
    # Off macOS, importing coremltools logs a warning for each native class that it lacks.
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    try:
        return int(args.action(args.model))
    except ReferenceFault as error:
        problem = f"{error}: this is no verdict on the model"
        if isinstance(error.__cause__, ModuleNotFoundError):
            problem = f"{error.__cause__}: install coremltools, which defines the model format"
    except OSError as error:
        problem = f"cannot read {error.filename or args.model}: {error.strerror}"
    except ValueError as error:
        problem = f"{error}: give an .mlpackage or an .mlmodel, as coremltools saves them"
    print(_one_line(f"coreml-reference: {problem}"), file=sys.stderr)
    return 2


def _check(path: Path) -> int:
    stage = "load it"
    try:
        model = load(path)
        # Some rules depend on shapes, which a neural network shows only when it runs.
        stage = "run it on random inputs"
        model.predict(model.example_inputs())
    except ModelRefused as error:
        print(_one_line(f"{path}: Core ML would refuse to {stage}: {error}"))
        return 1
    except UnsupportedOp as error:
        print(_one_line(f"{path}: not fully checked: {error}"))
        return 2
    print(_one_line(f"{path}: breaks no known Core ML rule, run at its default input shapes"))
    for risk in model.risks:
        print(f"risk: {risk}")
    return 0


def _describe(path: Path) -> int:
    print(describe(path), end="")
    return 0


def _one_line(text: str) -> str:
    """Names come from the model, and may hold anything."""
    return "".join(char if char.isprintable() else " " for char in text)
