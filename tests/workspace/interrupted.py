"""Runs the command line, and strikes just before its Nth change to the disk.

usage: python interrupted.py kill|ctrl-c|full-disk N VERB ...
"""

import errno
import os
import re
import signal
import sys

from coreml_workspace import cli

CHANGING_VERBS = {"update-ref", "checkout-index", "cherry-pick"}


def changes_the_disk(event, args):
    if event == "subprocess.Popen":
        return not CHANGING_VERBS.isdisjoint(map(str, args[1]))
    if event == "os.rename":
        return not re.search(r"snapshot-index|\.work/probe|\.incomplete/", str(args[1]))
    return event == "os.remove" and re.search(r"/.*\.(json|patch|py)$", str(args[0]))


def main(how, step, *words):
    remaining = int(step)

    def strike(event, args):
        nonlocal remaining
        if changes_the_disk(event, args) and (remaining := remaining - 1) == 0:
            if how == "full-disk":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            signal.raise_signal(signal.SIGKILL if how == "kill" else signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(strike)
    return cli.main(words)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
