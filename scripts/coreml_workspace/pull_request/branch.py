"""The commits of a pull request: on the pin, in the person's name, without our trailers."""

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import git, git_bytes, resolve, user_identity
from coreml_workspace.series import stack
from coreml_workspace.series.patch import Patch
from coreml_workspace.workspace import Workspace

Identity = tuple[str, str]


def author(workspace: Workspace) -> Identity:
    identity = user_identity(workspace)
    if identity is None:
        raise WorkspaceError(
            "git does not know who you are: set `git config --global user.name` and `user.email`"
        )
    return identity


def write(workspace: Workspace, commits: list[Patch], identity: Identity) -> str:
    """Make the branch pr/<slug> in .work/patched; its name."""
    repository = workspace.patched
    name = f"pr/{commits[-1].slug}"
    ref, made_by_us = f"refs/heads/{name}", f"refs/workspace/{name}"
    if resolve(repository, ref) not in (None, resolve(repository, made_by_us)):
        raise WorkspaceError(
            f"the branch {name} in .work/patched has work of yours: rename it with `git branch -m`"
        )
    names = dict(zip(("NAME", "EMAIL"), identity, strict=True))
    env = {f"GIT_{role}_{key}": names[key] for role in ("AUTHOR", "COMMITTER") for key in names}
    tip = stack.load(workspace).pin_commit
    for commit, applied in zip(commits, stack.load(workspace).replay(commits), strict=True):
        message = _message(commit, identity).encode()
        tip = git(
            repository, "commit-tree", f"{applied}^{{tree}}", "-p", tip, input=message, env=env
        )
    updates = f"update {ref} {tip}\nupdate {made_by_us} {tip}\n"
    git(repository, "update-ref", "--stdin", input=updates.encode())
    return name


def as_mailbox(workspace: Workspace, name: str) -> bytes:
    options = ["--stdout", "--keep-subject", "--no-signature", "--full-index"]
    return git_bytes(
        workspace.patched, "format-patch", *options, f"{stack.load(workspace).pin_commit}..{name}"
    )


def _message(commit: Patch, identity: Identity) -> str:
    links = [f"Fixes {url}" for url in commit.trailers.get("Fixes", [])]
    links += [
        f"See {url}" for key in ("Related", "Overlaps") for url in commit.trailers.get(key, [])
    ]
    credit = f"Co-authored-by: {commit.author_name} <{commit.author_email}>"
    # A patch that someone else wrote keeps their credit.
    parts = [
        commit.subject,
        commit.body,
        "\n".join(links),
        credit * (commit.author_email != identity[1]),
    ]
    return "\n\n".join(part.strip("\n") for part in parts if part) + "\n"
