"""From a pin to something that runs: upstream's Python source, and proven native libraries."""

import shutil
import subprocess
from pathlib import Path

from packaging.tags import platform_tags

from coreml_workspace.upstream import cmake
from coreml_workspace import environment
from coreml_workspace.upstream import libraries
from coreml_workspace.upstream import releases
from coreml_workspace.upstream import submodule
from coreml_workspace.series import trees
from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import note
from coreml_workspace.series.state import Origin
from coreml_workspace.workspace import Workspace


def commit_of(workspace: Workspace, pin: Pin, source: str) -> str:
    """Bring upstream's source into .work/patched, and return its commit there."""
    if source == "submodule":
        return submodule.commit_of_pin(workspace, pin)
    if not pin.sdist:
        raise WorkspaceError(
            f"the pin {pin.commit[:7]} is not a release, so it has no sdist: "
            "run `build --source submodule`"
        )
    return releases.commit_of_sdist(workspace, releases.sdist(workspace, pin.version, pin.sdist))


def provide_libraries(
    workspace: Workspace, pin: Pin, pin_commit: str, source: str, native: str
) -> Origin:
    """Build or download the native libraries, unless they are stored, and prove that they work."""
    python_tag = environment.ensure(workspace, "trees").python_tag
    if native == "cmake":
        tag, digest = cmake.wheel_tag(python_tag), cmake.sources_digest(workspace, pin_commit)
    else:
        tag = released_tag(pin, python_tag)
        digest = pin.wheels[tag]
    native_id = f"{native}-{tag}-{digest[:16]}"
    if not libraries.is_stored(workspace, native_id):
        if native == "cmake":
            contents = cmake.build(workspace, pin_commit)
        else:
            contents = releases.libraries_in(releases.wheel(workspace, pin.version, tag, digest))
        libraries.store(workspace, native_id, contents)
    _prove(workspace, pin_commit, native_id)
    return Origin(source, native, native_id, pin.version, pin.commit, tag)


def released_tag(pin: Pin, python_tag: str) -> str:
    """The tag of the pin's wheel for this machine."""
    platforms = list(platform_tags())
    for platform in platforms:
        for tag in pin.wheels:
            if tag.startswith(f"{python_tag}-") and platform in tag.split("-")[2].split("."):
                return tag
    raise WorkspaceError(
        f"workspace.toml lists no wheel of coremltools {pin.version} for {python_tag} on "
        f"{platforms[0]}: compile the libraries with `build --source submodule --native cmake`"
    )


def _prove(workspace: Workspace, pin_commit: str, native_id: str) -> None:
    note("Checking that the native libraries import and write an .mlpackage")
    # Not in .work/base, which must stay usable if this fails.
    tree = workspace.work / "probe"
    libraries.lay_out(workspace, native_id, pin_commit, tree)
    done = subprocess.run(
        [workspace.python, "-B", "-I", Path(__file__).with_name("native_probe.py"), tree],
        env=environment.variables(workspace),
        capture_output=True,
        text=True,
        errors="replace",
    )
    shutil.rmtree(tree)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        other = "wheel" if native_id.startswith("cmake") else "cmake --source submodule"
        raise WorkspaceError(
            f"the native libraries do not work: {cause}; try `build --native {other}`"
        )
