"""Damaged models, faults of the reference's own, memory and size."""

import random
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import mutations
from converted_models import Outputs, convert
from coreml_reference import ReferenceFault, limits, load
from coreml_reference.cli import main
from coreml_reference.kernels import convolution, layout
from saved_models import (
    Name,
    X,
    borders,
    floats,
    layer,
    layers,
    network,
    one_op,
    op,
    program,
    stored,
)

IMAGE = floats(1, 4, 2, 2)


@pytest.mark.parametrize("error", [ValueError, IndexError, KeyError, MemoryError])
@pytest.mark.parametrize(
    "write",
    [
        one_op("pixel_shuffle", IMAGE, upscale_factor=2),
        layers(IMAGE, ("reorganizeData", {"mode": "PIXEL_SHUFFLE", "blockSize": 2})),
    ],
)
def test_an_error_in_a_kernel_is_no_refusal(path, monkeypatch, capsys, write, error):
    def fail(*arguments, **options):
        raise error("two\nlines")

    monkeypatch.setattr(layout, "depth_to_space", fail)
    with pytest.raises(ReferenceFault) as caught:
        load(write(path)).predict({"x": IMAGE})
    assert not isinstance(caught.value, RuntimeError | ValueError)
    assert main(["check", str(path)]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "'y': " in line
    assert line.endswith("this is no verdict on the model")


@pytest.mark.parametrize("backend", ["fp16", "neuralnetwork"])
def test_a_damaged_model_gets_one_line_and_causes_no_fault(tmp_path, capsys, backend):
    torch.manual_seed(0)
    module = Outputs(
        nn.Sequential(nn.ReflectionPad2d(1), nn.Conv2d(4, 4, 3), nn.MaxPool2d(2), nn.Linear(1, 2)),
        lambda x: torch.cat([x[:, 1:3].softmax(1), x.cumsum(2)], 1).transpose(1, 3).reshape(2, -1),
    )
    saved = convert(module, torch.tensor(IMAGE), backend, tmp_path)
    spec = next(saved.rglob("*.mlmodel"), saved)
    whole, draws, statuses = spec.read_bytes(), random.Random(0), set()
    for damage in [mutations.flip_bit, mutations.change_field] * 150:
        spec.write_bytes(damage(whole, draws))
        capsys.readouterr()
        statuses.add(main(["check", str(saved)]))
        lines = "".join(capsys.readouterr()).splitlines()
        [line] = [line for line in lines if not line.startswith("risk: ")]
        assert "runtime failed" not in line
    assert statuses == {0, 1, 2}


HUGE = 2**16


@pytest.mark.parametrize(
    "write",
    [
        lambda p: program(p, {"x": IMAGE}, op("tile", (np.float32, [HUGE] * 4), x=X, reps=[1] * 4)),
        one_op("tile", IMAGE, reps=[1, 1, HUGE, HUGE]),
        one_op("pad", IMAGE, pad=[HUGE] * 4),
        one_op("pad", IMAGE, pad=[HUGE] * 4, mode="reflect"),
        one_op("resize_bilinear", IMAGE, target_size_height=HUGE, target_size_width=HUGE),
        one_op("conv", IMAGE, weight=IMAGE, pad_type="custom", pad=[HUGE] * 4),
        one_op("add", floats(HUGE, 1), y=floats(1, HUGE)),
        one_op("matmul", floats(HUGE, 1), y=X, transpose_y=True),
        layers(IMAGE, layer("fillStatic", {"targetShape": [HUGE] * 2}, [], ["y"])),
        layers(IMAGE, layer("rangeStatic", {"endValue": 1e12, "stepSizeValue": 1}, [], ["y"])),
        layers(np.broadcast_to(np.float32(0), (HUGE, HUGE)), ("copy", {})),
    ],
)
def test_past_the_size_limit_there_is_no_verdict(path, capsys, write):
    assert main(["check", str(write(path))]) == 2
    assert "limit of 1,073,741,824 elements" in capsys.readouterr().err


def test_a_loop_that_never_ends_is_stopped(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITERATIONS", 50)
    always = {
        "conditionVar": "go",
        "conditionNetwork": {"layers": [layer("cos", {}, ["x"], ["go"])]},
    }
    body = {"bodyNetwork": {"layers": [layer("sin", {}, ["x"], ["unused"])]}}
    x = floats(1)
    model = load(network(path, {"x": x}, layer("loop", always | body, [], []), ("copy", {}, "x")))
    with pytest.raises(ReferenceFault, match="limit of 50 iterations"):
        model.predict({"x": x})


def convolution_chain(path, x, kind, length):
    weight = np.full((8, 8, 3, 3), 0.01, x.dtype)
    if kind == "network":
        fields = {"outputChannels": 8, "kernelChannels": 8, "weights": stored(weight)}
        fields["valid"] = {"paddingAmounts": borders((1, 1), (1, 1))}
        return network(path, {"x": x}, *[("convolution", fields)] * length)
    names = ["x", *map(str, range(1, length)), "y"]
    steps = (
        op("conv", x, names[n + 1], x=Name(names[n]), weight=weight, pad_type="same")
        for n in range(length)
    )
    return program(path, {"x": x}, *steps)


@pytest.mark.parametrize("kind", ["program", "network"])
def test_memory_follows_the_tensors_that_are_alive(path, monkeypatch, kind):
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", 2**12)
    x = np.ones((1, 8, 160, 160), np.float32)
    model = load(convolution_chain(path, x, kind, 8))
    tracemalloc.start()
    result = model.predict({"x": x})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes
    np.testing.assert_allclose(result[0, 0, 80, 80], 0.72**8, 1e-5)


@pytest.mark.parametrize("padding", [(0, 0), (2, 1), (7, 9)])
def test_a_convolution_in_bands_is_torchs(monkeypatch, padding):
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", 1)
    torch.manual_seed(0)
    x, weight, bias = torch.rand(2, 4, 9, 5), torch.rand(6, 2, 3, 2), torch.rand(6)
    padded = nn.functional.pad(x, (1, 0, *padding))
    expected = nn.functional.conv2d(padded, weight, bias, (2, 1), 0, (2, 1), 2)
    geometry = convolution.Geometry((2, 1), (2, 1), [padding, (1, 0)], 2)
    result = convolution.convolve(x.numpy(), weight.numpy(), bias.numpy(), geometry)
    np.testing.assert_allclose(result, expected, 1e-5)
