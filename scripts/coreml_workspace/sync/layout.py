"""Making the two trees importable, once .work/patched is at the right commit."""

from coreml_workspace import environment
from coreml_workspace.git.run import paths
from coreml_workspace.series import stack, trees
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace


def refresh(workspace: Workspace) -> None:
    """Give .work/patched its libraries and its place in the venv, and lay out .work/base."""
    built = stack.load(workspace)
    wanted = libraries.names(workspace, built.origin.native_id)
    if strays := set(libraries.found_in(workspace.patched)) - set(wanted):
        for name in strays - set(paths(workspace.patched, "ls-files")):
            (workspace.patched / name).unlink()
    libraries.install(workspace, built.origin.native_id, workspace.patched)
    venv = environment.ensure(workspace, "trees")
    environment.link_patched_tree(workspace, venv, built.origin.version)
    main = trees.with_tests_of(workspace, built.pin_commit, built.working_tree)
    libraries.lay_out(workspace, built.origin.native_id, main, workspace.main)
