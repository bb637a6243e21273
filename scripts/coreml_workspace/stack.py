"""The series as it stands in .work/patched: the pin, then one commit a patch."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from coreml_workspace import commit, config, diffs, repository, series, state
from coreml_workspace.commit import Commit
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import GitError
from coreml_workspace.state import Origin, State
from coreml_workspace.workspace import Workspace

__all__ = [
    "Commit",
    "Origin",
    "commits",
    "origin",
    "outdated",
    "pin",
    "replay",
    "require_at_rest",
    "require_built",
    "require_saved",
    "saved_commits",
    "snapshot",
    "unsaved",
    "with_dependencies",
]

# How to know a saved patch again after an amend or a rebase, surest first. Both keep the author's
# date, so a commit is still known after a new subject.
_LIKENESSES: tuple[Callable[[Commit], object], ...] = (
    lambda patch: patch.id,
    lambda patch: (patch.subject, patch.date),
    lambda patch: patch.subject,
    lambda patch: (patch.author_email, patch.date),
)


def pin(workspace: Workspace) -> str:
    return state.require(workspace).pin


def origin(workspace: Workspace) -> Origin:
    return state.require(workspace).origin


def snapshot(workspace: Workspace) -> str:
    """The git tree of the working files, uncommitted and untracked ones included."""
    return repository.snapshot(workspace.patched)


def require_at_rest(workspace: Workspace) -> None:
    """Raise in the middle of a bump, a rebase or the like."""
    if state.bump_path(workspace).exists():
        raise WorkspaceError("a bump is in progress: run `bump --continue` or `bump --abort`")
    if verb := repository.operation_in_progress(workspace):
        ways = "reset" if verb == "bisect" else f"--continue` or `git {verb} --abort"
        raise WorkspaceError(
            f"a git {verb} is in progress in .work/patched: run `git {verb} {ways}` there"
        )


def outdated(workspace: Workspace, built: State) -> str | None:
    """What changed since the last build or save."""
    if state.digest_of(config.load(workspace).pin) != built.pin_digest:
        return "the pin"
    return "patches/" if series.digests(workspace) != built.patches else None


def unsaved(workspace: Workspace, built: State | None) -> str | None:
    """In a few words, the work in .work/patched that patches/ does not have."""
    if edited := repository.uncommitted(workspace):
        others = f" and {len(edited) - 1} more" if edited[1:] else ""
        return f"uncommitted edits ({edited[0]}{others})"
    return "unsaved commits" if repository.head(workspace) != (built and built.head) else None


def require_built(workspace: Workspace) -> None:
    """Raise unless .work/patched grew from today's pin and patches. Unsaved work is fine."""
    if state.journal_path(workspace).exists():
        raise WorkspaceError("the last command was interrupted: run `build`")
    built = state.require(workspace)
    require_at_rest(workspace)
    if changed := outdated(workspace, built):
        way_out = "`build`"
        if unsaved(workspace, built):
            way_out = (
                "`build --set-aside`, which keeps your unsaved work and says how to reapply it"
            )
        raise WorkspaceError(f"{changed} changed since the last build: run {way_out}")


def require_saved(workspace: Workspace) -> State:
    """Raise unless .work/patched and patches/ are the same."""
    require_built(workspace)
    built = state.require(workspace)
    if work := unsaved(workspace, built):
        raise WorkspaceError(
            f".work/patched has {work}: commit and `save` first, or `git stash -u`"
        )
    return built


def commits(workspace: Workspace) -> list[Commit]:
    """The commits of pin..HEAD, each with the slug that it has or that `save` would give it."""
    built = state.require(workspace)
    current = commit.read(workspace.patched, built.pin, "HEAD")
    slugs = _chosen_slugs(current)
    _recognise(current, saved_commits(workspace, built), slugs)
    for patch in current:
        if patch.id not in slugs:
            taken = [*slugs.values(), *series.unlisted(workspace)]
            slugs[patch.id] = commit.slug_for(patch.subject, taken)
    return [replace(patch, slug=slugs[patch.id]) for patch in current]


def saved_commits(workspace: Workspace, built: State) -> dict[str, Commit]:
    """The commit that each file of patches/ stands for, by slug."""
    return dict(
        zip(built.slugs, commit.read(workspace.patched, built.pin, built.head), strict=True)
    )


def _chosen_slugs(current: list[Commit]) -> dict[str, str]:
    slugs: dict[str, str] = {}
    for patch in current:
        for name in commit.trailer_values(patch.full_body, commit.NAME_TRAILER)[-1:]:
            slug = name.removesuffix(series.SUFFIX)
            if not re.fullmatch(series.SLUG, slug) or slug in slugs.values():
                raise WorkspaceError(
                    f"commit {patch.id[:7]} has {commit.NAME_TRAILER} {name!r}: reword it to a "
                    f"name of its own ({series.SLUG_RULE})"
                )
            slugs[patch.id] = slug
    return slugs


def _recognise(current: list[Commit], saved: dict[str, Commit], slugs: dict[str, str]) -> None:
    for likeness in _LIKENESSES:
        for slug, old in saved.items():
            if slug not in slugs.values():
                alike = [c for c in current if c.id not in slugs and likeness(c) == likeness(old)]
                if len(alike) == 1:
                    slugs[alike[0].id] = slug


def with_dependencies(commits: Sequence[Commit], slug: str) -> list[Commit]:
    """The patch and all that it depends on, in series order."""
    slugs = [patch.slug for patch in commits]
    if slug not in slugs:
        raise WorkspaceError(f"no patch is named {slug!r}: `status` lists them")
    needed = {slug}
    for position, patch in reversed(list(enumerate(commits))):
        for name in patch.trailers["Depends-On"] if patch.slug in needed else ():
            if name not in slugs[:position]:
                raise WorkspaceError(
                    f"{patch.slug} has Depends-On {name!r}, which is not an earlier patch: "
                    "correct the trailer or the order"
                )
            needed.add(name)
    return [patch for patch in commits if patch.slug in needed]


def replay(workspace: Workspace, commits: Sequence[Commit]) -> list[str]:
    """The ids that these commits get when only they are applied on the pin."""
    repo, ids = workspace.patched, [pin(workspace)]
    for patch in commits:
        diff = diffs.between(repo, f"{patch.id}^", patch.id)
        name = f"{patch.slug}, with only its Depends-On,"
        try:
            # A merge cannot land on look-alike lines, and minds no neighbour's context.
            tree = diffs.apply(repo, diff, ids[-1], name, "--3way")
        except (GitError, diffs.DoesNotApply):
            tree = diffs.apply(repo, diff, ids[-1], name)  # names the hunk
        ids.append(commit.write(repo, patch, tree, ids[-1]))
    return ids[1:]
