"""What an entry of the zoo says: where a model comes from, its sizes, and its inputs."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

VOCABULARY = 64


class Data(NamedTuple):
    """One input. A mask is 1 throughout, but for padding at the end of its last row."""

    kind: Literal["floats", "tokens", "mask"]
    shape: tuple[int, ...]


class Architecture(NamedTuple):
    name: str
    task: str
    # A library, then a class of transformers, or a path in `timm.models` or `torchvision.models`.
    source: str
    # The arguments of its constructor, or of its configuration in transformers.
    options: Mapping[str, Any]
    # By the name of the argument of `forward`. "past_keys" and "past_values" make a cache.
    inputs: Mapping[str, Data]

    @property
    def library(self) -> str:
        return self.source.partition(".")[0]

    @property
    def packages(self) -> set[str]:
        return {"timm", "torchvision"} if self.library == "timm" else {self.library}
