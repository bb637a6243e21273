"""How cases are run."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    runtime: str = "auto"
    timeout: float = 300
    jobs: int | None = None
    reuse: bool = True
    shortcuts: bool = True
    tight_fp16: bool = True

    @property
    def cores(self) -> int:
        usable = getattr(os, "sched_getaffinity", None)
        return self.jobs or (len(usable(0)) if usable else os.cpu_count() or 1)
