"""What one A/B is to run."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Tree:
    id: str
    directory: Path


@dataclass(frozen=True)
class Options:
    keyword: str = ""
    shard: tuple[int, int] | None = None
    runtime: str = "auto"
    timeout: float = 300
    jobs: int | None = None
    use_cache: bool = True
    shortcuts: bool = True


@dataclass(frozen=True)
class Plan:
    base: Tree
    patched: Tree
    targets: list[str]
    # The node ids that must pass patched whatever they do on main, each with its patches.
    own: dict[str, list[str]]
    # Upstream tests that were edited without saying so.
    undeclared: list[str] = field(default_factory=list)
    # Targets that need not exist: a slice may name a class that only the series adds.
    optional: frozenset[str] = frozenset()
