"""Build a wheel of the patched coremltools, to use the fixes before upstream merges them.

It holds the files of .work/patched as they are now, the native libraries and upstream's licence.
Its version is upstream's plus `+patched.` and the id of those files. If patches/README.md tells
its users what differs, that goes in as coremltools/README.md.

example:
  coreml-workspace wheel && pip install dist/coremltools-*.whl
"""

import argparse
import shutil
from pathlib import Path

from coreml_workspace import environment, files
from coreml_workspace.output import note, say
from coreml_workspace.series import stack
from coreml_workspace.upstream import libraries, sources
from coreml_workspace.workspace import Workspace

# setuptools reads these beside upstream's own setup.py, which names the files and requirements.
_SETUP_CFG = """\
[egg_info]
tag_build = +patched.g{tree}

[bdist_wheel]
python_tag = {python}
plat_name = {platform}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", metavar="DIR", type=Path, help="the folder (default: dist)")


def run(workspace: Workspace, args: argparse.Namespace) -> int:
    built = stack.require_built(workspace)
    tree = built.working_tree
    if work := stack.unsaved(workspace, built.state):
        note(f"The wheel includes {work}")
    environment.ensure(workspace)
    scratch = workspace.work / "wheel"
    source, output = scratch / "source", scratch / "output"
    shutil.rmtree(scratch, ignore_errors=True)
    if not (native_id := sources.libraries_for(built, tree)):
        note("The wheel has the pin's native libraries, without the changes to their sources")
    libraries.lay_out(workspace, native_id or built.origin.native_id, tree, source)
    if workspace.wheel_page.exists():
        # Upstream's setup.py ships any README.md that lies in a package.
        shutil.copyfile(workspace.wheel_page, source / "coremltools" / "README.md")
    python, _, platform = built.origin.wheel_tag.split("-")
    settings = _SETUP_CFG.format(tree=tree[:10], python=python, platform=platform.split(".")[0])
    files.write_atomically(source / "setup.cfg", settings)
    options = ("--no-deps", "--no-build-isolation", "--no-cache-dir", "--use-pep517")
    environment.pip(workspace, "build the wheel", "wheel", *options, "--wheel-dir", output, source)
    (made,) = output.iterdir()
    destination = (args.output or workspace.root / "dist") / made.name
    files.write_atomically(destination, made.read_bytes())
    shutil.rmtree(scratch)
    say(str(destination))
    return 0
