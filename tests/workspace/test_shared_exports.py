"""An export is shared only between calls that would export the same program."""

from types import SimpleNamespace

import pytest
import torch

from coreml_workspace.ab.worker.exports import SharedExports

EXPORT, TRACE = SimpleNamespace(name="TORCHEXPORT"), SimpleNamespace(name="TORCHSCRIPT")
X = torch.zeros(1, 2, 3, 4)


def local_model(amount, mode="reflect"):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mode = mode

        def forward(self, x):
            return torch.nn.functional.pad(x, (amount, 0), self.mode)

    return Model()


def shared(first, second):
    export = SharedExports().wrap(lambda *args: object())
    return export(*first) is export(*second)


@pytest.mark.parametrize("make", [local_model, torch.nn.MaxPool2d])
def test_equal_models_share_an_export(make):
    assert shared((make(2), X, EXPORT), (make(2), X + 1, EXPORT))


@pytest.mark.parametrize(
    "other",
    [
        (local_model(2), X, EXPORT),
        (local_model(1, "replicate"), X, EXPORT),
        (local_model(1), X[0], EXPORT),
        (local_model(1), X.int(), EXPORT),
        (local_model(1), X.contiguous(memory_format=torch.channels_last), EXPORT),
        (local_model(1), X, EXPORT, {"x": {3: torch.export.Dim("width")}}),
    ],
)
def test_any_difference_exports_again(other):
    assert not shared((local_model(1), X, EXPORT), other)


@pytest.mark.parametrize("call", [(local_model(1), X, TRACE), (torch.nn.Linear(4, 4), X, EXPORT)])
def test_traces_and_models_with_tensors_are_never_shared(call):
    assert not shared(call, call)
