"""Finds the two sides of a review: a ref, a pull request or a patch file, and its base.

Every commit that is returned is in the object store of .work/patched. No branch and no working
file changes. `sources.libraries_for` gives the native libraries for either side.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from coreml_workspace import config
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits, diffs, hunks, merging
from coreml_workspace.git.commits import CommitData
from coreml_workspace.git.merging import DoesNotApply
from coreml_workspace.git.run import git, is_ancestor, resolve, tree_of, try_git
from coreml_workspace.output import some
from coreml_workspace.series import patchfile, repository, stack
from coreml_workspace.series.patch import Patch, slug_for
from coreml_workspace.series.stack import Stack
from coreml_workspace.upstream import history, releases, submodule

_COMMITS_SEARCHED = 1000


@dataclass(frozen=True)
class Comparison:
    base: str
    """The commit that stands for main."""
    patches: tuple[Patch, ...]
    """The commits from `base` to the tip, in a straight line. There is at least one."""
    base_label: str
    label: str
    notes: tuple[str, ...] = ()
    """Sentences for the report: what was missing, and what was done in its place."""

    @property
    def tip(self) -> str:
        return self.patches[-1].id


@dataclass(frozen=True)
class _Side:
    commit: str
    label: str
    notes: tuple[str, ...] = ()


def of_ref(built: Stack, ref: str, base: str | None = None) -> Comparison:
    """Compare a commit with `base` or, without one, with its own base."""
    return _compare(built, _resolve(built, ref), base)


def of_pull_request(built: Stack, number: int, base: str | None = None) -> Comparison:
    workspace, notes = built.workspace, []
    try:
        tip = history.fetch_pull_request(workspace, number)
    except WorkspaceError:
        if not (tip := resolve(workspace.patched, history.pull_request_ref(number)) or ""):
            raise
        notes.append(f"Pull request {number} could not be fetched: this is the copy fetched last.")
    main = history.main(workspace)
    if main and (merge := history.merged_pull_requests(workspace, main).get(number)):
        notes.append(f"Pull request {number} is already merged, as {merge[:7]}.")
    return _compare(built, _Side(tip, f"pull request {number} at {tip[:7]}", tuple(notes)), base)


def of_file(built: Stack, path: Path) -> Comparison:
    """Apply a file on the pin or, if it does not fit there, on the commit that it was made on."""
    workspace, base = built.workspace, _pin(built)
    try:
        patches = patchfile.apply_file(workspace, path, base.commit)
    except DoesNotApply as problem:
        merged = isinstance(problem, patchfile.AlreadyMerged)
        if not (made_on := _made_on(built, path)):
            if merged:
                raise
            raise type(problem)(
                f"{problem}; if it was made on a newer main, `test --pr N` compares it with that"
            ) from None
        cause = "is already merged in" if merged else "does not fit"
        note = f"{path.name} {cause} the pin, so it stands on the commit that it was made on."
        base = _Side(made_on, _label_of(built, made_on), (note,))
        patches = patchfile.apply_file(workspace, path, made_on)
    return Comparison(base.commit, tuple(patches), base.label, path.name, base.notes)


def rivals(built: Stack, slug: str, theirs: Comparison) -> tuple[Comparison, Comparison]:
    """Put our patch, with its dependencies, and someone's change on the same base.

    That is the pin or, if theirs conflicts with the pin, their own base. If ours conflicts with
    that in turn, each keeps its own, and a note says so.
    """
    needed, pin = stack.with_dependencies(built.patches, slug), _pin(built)
    alone = zip(needed, built.replay(needed), strict=True)
    label = slug + (f" with {', '.join(one.slug for one in needed[:-1])}" if needed[1:] else "")
    ours = Comparison(pin.commit, tuple(replace(one, id=id) for one, id in alone), pin.label, label)
    if theirs.base == ours.base:
        return ours, theirs
    with suppress(DoesNotApply):
        return ours, _rebased(built, theirs, ours)
    with suppress(DoesNotApply):
        return _rebased(built, ours, theirs), theirs
    note = "The two stand on different bases, because neither applies on the other's."
    return ours, replace(theirs, notes=(*theirs.notes, note))


def _rebased(built: Stack, change: Comparison, other: Comparison) -> Comparison:
    """Return `change` as one commit on the base of `other`."""
    repo, tip, notes = built.workspace.patched, change.tip, list(change.notes)
    there = diffs.listing(repo, other.base)
    absent = [
        entry
        for entry in diffs.entries(repo, tip, change.base)
        if entry.blob.strip("0") and entry.path not in there
        if not entry.path.startswith("coremltools/")
    ]
    if absent:  # An sdist has only the Python package.
        tip = diffs.with_entries(repo, tip, absent)
        names = some([entry.path for entry in absent], 5)
        notes.append(f"Its changes to {names} are left out: {other.base_label} has no such file.")
    tree = merging.merge(repo, change.base, tip, other.base, change.label)
    if tree == tree_of(repo, other.base):
        raise patchfile.AlreadyMerged(change.label)
    notes.append(f"{change.label} was made on {change.base_label}, and is merged from there.")
    patch = _squashed(built, change.patches, tree, other.base)
    return Comparison(other.base, (patch,), other.base_label, change.label, tuple(notes))


def _resolve(built: Stack, ref: str) -> _Side:
    workspace = built.workspace
    slugs = {patch.slug: patch.id for patch in built.patches}
    commit = (
        resolve(workspace.patched, ref)
        or slugs.get(ref)
        or submodule.copy_commit(workspace, ref)
        or submodule.copy_commit(workspace, f"origin/{ref}")
        or (history.main(workspace) if ref == "main" else None)
    )
    if commit == built.pin_commit:
        return _pin(built)
    if commit:
        return _Side(commit, commit[:7] if commit.startswith(ref) else f"{ref} at {commit[:7]}")
    if re.fullmatch(config.VERSION, ref):
        return _release(built, ref)
    way_out = "`git fetch` it in upstream/"
    if not submodule.is_checked_out(workspace):
        way_out = "upstream's commits need the submodule: run `build --source submodule`"
    raise WorkspaceError(
        f"{ref!r} is not a commit of .work/patched or upstream/, nor a release such as 9.0; "
        + way_out
    )


def _release(built: Stack, version: str) -> _Side:
    pin = config.load(built.workspace).pin
    sha256 = pin.sdist if version == pin.version else None
    archive = releases.sdist(built.workspace, version, sha256)
    commit = releases.commit_of_sdist(built.workspace, archive)
    if commit == built.pin_commit:
        return _pin(built)
    repository.set_ref(built.workspace, releases.ref_for(version), commit)
    note = f"{version} is the release's sdist, which has no history and no C++: its wheel's native"
    return _Side(commit, f"coremltools {version}", (f"{note} libraries suit it.",))


def _pin(built: Stack) -> _Side:
    origin = built.origin
    return _Side(built.pin_commit, f"the pin ({origin.version} at {origin.commit[:7]})")


def _label_of(built: Stack, commit: str) -> str:
    if commit in (built.pin_commit, built.origin.commit):
        return _pin(built).label
    return f"upstream's main at {commit[:7]}"


def _own_base(built: Stack, side: _Side) -> _Side:
    """Find where the commit left upstream's history. For one within it, that is its parent."""
    repo, tip = built.workspace.patched, side.commit
    lines = list(filter(None, (built.pin_commit, history.main(built.workspace))))
    forks = [fork for line in lines if (fork := _fork_point(repo, tip, line))]
    newest = git(repo, "merge-base", "--independent", *forks).split()[0] if forks else None
    if newest and newest != tip:
        return _Side(newest, _label_of(built, newest))
    if parent := resolve(repo, f"{tip}^"):
        alone = f"{side.label} shares no history with upstream, so only its last commit counts."
        return _Side(parent, f"its parent, {parent[:7]}", () if forks else (alone,))
    if tip == built.pin_commit:
        raise WorkspaceError(f"{side.label} has no parent to compare it with: give `--base REF`")
    return replace(_pin(built), notes=(f"{side.label} has no parent, so the pin stands for main.",))


