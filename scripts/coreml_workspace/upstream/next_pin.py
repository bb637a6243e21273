"""Works out the pin that `bump` was asked for."""

import re

from msgspec.structs import replace

from coreml_workspace import config, files
from coreml_workspace.config import Pin
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import GitError, user_git
from coreml_workspace.output import note
from coreml_workspace.upstream import releases, submodule
from coreml_workspace.workspace import Workspace


def find(workspace: Workspace, old: Pin, source: str, target: str, commit: str | None) -> Pin:
    if target == old.commit or (old.sdist and target == old.version and not commit):
        return old
    if re.fullmatch(config.VERSION, target):
        return _release(workspace, old, source, target, commit)
    if source != "submodule":
        raise WorkspaceError(
            f"{target!r} is not a release such as 9.0, and a commit or a branch needs the "
            "submodule: run `build --source submodule` first"
        )
    found = submodule.fetch(workspace, old, target)
    # No sdist equals this commit. The last release's wheels stay, for `build --native wheel`.
    return old if found == old.commit else replace(old, commit=found, sdist=None)


def _release(workspace: Workspace, old: Pin, source: str, version: str, commit: str | None) -> Pin:
    if source == "submodule":
        commit = submodule.fetch(workspace, old, commit or f"refs/tags/{version}")
    commit = commit or _commit_of_tag(workspace, old.repository, version)
    sdist = files.file_sha256(releases.sdist(workspace, version, None))
    wheels = {}
    for tag in old.wheels:
        try:
            wheels[tag] = files.sha256(releases.wheel(workspace, version, tag, None).read_bytes())
        except WorkspaceError as error:
            note(f"The new pin lists no wheel for {tag}: {error}")
    return Pin(old.repository, commit, version, sdist, wheels)


def _commit_of_tag(workspace: Workspace, repository: str, version: str) -> str:
    tag = f"refs/tags/{version}"
    try:
        lines = user_git(workspace.root, "ls-remote", repository, tag, f"{tag}^{{}}")
    except GitError:
        lines = ""
    if not lines:
        raise WorkspaceError(
            f"cannot find the tag {version} at {repository}: check the version, or give the "
            f"release's commit with `bump {version} --commit ID`"
        )
    return lines.splitlines()[-1].split()[0]  # An annotated tag lists its commit last.
