"""Check, with no build, that patches/series, patches/, workspace.toml and the gitlink agree."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from coreml_workspace import config, patchfile, series, stack, submodule
from coreml_workspace.commit import Commit
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.output import note
from coreml_workspace.workspace import Workspace, find


def problems(workspace: Workspace) -> Iterator[str]:
    for slug in series.unlisted(workspace):
        yield f"patches/{slug}{series.SUFFIX} is not in patches/series: list it, or remove it"
    pin, gitlink = config.load(workspace).pin, submodule.gitlink(workspace)
    if gitlink not in (None, pin.commit):
        yield f"upstream/ is recorded at {gitlink}, but the pin is {pin.commit}: use `bump`"
    patches = [_message_of(workspace, slug) for slug in series.read(workspace)]
    for patch in patches:
        stack.with_dependencies(patches, patch.slug)


def _message_of(workspace: Workspace, slug: str) -> Commit:
    text = patchfile.read(series.path_of(workspace, slug)).decode(errors="replace")
    message = re.split(r"^(?:---$|diff --git )", text, maxsplit=1, flags=re.MULTILINE)[0]
    return Commit("", slug, message, "", "", "")


def main() -> int:
    found: list[str] = []
    try:
        found.extend(problems(find(Path.cwd())))
    except WorkspaceError as error:
        found.append(str(error))
    for problem in found:
        note(f"error: {problem}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