def _fork_point(repo: Path, tip: str, line: str) -> str | None:
    if is_ancestor(repo, tip, line):
        # A branch that a merge commit has taken in forked from what that commit was merged into.
        since = git(repo, "rev-list", "--first-parent", line, f"^{tip}").split()
        holding = set(git(repo, "rev-list", "--ancestry-path", line, f"^{tip}").split())
        if merges := [commit for commit in since if commit in holding]:
            line = f"{merges[-1]}^"
    return try_git(repo, "merge-base", tip, line)


def _compare(built: Stack, side: _Side, base_ref: str | None) -> Comparison:
    base = _own_base(built, side) if base_ref is None else _resolve(built, base_ref)
    repo = built.workspace.patched
    if tree_of(repo, base.commit) == tree_of(repo, side.commit):
        raise WorkspaceError(f"{side.label} has the same files as {base.label}: give another ref")
    known = {patch.id: patch.slug for patch in built.patches}
    patches: list[Patch] = []
    for commit in commits.read(repo, base.commit, side.commit)[-patchfile.MAX_COMMITS :]:
        slug = known.get(commit.id) or slug_for(commit.subject, [one.slug for one in patches])
        patches.append(Patch.of(commit, slug))
    parents = git(repo, "rev-parse", *(f"{one.id}^@" for one in patches)).split() if patches else []
    if parents != [base.commit, *(one.id for one in patches[:-1])]:
        # There is a merge among them, or the base is no ancestor.
        like: Sequence[CommitData] = patches or [CommitData(side.label)]
        patches = [_squashed(built, like, tree_of(repo, side.commit), base.commit)]
    return Comparison(base.commit, tuple(patches), base.label, side.label, side.notes + base.notes)


def _squashed(built: Stack, parts: Sequence[CommitData], tree: str, parent: str) -> Patch:
    """Return one commit with every message, and so with every trailer."""
    data = replace(parts[0], message=commits.join_message(*(part.message for part in parts)))
    repo = built.workspace.patched
    (commit,) = commits.read(repo, parent, commits.write(repo, data, tree, parent))
    return Patch.of(commit, slug_for(commit.subject))


def _made_on(built: Stack, path: Path) -> str | None:
    """Find the newest commit of upstream's main that has the blobs that the file changes."""
    workspace = built.workspace
    named: dict[str, str] = {}
    for change in reversed(patchfile.changes_in(workspace, patchfile.read(path), path.name)):
        for file in hunks.parse(change.diff):
            named.pop(file.target or "", None)
            if file.source and file.old_blob:
                named[file.source] = file.old_blob
    main = history.main(workspace) or built.pin_commit
    options = ("--first-parent", f"--max-count={_COMMITS_SEARCHED}")
    candidates = git(workspace.patched, "rev-list", *options, main, built.pin_commit).split()
    wanted = "".join(f"{commit}:{name}\n" for commit, name in product(candidates, named))
    # An answer that is not "NAME missing" begins with the blob's id.
    answers = git(workspace.patched, "cat-file", "--batch-check", input=os.fsencode(wanted))
    found = dict(zip(product(candidates, named), answers.splitlines(), strict=True))
    for commit in candidates if named else ():
        if all(found[commit, name].startswith(blob) for name, blob in named.items()):
            return None if commit == built.pin_commit else commit
    return None
