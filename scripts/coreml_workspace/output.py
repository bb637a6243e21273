"""What the verbs that handle trees print."""

import sys


def printable(text: str) -> str:
    """One line, in which a patch's subject or file name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def note(line: str) -> None:
    """Progress and asides, kept out of piped output."""
    print(printable(line), file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{number} {noun}{'' if number == 1 else plural}"
