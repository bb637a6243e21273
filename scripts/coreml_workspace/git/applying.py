"""Applying a diff to a git tree, where it was written or not at all.

Each file's hunks are applied to the version of the file that they were made for, and git merges
the result into the tree. Only if that version is unknown are the hunks placed by their looks.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import diffs, hunks, placing
from coreml_workspace.git.hunks import FileDiff, Hunk
from coreml_workspace.git.merging import DoesNotApply, merge
from coreml_workspace.git.placing import Leeway
from coreml_workspace.git.run import GitError, git, git_bytes, private_index, store

_SYMLINK, _SUBMODULE = "120000", "160000"


@dataclass(frozen=True)
class Clues:
    """What may tell where a diff was made, beside the tree that it is applied to."""

    repositories: tuple[Path, ...] = ()
    """Where to look for the blobs that it names."""
    other_tree: str | None = None
    """A tree that it may have been made on."""
    new_since: str | None = None
    """A function that this tree lacks may have been renamed or split since the diff was made."""
    less_context: bool = False


def apply(repo: Path, diff: bytes, onto: str, name: str, clues: Clues) -> str:
    """The id of the tree that `diff` makes of `onto`. `name` is what an error calls the diff."""
    if absolute := re.search(rb"^--- .*\n\+\+\+ (/(?!dev/null).*)\n@@", diff, re.MULTILINE):
        raise _outside(name, absolute[1].decode(errors="replace"))
    strip, tree = f"-p{hunks.prefix_length(diff)}", onto
    parsed = hunks.parse(diff, name)
    try:
        git(repo, "apply", "--numstat", strip, input=diff)  # checks its syntax
        for files in _rounds(parsed):
            tree = _apply_round(repo, files, tree, name, clues, strip)
    except GitError as error:
        raise _explain(error, name) from None
    for mode, blob, path in diffs.entries(repo, onto, tree):
        if mode == _SUBMODULE or (
            mode == _SYMLINK and _leads_outside(path, git(repo, "cat-file", "blob", blob))
        ):
            raise _outside(name, path)
    return tree


def can_be_undone(repo: Path, diffs_in_order: Sequence[bytes], tree: str) -> bool:
    """Whether the tree looks as if these diffs were applied to it, one after another."""
    with private_index() as env:
        git(repo, "read-tree", tree, env=env)
        try:
            for diff in reversed(diffs_in_order):
                strip = f"-p{hunks.prefix_length(diff)}"
                git(repo, "apply", "--cached", "--reverse", strip, input=diff, env=env)
        except GitError:
            return False
    return True


def _rounds(files: list[FileDiff]) -> Iterator[list[FileDiff]]:
    """Runs in which no path is changed twice, as one is when diffs have been joined."""
    current: list[FileDiff] = []
    touched: set[str | None] = set()
    for file in files:
        paths = {file.target, None if file.is_copy else file.source} - {None}
        if paths & touched:
            yield current
            current, touched = [], set()
        current.append(file)
        touched |= paths
    yield current


def _apply_round(
    repo: Path, files: list[FileDiff], onto: str, name: str, clues: Clues, strip: str
) -> str:
    listing = diffs.listing(repo, onto)
    other = diffs.listing(repo, clues.other_tree) if clues.other_tree else {}
    originals, placed = [], []
    for file in files:
        if _is_there(repo, file, listing):
            continue
        if file.source in listing and file.hunks:
            mode, current = listing[file.source]
            versions = dict.fromkeys([current, other.get(file.source, (mode, current))[1]])
            try:
                blob, moved = _locate(repo, file, list(versions), clues)
            except placing.NoPlace as problem:
                raise _unplaced(name, file, problem) from None
            if blob != current:
                originals.append((mode, blob, file.source))
            if not moved and file.only_edits:
                continue
            file = replace(file, hunks=tuple(moved))
        elif file.source and any(hunk.old for hunk in file.hunks):
            raise _absent(name, file.source)
        placed.append(bytes(file))
    if not placed:
        return onto
    base = diffs.with_entries(repo, onto, originals) if originals else onto
    with private_index() as env:
        git(repo, "read-tree", base, env=env)
        git(repo, "apply", "--cached", "--unidiff-zero", strip, input=b"".join(placed), env=env)
        made = git(repo, "write-tree", env=env)
    return merge(repo, base, made, onto, name) if originals else made


def _is_there(repo: Path, file: FileDiff, listing: dict[str, tuple[str, str]]) -> bool:
    """Whether the tree has this file just as the diff leaves it."""
    if file.target is None:
        # From an sdist, whole folders are missing that upstream still has.
        folder, slash, _ = str(file.source).partition("/")
        known = not slash or any(path.startswith(folder + slash) for path in listing)
        return known and file.source not in listing
    if file.target not in listing or b"\nnew mode " in file.header:
        return False
    blob = listing[file.target][1]
    if file.source is None and not file.is_binary:
        return _lines(repo, blob) == [line for hunk in file.hunks for line in hunk.new]
    if file.source not in (None, file.target):  # renamed or copied
        gone = file.is_copy or file.source not in listing
        return gone and blob.startswith(file.new_blob or "")
    # Without its hunks: someone may have edited them, and left the ids as they were.
    return not file.hunks and blob.startswith(file.new_blob or "?")


def _locate(
    repo: Path, file: FileDiff, versions: list[str], clues: Clues
) -> tuple[str, Sequence[Hunk]]:
    """The blob to apply the hunks to, and the hunks at their places in it."""
    if named := _named_blob(repo, file, versions, clues):
        if placing.fit_as_numbered(file.hunks, _lines(repo, named)):
            return named, file.hunks
        versions = [named, *versions]  # the diff was edited by hand
    texts = {blob: _lines(repo, blob) for blob in versions}
    if not file.old_blob and (blob := _by_line_numbers(file.hunks, texts)):
        return blob, file.hunks

    def is_new_name(function: str) -> bool:
        entry = clues.new_since and diffs.listing(repo, clues.new_since).get(str(file.source))
        earlier = _lines(repo, entry[1]) if entry else []
        return bool(clues.new_since) and function not in map(placing.defined_name, earlier)

    # Every version is tried, because a look-alike may be the only match left in one of them.
    problems: list[placing.NoPlace] = []
    for less_context in sorted({False, clues.less_context}):
        found = {}
        for blob, lines in texts.items():
            try:
                found[blob] = placing.place(file.hunks, lines, Leeway(less_context, is_new_name))
            except placing.Ambiguous:
                raise
            except placing.NoPlace as problem:
                problems.append(problem)
        if found:
            return next(iter(found.items()))
    raise problems[0]


def _named_blob(repo: Path, file: FileDiff, versions: list[str], clues: Clues) -> str | None:
    if not file.old_blob:
        return None
    for blob in versions:
        if blob.startswith(file.old_blob):
            return blob
    for lender in clues.repositories:
        try:
            return store(repo, git_bytes(lender, "cat-file", "blob", file.old_blob))
        except GitError:
            continue
    return None


def _by_line_numbers(numbered: Sequence[Hunk], texts: dict[str, list[bytes]]) -> str | None:
    """The one version in which every hunk stands just where it says."""
    end = numbered[-1].start + len(numbered[-1].old)
    fitting = {
        tuple(lines[:end]): blob
        for blob, lines in reversed(texts.items())
        if placing.fit_as_numbered(numbered, lines)
        and all(placing.is_under_its_heading(hunk, lines) for hunk in numbered)
    }
    return next(iter(fitting.values())) if len(fitting) == 1 else None


def _lines(repo: Path, blob: str) -> list[bytes]:
    return hunks.split_lines(git_bytes(repo, "cat-file", "blob", blob))


def _leads_outside(link: str, target: str) -> bool:
    steps = PurePosixPath(target).parts
    ups = steps.count("..")
    # A ".." after a name could climb out through another link, so only leading ones pass.
    return (
        target.startswith("/")
        or ".." in steps[ups:]
        or ups > link.count("/")
        or ".git" in map(str.lower, steps)
    )


def _outside(name: str, path: str) -> DoesNotApply:
    return DoesNotApply(
        f"{name} is refused: {path!r} reaches outside the tree or into .git; remove that part"
    )


def _refusal(name: str, cause: str, way_out: str = "remake it for this tree") -> DoesNotApply:
    return DoesNotApply(f"{name} does not apply: {cause}; {way_out}")


def _absent(name: str, path: str) -> DoesNotApply:
    return _refusal(name, f"{path} is not in the tree (an sdist has only the Python package)")


def _unplaced(name: str, file: FileDiff, problem: placing.NoPlace) -> DoesNotApply:
    cause = f"{file.source}, {problem}"
    if isinstance(problem, placing.Ambiguous):
        way_out = "put the right line number in the hunk's header, and delete the `index` line"
        return _refusal(name, cause, way_out)
    return _refusal(name, cause)


def _explain(error: GitError, name: str) -> WorkspaceError:
    if found := re.search(r"invalid path '(.*)'|'(.*)' is beyond a symbolic link", error.stderr):
        return _outside(name, found[1] or found[2])
    if found := re.search(r"error: (.*): does not exist in index", error.stderr):
        return _absent(name, found[1])
    if found := re.search(r"error: (.*): already exists in index", error.stderr):
        return _refusal(name, f"it adds {found[1]}, which is already there")
    if found := re.search(r"error: (.*\b(patch|patches|diff header)\b.*)", error.stderr):
        return _refusal(name, found[1])
    return error
