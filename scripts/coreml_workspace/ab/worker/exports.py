"""Export a model once for all backends: torch.export costs more than the conversion."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from coreml_reference.testing.probes import TORCH_UTILS
from coreml_reference.testing.replacement import Replacement


class SharedExports:
    """Wraps upstream's `export_torch_model_to_frontend`, until `forget` is called."""

    def __init__(self) -> None:
        self.programs: dict[bytes, Any] = {}

    def forget(self) -> None:
        self.programs.clear()

    def install(self) -> Iterator[Replacement]:
        if utils := sys.modules.get(TORCH_UTILS):
            export = getattr(utils, "export_torch_model_to_frontend", None)
            if export:
                vars(utils)["export_torch_model_to_frontend"] = self.wrap(export)
            yield Replacement("one export for all backends", bool(export), guards_verdict=False)

    def wrap(self, export: Callable[..., Any]) -> Callable[..., Any]:
        def shared(model: Any, input_data: Any, frontend: Any, *args: Any, **options: Any) -> Any:
            # A trace depends on the input's values; an export only on its layout.
            key = None
            if frontend.name != "TORCHSCRIPT":
                key = fingerprint(model, input_data, frontend.name, args, options)
            if key is None:
                return export(model, input_data, frontend, *args, **options)
            if key in self.programs:
                model.eval()
            else:
                self.programs[key] = export(model, input_data, frontend, *args, **options)
            return self.programs[key]

        return shared


def fingerprint(model: Any, inputs: Any, *options: Any) -> bytes | None:
    """Make a key that is equal only for calls that export the same program, or else None."""
    buffer = io.BytesIO()
    try:
        _Describer(buffer).dump((model, _layout(inputs), options))
    except Exception:  # pickling runs the model's own code, which may raise anything
        return None
    return buffer.getvalue()


def _layout(inputs: Any) -> Any:
    if isinstance(inputs, list | tuple):
        return type(inputs), [_layout(each) for each in inputs]
    return str(inputs.dtype), tuple(inputs.shape), inputs.stride()


class _Describer(pickle.Pickler):
    """Also describes the classes and functions that a test defines anew on each call."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, sys.modules["torch"].Tensor):
            raise pickle.PicklingError("a model with tensors has state that a run can change")
        if isinstance(value, FunctionType) and "<" in value.__qualname__:
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            return (
                tuple,
                (),
                (id(value.__code__), closure, value.__defaults__, value.__kwdefaults__),
            )
        if isinstance(value, type) and "<" in value.__qualname__:
            return tuple, (), (value.__bases__, dict(vars(value)))
        return NotImplemented
