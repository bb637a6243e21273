"""Build a model of the zoo, and its inputs. Nothing is downloaded."""

import copy
import importlib
import operator
from collections.abc import Mapping
from typing import Any

import torch

from coreml_conformance.errors import ConformanceError, one_line
from coreml_conformance.generating.seeding import seeded
from coreml_conformance.generating.zoo import ARCHITECTURES, weights
from coreml_conformance.generating.zoo.entry import VOCABULARY, Architecture, Data

# The ids below this stand for padding, and for the start and the end of a text.
FIRST_WORD = 3


def build(name: str, flexible: bool = False) -> tuple[Any, Any]:
    """Return a module that takes and returns tensors, and its inputs. Both are always the same.

    With `flexible`, the inputs are a list of two calls at different sizes.
    """
    if name not in ARCHITECTURES:
        raise ConformanceError(f"the zoo has no {name!r}: `zoo --list` names its models")
    architecture = ARCHITECTURES[name]
    if flexible and not architecture.has_two_sizes:
        raise ConformanceError(f"{name} takes inputs of one size only: leave out `flexible`")
    given = architecture.inputs.values()
    try:
        with seeded(0):
            model = _TensorsOnly(_construct(architecture), list(architecture.inputs)).eval()
        # Seeded again, because the library's first import may draw numbers.
        with seeded(0):
            inputs = tuple(_draw(data, data.shape) for data in given)
            weights.draw(model, inputs)
            resized = tuple(_draw(data, data.resized or data.shape) for data in given)
    except Exception as error:  # the library's code
        raise ConformanceError(
            f"this {architecture.library} cannot build {name} ({one_line(error)}): "
            "install the version that docs/zoo.md names"
        ) from error
    return model, [inputs, resized] if flexible else inputs


def _construct(architecture: Architecture) -> Any:
    library = importlib.import_module(architecture.library)
    # Entries share their sizes, and a configuration takes apart the dicts that it is given.
    options = copy.deepcopy(architecture.options)
    if architecture.library == "timm":
        return library.create_model(architecture.model, **options)
    if architecture.library == "torchvision":
        return operator.attrgetter(architecture.model)(library.models)(**options)
    model_class = getattr(library, architecture.model)
    config = model_class.config_class(**options)
    config.use_cache = False
    return model_class(config)


def _draw(data: Data, shape: tuple[int, ...]) -> torch.Tensor:
    match data.kind:
        case "floats":
            return torch.randn(shape)
        case "tokens":
            return torch.randint(FIRST_WORD, VOCABULARY, shape)
        case "mask":
            mask = torch.ones(shape, dtype=torch.int64)
            mask[-1, shape[-1] // 2 :] = 0
            return mask


class _TensorsOnly(torch.nn.Module):  # type: ignore[misc]
    """The wrapper that users write to convert a model: tensors in, and a tuple of tensors out."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arguments = dict(zip(self.names, inputs, strict=True))
        if "past_keys" in arguments:
            return self._continue_text(**arguments)
        result = self.model(**arguments)
        if isinstance(result, torch.Tensor):
            return (result,)
        values = result.values() if isinstance(result, Mapping) else result
        return tuple(value for value in values if isinstance(value, torch.Tensor))

    def _continue_text(
        self, input_ids: torch.Tensor, past_keys: torch.Tensor, past_values: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        cache = importlib.import_module("transformers").DynamicCache()
        cache.update(past_keys, past_values, layer_idx=0)
        logits = self.model(input_ids, past_key_values=cache, use_cache=True).logits
        return logits, cache.layers[0].keys, cache.layers[0].values
