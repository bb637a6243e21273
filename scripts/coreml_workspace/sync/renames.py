"""Follows names that a reviewer changed before merging a patch, which later patches still use."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from coreml_workspace.git import commits, diffs, hunks
from coreml_workspace.git.run import read_blob, store
from coreml_workspace.series.patch import Patch
from coreml_workspace.series.stack import Stack

_DEFINES = re.compile(rb"[ \t]*(?:async +)?(?:def|class) +(\w+)|(\w+) *[=:]")
# Elsewhere in a message, a name such as "crop" is only a word.
_CODE_IN_PROSE = re.compile(r"`[^`]*`|^    .*|^Changes-Test:.*|\w*(_|[a-z][A-Z])\w*", re.MULTILINE)


def find(built: Stack, ours: Patch, new_pin: str) -> dict[str, str]:
    """Return the new pin's name for each function, class or constant that `ours` added.

    A name counts when upstream's new lines are ours but for it, and agree on what stands there.
    """
    repo, parent = built.workspace.patched, f"{ours.id}^"
    paths = {path for path in diffs.changed_paths(repo, parent, ours.id) if path.endswith(".py")}
    written = _added_lines(built, parent, ours.id, paths)
    merged = _added_lines(built, built.pin_commit, new_pin, paths)
    defined = {found[1] or found[2] for line in written if (found := _DEFINES.match(line))}
    lost = defined - _words(built, parent, paths) - _words(built, new_pin, paths)
    votes: dict[bytes, Counter[bytes]] = {name: Counter() for name in lost}
    for line in set(written):
        words = re.split(rb"(\w+)", line.strip())
        if names := [word for word in words if word in lost]:
            shape = re.compile(b"".join(rb"(\w+)" if w in lost else re.escape(w) for w in words))
            for match in filter(None, (shape.fullmatch(other.strip()) for other in set(merged))):
                for name, candidate in zip(names, match.groups(), strict=True):
                    votes[name][candidate] += 1
    taken = _words(built, ours.id, paths) | _words(built, built.state.head, paths)
    chosen = {}
    for name, candidates in votes.items():
        ranked = [item for item in candidates.most_common() if item[0] not in taken]
        if ranked and not (ranked[1:] and ranked[1][1] == ranked[0][1]):
            chosen[name.decode()] = ranked[0][0].decode()
    uses = Counter(chosen.values())
    return {old: new for old, new in sorted(chosen.items()) if uses[new] == 1}


def apply(built: Stack, patch: Patch, renames: Mapping[str, str]) -> Patch:
    """Return the patch as if it, and the files that it changes, had always used the new names."""
    if not renames:
        return patch
    repo, parent = built.workspace.patched, f"{patch.id}^"
    paths = [path for path in diffs.changed_paths(repo, parent, patch.id) if path.endswith(".py")]
    new_names = {old.encode(): new.encode() for old, new in renames.items()}
    # In a file that had the name before the series did, it means something else.
    kept = {path: _words(built, built.pin_commit, {path}) for path in paths}

    def renamed(text: bytes, but_for: Collection[bytes] = ()) -> bytes:
        words = re.split(rb"(\w+)", text)
        return b"".join(word if word in but_for else new_names.get(word, word) for word in words)

    def with_new_names(commit: str) -> str:
        changes = [
            entry._replace(blob=store(repo, renamed(read_blob(repo, entry.blob), kept[path])))
            for path, entry in diffs.listing(repo, commit).items()
            if path in kept
        ]
        return diffs.with_entries(repo, commit, changes)

    message = _CODE_IN_PROSE.sub(lambda code: renamed(code[0].encode()).decode(), patch.message)
    patch = replace(patch, message=message)
    before = commits.write(repo, patch, with_new_names(parent), None)
    return replace(patch, id=commits.write(repo, patch, with_new_names(patch.id), before))


def _added_lines(built: Stack, old: str, new: str, paths: set[str]) -> list[bytes]:
    files = hunks.parse(diffs.between(built.workspace.patched, old, new, "--unified=0"))
    changed = (hunk for file in files if file.target in paths for hunk in file.hunks)
    return [line for hunk in changed for line in hunk.new]


def _words(built: Stack, commit: str, paths: set[str]) -> set[bytes]:
    repo = built.workspace.patched
    listing = diffs.listing(repo, commit)
    texts = (read_blob(repo, listing[path].blob) for path in paths if path in listing)
    return {word for text in texts for word in re.findall(rb"\w+", text)}
