"""What a pytest process is asked to do."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

JOB_VARIABLE = "COREML_WORKSPACE_JOB"


@dataclass(frozen=True)
class Job:
    tree: str
    # Files and folders to collect, by the id of what is in them.
    paths: dict[str, str]
    targets: list[str]
    # If given, only these of the collected cases run unasked.
    first_batch: list[str] | None
    shard: tuple[int, int] | None
    shortcuts: bool
    events: str
    parent: int
    # A pipe on which further batches of test ids arrive, one JSON line each.
    batches: int | None

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text(encoding="utf-8")))


def enclosing(test_id: str) -> list[str]:
    """Every target that selects this id: its folders, file, class, function, and itself."""
    function = test_id.partition("[")[0]
    path, *names = function.split("::")
    folders = path.split("/")
    return [
        *("/".join(folders[:end]) for end in range(1, len(folders) + 1)),
        *("::".join([path, *names[:end]]) for end in range(1, len(names) + 1)),
        test_id,
    ]
