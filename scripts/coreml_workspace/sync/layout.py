"""Making the two trees importable, once .work/patched is at the right commit."""

from coreml_workspace import environment
from coreml_workspace.output import note
from coreml_workspace.series import stack, trees
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace


def refresh(workspace: Workspace) -> None:
    """Give .work/patched its libraries and its place in the venv, and lay out .work/base."""
    built = stack.load(workspace)
    for name in libraries.install(workspace, built.origin.native_id):
        note(f".work/patched/{name} is your own, and stays: delete it to get the build's")
    venv = environment.ensure(workspace, "trees")
    environment.link_patched_tree(workspace, venv, built.origin.version)
    main = trees.with_tests_of(workspace, built.pin_commit, built.working_tree)
    libraries.lay_out(workspace, built.origin.native_id, main, workspace.main)
