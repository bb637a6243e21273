"""Runs a verb with its share of the arguments, which nox hands whole to every session."""

import argparse
import json
import sys
from collections.abc import Sequence
from itertools import takewhile

from coreml_workspace.cli import entry
from coreml_workspace.cli.failures import exit_status

SESSIONS = {*entry.VERBS, "check", "bench", "calibrate", "mutate"}


def parse(verb: str, command_line: Sequence[str], arguments: Sequence[str]) -> argparse.Namespace:
    """Among several sessions, `build` takes its own options, and the last other one the rest."""
    own_words = takewhile(lambda word: word != "--", command_line)
    sessions = [word for word in own_words if word in SESSIONS] or ["build", "test"]
    others = [session for session in sessions if session != "build"]
    if "build" in sessions and others:
        options, arguments = entry.parser_for("build").parse_known_args(arguments)
        if verb == "build":
            return options
    return entry.parser_for(verb).parse_args([] if verb in others[:-1] else arguments)


if __name__ == "__main__":
    name, nox_words, *given = sys.argv[1:]
    sys.exit(exit_status(lambda: entry.run(name, parse(name, json.loads(nox_words), given))))
