"""What an entry of the zoo says: a model's class, its sizes, its inputs, and how it converts."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from coreml_conformance.judgement import Kind

VOCABULARY = 64


class Data(NamedTuple):
    """One input. A mask is 1 throughout, but for padding at the end of its last row."""

    kind: Literal["floats", "tokens", "mask"]
    shape: tuple[int, ...]
    # A second shape, if the model takes one. The axes that differ are flexible.
    resized: tuple[int, ...] | None = None


def image(height: int = 32, width: int = 32, name: str = "pixel_values") -> dict[str, Data]:
    return {name: Data("floats", (1, 3, height, width), (1, 3, height + 64, width + 32))}


def fixed_image(size: int = 32, name: str = "pixel_values") -> dict[str, Data]:
    return {name: Data("floats", (1, 3, size, size))}


class Architecture(NamedTuple):
    name: str
    # A class of transformers, a model's name in timm, or a path below torchvision.models.
    model: str
    # The arguments of the model, or in transformers those of its configuration.
    options: Mapping[str, Any]
    # By the name of the argument of `forward`. "past_keys" and "past_values" make a cache.
    inputs: Mapping[str, Data]
    # Its judgement on the patched tree in the default cells, where it is not RIGHT. A key is a
    # capture, such as "trace", or that at two sizes, as "trace/flexible".
    expected: Mapping[str, Kind] = {}
    library: Literal["transformers", "timm", "torchvision"] = "transformers"
    # The list that holds the entry gives this.
    task: str = ""

    @property
    def has_two_sizes(self) -> bool:
        return any(data.resized for data in self.inputs.values())
