"""Whether the last `test` vouches for a patch."""

from coreml_workspace.ab import changes, measure
from coreml_workspace.ab.results import Results, exit_status
from coreml_workspace.ab.worker.job import enclosing
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.report import store
from coreml_workspace.series import stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.workspace import Workspace


def require_green(workspace: Workspace, commit: Patch) -> Results:
    last = store.read(workspace.report / store.RESULTS)
    now = measure.header(workspace)
    again = f"run `test`, or `test --each {commit.slug}`"
    if "patch" in last or last["trees"]["patched"]["id"] != stack.load(workspace).working_tree:
        raise WorkspaceError(f"the last results are stale (they are of another tree): {again}")
    if any(last[part] != now[part] for part in ("pin", "environment")):
        raise WorkspaceError(f"the last results are stale (the environment has changed): {again}")
    if exit_status(last):
        raise WorkspaceError(f"the last results are red or invalid: mend that, then {again}")
    ran = {outer for case in last["tests"] for outer in enclosing(case["id"])}
    selection = last["selection"]
    partial = selection["shard"] or not selection["whole_tests"]
    if partial or changes.between(workspace, f"{commit.id}^", commit.id).tests - ran:
        raise WorkspaceError(f"the last run left out tests of {commit.slug}: {again}")
    return last
