"""Case ids. They are pytest's node ids, with a path that is the same in every tree."""

import re
import zlib

SWEEPS = "tests/conversion"
# In place of a path, for the cases that coreml_conformance makes.
GENERATED = "conformance"
SAMPLES, NEIGHBOURS, MODEL = (f"{GENERATED}::{kind}" for kind in ("samples", "neighbours", "model"))
# Not a test: it makes a failing sample into a small example.
SHRINK = f"{GENERATED}::shrink"
_BACKEND = re.compile(r"mlprogram|neuralnetwork|fp16|fp32")


def function_of(case_id: str) -> str:
    return case_id.partition("[")[0]


def path_of(case_id: str) -> str:
    return case_id.partition("::")[0]


def parameters_of(case_id: str) -> str:
    return case_id.partition("[")[2].removesuffix("]")


def is_sweep(case_id: str) -> bool:
    return f"{path_of(case_id)}/".startswith(f"{SWEEPS}/")


def is_generated(case_id: str) -> bool:
    return path_of(case_id) == GENERATED


def enclosing(case_id: str) -> list[str]:
    """Every target that selects this id: its folders, file, class, function, and itself."""
    path, *names = function_of(case_id).split("::")
    folders = path.split("/")
    return [
        *("/".join(folders[:end]) for end in range(1, len(folders) + 1)),
        *("::".join([path, *names[:end]]) for end in range(1, len(names) + 1)),
        *([case_id] if "[" in case_id else []),
    ]


def family(case_id: str) -> str:
    """The same for cases that differ only in their backend, and so can share an export."""
    return _BACKEND.sub("", case_id)


def in_shard(case_id: str, shard: tuple[int, int] | None) -> bool:
    return shard is None or zlib.crc32(family(case_id).encode()) % shard[1] == shard[0] - 1


def short(case_id: str) -> str:
    path, _, rest = case_id.partition("::")
    if not rest or rest.startswith("Test") or path == GENERATED:
        return rest or path
    return f"{path.rpartition('/')[2]}::{rest}"
