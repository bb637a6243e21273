"""A diff, taken apart into its files and their hunks. Pure."""

import codecs
import os
import re
from dataclasses import dataclass
from itertools import takewhile

_HEADER = re.compile(rb"(@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@)(.*)")
_NAME = rb"(.*?)(?:\t.*| +\d{4}-\d\d-\d\d .*)?$"  # a date may follow
_SAME_NAME_TWICE = rb'diff --git ("?(?:[^/]*/)?(.+)) "?(?:[^/]*/)?\2$'
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class Hunk:
    label: str
    """What a message calls it."""
    start: int
    """How many lines of the old file lie above it."""
    heading: bytes
    """What follows the second @@: the function that the diff's maker saw it in."""
    lines: tuple[bytes, ...]
    """Each begins with a space, a minus or a plus."""

    @property
    def old(self) -> list[bytes]:
        return [line[1:] for line in self.lines if line[:1] != b"+"]

    @property
    def new(self) -> list[bytes]:
        return [line[1:] for line in self.lines if line[:1] != b"-"]

    @property
    def leading(self) -> int:
        """How many lines of context come before the first change."""
        return len(list(takewhile(_is_context, self.lines)))

    @property
    def trailing(self) -> int:
        return len(list(takewhile(_is_context, reversed(self.lines))))


@dataclass(frozen=True)
class FileDiff:
    header: bytes
    """All that comes before the first hunk. For a binary file, that is everything."""
    source: str | None
    """The path that it reads. None for a new file."""
    target: str | None
    """The path that it writes. None for a deleted file."""
    old_blob: str | None
    """From git's `index` line, and so perhaps abbreviated."""
    new_blob: str | None
    hunks: tuple[Hunk, ...]

    @property
    def is_copy(self) -> bool:
        return b"\ncopy from " in self.header

    @property
    def is_binary(self) -> bool:
        return b"\nGIT binary patch\n" in self.header or b"\nBinary files " in self.header

    @property
    def only_edits(self) -> bool:
        return self.source == self.target and b"\nnew mode " not in self.header

    def __bytes__(self) -> bytes:
        parts, growth = [self.header], 0
        for hunk in self.hunks:
            old, new = len(hunk.old), len(hunk.new)
            # git looks for a hunk at its new line number, also when it leaves no line there.
            place = (hunk.start + bool(old), old, hunk.start + growth + 1, new)
            parts.append(b"@@ -%d,%d +%d,%d @@\n" % place)
            parts += (line if line[-1:] == b"\n" else line + _NO_NEWLINE for line in hunk.lines)
            growth += new - old
        return b"".join(parts)


def split_lines(text: bytes) -> list[bytes]:
    """As git counts lines: a carriage return ends none."""
    return re.findall(rb"[^\n]*\n|[^\n]+", text)


def prefix_length(diff: bytes) -> int:
    """1 for the usual a/ and b/. With diff.noprefix, git writes the same path twice."""
    return 0 if re.search(rb"^diff --git (.+) \1$", diff, re.MULTILINE) else 1


def parse(diff: bytes) -> list[FileDiff]:
    """The files of a diff whose syntax git has accepted."""
    strip = prefix_length(diff)
    return [_file(header, hunks, strip) for header, hunks in _sections(split_lines(diff))]


def _is_context(line: bytes) -> bool:
    return line[:1] == b" "


def _sections(lines: list[bytes]) -> list[tuple[bytes, list[Hunk]]]:
    sections: list[tuple[list[bytes], list[Hunk]]] = []
    position, in_header = 0, False
    while position < len(lines):
        line, following = lines[position], b"".join(lines[position + 1 : position + 2])
        position += 1
        names_files = line.startswith(b"--- ") and following.startswith(b"+++ ")
        if line.startswith(b"diff --git ") or (names_files and not in_header):
            sections.append(([line], []))
            in_header = True
        elif sections and (numbers := _HEADER.match(line)):
            hunks = sections[-1][1]
            hunk, position = _hunk(numbers, len(hunks) + 1, lines, position)
            hunks.append(hunk)
            in_header = False
        elif in_header:
            sections[-1][0].append(line)
    return [(b"".join(header), hunks) for header, hunks in sections]


def _hunk(
    header: re.Match[bytes], number: int, lines: list[bytes], position: int
) -> tuple[Hunk, int]:
    """The hunk whose lines begin at `position`, and the position after it."""
    old, new = int(header[3] or 1), int(header[4] or 1)
    start = max(int(header[2]) - bool(old), 0)
    body: list[bytes] = []
    while position < len(lines) and (old > 0 or new > 0 or lines[position][:1] == b"\\"):
        line = lines[position]
        position += 1
        if line[:1] == b"\\":
            body[-1] = body[-1].removesuffix(b"\n")
            continue
        body.append(b" \n" if line == b"\n" else line)  # editors strip the space of an empty line
        old -= line[:1] != b"+"
        new -= line[:1] != b"-"
    return Hunk(f"hunk {number} ({header[1].decode()})", start, header[5], tuple(body)), position


def _file(header: bytes, hunks: list[Hunk], strip: int) -> FileDiff:
    def found(pattern: bytes) -> bytes | None:
        match = re.search(b"^" + pattern, header, re.MULTILINE)
        return match[1] if match else None

    def path(pattern: bytes, skipped: int) -> str | None:
        if not (name := found(pattern)) or name == b"/dev/null":
            return None
        if name.startswith(b'"'):
            name = codecs.escape_decode(name[1:-1])[0]
        return os.fsdecode(name.split(b"/", skipped)[-1])

    old, new = (path(marks + _NAME, strip) for marks in (b"--- ", rb"\+\+\+ "))
    if old and new and new.startswith(old):  # as git reads `diff ops.py ops.py.new`
        new = old
    target = path(rb"(?:rename|copy) to (.*)", 0) or new or old or path(_SAME_NAME_TWICE, strip)
    source = path(rb"(?:rename|copy) from (.*)", 0) or target
    return FileDiff(
        header,
        source=None if found(rb"(new file mode|--- /dev/null)") else source,
        target=None if found(rb"(deleted file mode|\+\+\+ /dev/null)") else target,
        old_blob=(found(rb"index (?!0+\.)([0-9a-f]+)\.\.") or b"").decode() or None,
        new_blob=(found(rb"index [0-9a-f]+\.\.(?!0+\b)([0-9a-f]+)") or b"").decode() or None,
        hunks=tuple(hunks),
    )
