"""Making and applying diffs between git trees, with no working files involved."""

import re
from pathlib import Path, PurePosixPath

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git.run import GitError, git, git_bytes, paths, private_index

_SYMLINK, _SUBMODULE = "120000", "160000"


class DoesNotApply(WorkspaceError):
    """The patch is at fault, not the machine."""


def between(repo: Path, old: str, new: str) -> bytes:
    return git_bytes(
        repo,
        *("diff-tree", "--patch", "--binary", "--full-index", "--find-renames"),
        *("--src-prefix=a/", "--dst-prefix=b/", old, new),
    )


def changed_paths(repo: Path, old: str, new: str, *options: str) -> list[str]:
    return paths(repo, "diff-tree", "-r", "--name-only", *options, old, new)


def raw(repo: Path, old: str, new: str) -> list[tuple[str, str, str, str]]:
    """The new mode, both object ids and the path of each file that differs. Absent is zeros."""
    fields = paths(repo, "diff-tree", "-r", old, new)
    records = []
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, before, after, _ = header.split()
        records.append((mode, before, after, path))
    return records


def entries(repo: Path, old: str, new: str) -> list[tuple[str, str, str]]:
    """The mode, object id and path in `new` of each file that differs. A deleted one has zeros."""
    return [(mode, blob, path) for mode, _, blob, path in raw(repo, old, new)]


def apply(repo: Path, diff: bytes, onto: str, name: str, *options: str) -> str:
    """The id of the tree that `diff` makes of `onto`. `name` is what an error calls the diff."""
    if absolute := re.search(rb"^--- .*\n\+\+\+ (/(?!dev/null).*)\n@@", diff, re.MULTILINE):
        raise _outside(name, absolute[1].decode(errors="replace"))
    # With diff.noprefix, git writes the same path twice, without a/ and b/.
    strip = "-p0" if re.search(rb"^diff --git (.+) \1$", diff, re.MULTILINE) else "-p1"
    with private_index() as env:
        git(repo, "read-tree", onto, env=env)
        try:
            command = ("apply", "--cached", "--whitespace=nowarn", strip, *options)
            git(repo, *command, input=diff, env=env)
        except GitError as error:
            raise _explain(error, diff.decode(errors="replace"), name) from None
        tree = git(repo, "write-tree", env=env)
    for mode, blob, path in entries(repo, onto, tree):
        if mode == _SUBMODULE or (
            mode == _SYMLINK and _leads_outside(path, git(repo, "cat-file", "blob", blob))
        ):
            raise _outside(name, path)
    return tree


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


def _explain(error: GitError, diff: str, name: str) -> WorkspaceError:
    if found := re.search(r"invalid path '(.*)'|'(.*)' is beyond a symbolic link", error.stderr):
        return _outside(name, found[1] or found[2])
    if found := re.search(r"patch failed: (.*):(\d+)", error.stderr):
        cause = f"{found[1]}, {_hunk(diff, found[1], found[2])}, does not match the file"
    elif found := re.search(r"error: (.*): does not exist in index", error.stderr):
        cause = f"{found[1]} is not in the tree (an sdist has only the Python package)"
    elif found := re.search(r"error: (.*): already exists in index", error.stderr):
        cause = f"it adds {found[1]}, which is already there"
    elif found := re.search(r"error: (.*\b(patch|patches|diff header)\b.*)", error.stderr):
        cause = found[1]
    else:
        return error
    return DoesNotApply(f"{name} does not apply: {cause}; remake it for this tree")


def _hunk(diff: str, path: str, line: str) -> str:
    for section in re.split(r"^(?=--- .*\n\+\+\+ )", diff, flags=re.MULTILINE):
        if section.startswith("--- ") and path in section.partition("\n")[0]:
            headers = re.findall(r"^(@@ -(\d+).*? @@)", section, re.MULTILINE)
            for number, (header, start) in enumerate(headers, 1):
                if start == line:
                    return f"hunk {number} ({header})"
    return f"the hunk at line {line}"
