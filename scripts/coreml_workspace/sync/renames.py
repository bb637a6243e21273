"""Names that a reviewer changed before upstream merged a patch, which later patches still use."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from coreml_workspace.git import commits, diffs, hunks
from coreml_workspace.git.run import GitError, git, git_bytes, store
from coreml_workspace.series.patch import Patch

_DEFINES = re.compile(rb"[ \t]*(?:async +)?(?:def|class) +(\w+)|(\w+) *[=:]")


def find(repo: Path, ours: Patch, old_pin: str, new_pin: str) -> dict[str, str]:
    """What the new pin calls each function, class or constant that `ours` brought in and it lacks.

    A name counts when upstream's new lines are ours but for it, and agree on what stands there.
    """
    parent = f"{ours.id}^"
    paths = {path for path in diffs.changed_paths(repo, parent, ours.id) if path.endswith(".py")}
    written = _added_lines(repo, parent, ours.id, paths)
    merged = _added_lines(repo, old_pin, new_pin, paths)
    defined = {found[1] or found[2] for line in written if (found := _DEFINES.match(line))}
    lost = {name for name in defined if not _occurs(repo, name, parent, new_pin)}
    votes: dict[bytes, Counter[bytes]] = {name: Counter() for name in lost}
    for line in set(written):
        words = re.split(rb"(\w+)", line.strip())
        if names := [word for word in words if word in lost]:
            shape = re.compile(b"".join(rb"(\w+)" if w in lost else re.escape(w) for w in words))
            for match in filter(None, (shape.fullmatch(other.strip()) for other in set(merged))):
                for name, candidate in zip(names, match.groups(), strict=True):
                    votes[name][candidate] += 1
    texts = (git_bytes(repo, "cat-file", "blob", blob) for blob in _blobs(repo, ours.id, paths))
    taken = {word for text in texts for word in re.findall(rb"\w+", text)}
    chosen = {}
    for name, candidates in votes.items():
        ranked = [item for item in candidates.most_common() if item[0] not in taken]
        if ranked and not (ranked[1:] and ranked[1][1] == ranked[0][1]):
            chosen[name.decode()] = ranked[0][0].decode()
    uses = Counter(chosen.values())
    return {old: new for old, new in sorted(chosen.items()) if uses[new] == 1}


def carried_into(repo: Path, patch: Patch, renames: Mapping[str, str]) -> Patch:
    """The patch as if it, and the files that it changes, had always used the new names."""
    if not renames:
        return patch
    names = re.compile(rb"\b(%b)\b" % "|".join(renames).encode())

    def renamed(text: bytes) -> bytes:
        return names.sub(lambda found: renames[found[0].decode()].encode(), text)

    def tree_with_new_names(commit: str) -> str:
        changes = [
            (mode, store(repo, renamed(git_bytes(repo, "cat-file", "blob", blob))), path)
            for path, (mode, blob) in diffs.listing(repo, commit).items()
            if path in paths and path.endswith(".py")
        ]
        return diffs.with_entries(repo, commit, changes)

    paths = set(diffs.changed_paths(repo, f"{patch.id}^", patch.id))
    # In prose, a name such as "crop" is also a word.
    in_code = re.compile(r"`[^`]*`|^    .*|^Changes-Test:.*|\w*(?:_|[a-z][A-Z])\w*", re.MULTILINE)
    message = in_code.sub(lambda found: renamed(found[0].encode()).decode(), patch.message)
    patch = replace(patch, message=message)
    parent = commits.write(repo, patch, tree_with_new_names(f"{patch.id}^"), None)
    return replace(patch, id=commits.write(repo, patch, tree_with_new_names(patch.id), parent))


def _added_lines(repo: Path, old: str, new: str, paths: set[str]) -> list[bytes]:
    files = hunks.parse(diffs.between(repo, old, new, "--unified=0"))
    changed = (hunk for file in files if file.target in paths for hunk in file.hunks)
    return [line for hunk in changed for line in hunk.new]


def _blobs(repo: Path, commit: str, paths: set[str]) -> list[str]:
    return [blob for path, (_, blob) in diffs.listing(repo, commit).items() if path in paths]


def _occurs(repo: Path, name: bytes, *trees: str) -> bool:
    try:
        git(repo, "grep", "-qwF", "-e", name.decode(), *trees, "--", "*.py")
    except GitError:
        return False
    return True
