"""Make Apple's own proxy safe to test with. None of this has run on a Mac."""

import errno
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

# The macOS that each specification version needs, from the first that has ML Programs.
_FIRST_MACOS = {6: 12, 7: 13, 8: 14, 9: 15, 10: 26}
# A disk that fills while Core ML compiles leaves its cache damaged, so we stop before that:
# https://github.com/apple/coremltools/issues/2507
LEAST_FREE_BYTES = 200 * 2**20
# What Core ML says when it cannot write: issues 2549 and 882 there, and the system's own words.
_CANNOT_WRITE = re.compile(
    r"Failed to create a working directory|couldn.t be saved|No space left|enough space"
)
# The proxy prints an NSError's userInfo, which has a line `key = "value";` for each entry.
_ENTRY = re.compile(r'^ +"?(\w+)"? = "?(.*?)"?;$', re.MULTILINE)
_ESCAPE = re.compile(r"\\+(U[0-9a-fA-F]{4}|.)")


class CoreMLError(RuntimeError):
    """Core ML would not load or run a model. The cause may be the model, or the machine."""


def can_load(specification_version: int) -> bool:
    """Tell whether this macOS is new enough. The proxy claims every version on any macOS."""
    major = platform.mac_ver()[0].partition(".")[0]
    return not major or int(major) >= _FIRST_MACOS.get(specification_version, 0)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise Core ML's errors as one line: an OSError if it cannot write, else a CoreMLError."""
    _require_space()
    try:
        yield
    except RuntimeError as error:
        message = _one_line(str(error))
        if _CANNOT_WRITE.search(message):
            raise _no_space(f"Core ML cannot write its files ({message})") from error
        _require_space()
        raise CoreMLError(message) from error


def _require_space() -> None:
    folder = tempfile.gettempdir()
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise _no_space(f"Core ML needs {LEAST_FREE_BYTES // 2**20} MiB free in {folder}")


def _no_space(cause: str) -> OSError:
    cache = "~/Library/Caches/*/com.apple.e5rt.e5bundlecache"
    return OSError(errno.ENOSPC, f"{cause}; its cache, {cache}, may have filled the disk")


def _one_line(text: str) -> str:
    if text.startswith("{") and (entries := _ENTRY.findall(text)):
        entries.sort(key=lambda entry: entry[0] != "NSLocalizedDescription")
        text = " ".join(_ESCAPE.sub(_unescaped, value) for _, value in entries)
    return " ".join(text.split())


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": " ", "t": " "}.get(code, code)
