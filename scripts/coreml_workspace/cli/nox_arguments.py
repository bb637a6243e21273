"""Running a verb with its share of the arguments, which nox hands whole to every session."""

import argparse
import json
import sys
from collections.abc import Sequence

from coreml_workspace.cli import entry
from coreml_workspace.cli.verbs import build

SESSIONS = {*entry.VERBS, "check", "bench", "calibrate", "mutate"}


def arguments_for(name: str, command_line: Sequence[str], arguments: Sequence[str]) -> list[str]:
    """One session's share.

    In `nox -s build test -- --torch 2.8.0 TestPad`, `build` takes its own options, and the last
    session takes the rest.
    """
    before = command_line[: command_line.index("--")] if "--" in command_line else command_line
    sessions = [word for word in before if word in SESSIONS]
    sessions = sessions or ["build", "test"]
    if len(sessions) == 1 or name not in sessions:
        return list(arguments)
    for_build, rest = _split(arguments) if "build" in sessions else ([], list(arguments))
    last = [session for session in sessions if session != "build"][-1]
    return for_build if name == "build" else rest if name == last else []


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    parser = argparse.ArgumentParser(prog="nox -s build --", add_help=False, allow_abbrev=False)
    build.add_arguments(parser)
    options, rest = parser.parse_known_args(arguments)
    words = []
    for key, value in vars(options).items():
        flag = key.replace("_", "-")
        if value == parser.get_default(key):
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}={one}" for one in (value if isinstance(value, list) else [value])]
    return words, rest


if __name__ == "__main__":
    verb, nox_words, *given = sys.argv[1:]
    sys.exit(entry.main([verb, *arguments_for(verb, json.loads(nox_words), given)]))
