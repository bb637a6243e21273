"""Makes the two trees importable, once .work/patched is at the right commit."""

from coreml_workspace import environment
from coreml_workspace.environment import links
from coreml_workspace.output import note
from coreml_workspace.series import stack, trees
from coreml_workspace.series.stack import Stack
from coreml_workspace.upstream import libraries, native_sources, sources
from coreml_workspace.workspace import Workspace


def refresh(workspace: Workspace) -> None:
    """Give .work/patched its libraries and its place in the venv, and lay out .work/base."""
    built = stack.load(workspace)
    environment.ensure(workspace)
    links.refresh(workspace, built.origin.version)
    main = trees.with_tests_of(workspace, built.pin_commit, built.working_tree)
    libraries.lay_out(workspace, built.origin.native_id, main, workspace.main)
    install_libraries(built)


def install_libraries(built: Stack) -> None:
    """Give .work/patched the native libraries for its working files, or else the pin's."""
    workspace = built.workspace
    native_id = sources.libraries_for(built, built.working_tree)
    if not native_id:
        path = native_sources.changed(workspace, built.pin_commit, built.working_tree)[0]
        way_out = "`build --source submodule --native cmake` compiles it"
        if built.origin.native == "cmake":
            way_out = "coremlpython/ compiles only on macOS"
        note(f"{path} is changed, but the native libraries are the pin's: {way_out}")
    for name in libraries.install(workspace, native_id or built.origin.native_id):
        note(f".work/patched/{name} is your own, and stays: delete it to get the build's")
