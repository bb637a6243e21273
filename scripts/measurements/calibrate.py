"""`coreml-reference calibrate` on the pin itself. .work/base would not do: it has our tests."""

import sys

from coreml_reference import cli
from coreml_workspace.git.run import tree_of
from coreml_workspace.series import stack
from coreml_workspace.upstream import libraries
from measurements.workbench import PROJECT


def main() -> int:
    built, folder = stack.require_built(PROJECT), PROJECT.work / "calibration"
    pin = tree_of(PROJECT.patched, built.pin_commit)
    libraries.lay_out(PROJECT, built.origin.native_id, pin, folder)
    return cli.main(["calibrate", str(folder), *sys.argv[1:]])


if __name__ == "__main__":
    raise SystemExit(main())
