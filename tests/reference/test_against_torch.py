"""Each family of ops, through the real converter and both formats, against eager torch."""

import coremltools as ct
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from converted_models import BACKENDS, Outputs, convert, relative_errors
from coreml_reference.tolerances import CHOSEN_DATA

TOLERANCE = {
    name: CHOSEN_DATA["fp16" if name == "fp16" else "fp32"].of_largest for name in BACKENDS
}
IMAGE, VOLUME, SEQUENCE = (2, 4, 6, 8), (1, 4, 4, 5, 6), (5, 2, 4)


def trained(module):
    """Freshly made normalisations are the identity, which would hide a swapped parameter."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module


FAMILIES = {
    "padding": (IMAGE, lambda: [
        nn.ReflectionPad2d((1, 2, 3, 0)), nn.ReplicationPad2d((0, 3, 1, 2)),
        nn.ConstantPad2d((1, 0, 2, 3), 0.7), nn.ConstantPad3d((1, 0, 0, 2, 3, 1), -0.3),
    ]),
    "pooling": (IMAGE, lambda: [
        nn.MaxPool2d((3, 2), (2, 1), 1), nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(3, 2, 1),
        nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d(1),
    ]),
    "convolution": (IMAGE, lambda: [
        nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), groups=2), nn.Linear(8, 3),
        nn.Conv2d(4, 2, 2, padding="same", dilation=3), lambda x: x @ x.transpose(2, 3),
        nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), output_padding=1, groups=2),
    ]),
    "volumes": (VOLUME, lambda: [
        nn.Conv3d(4, 2, (2, 3, 1), (1, 2, 1), (1, 0, 2)), nn.ConvTranspose3d(4, 3, 2, (1, 2, 3)),
        nn.MaxPool3d((2, 3, 2), 2, 1), nn.AvgPool3d(2, 1, (1, 0, 1)),
    ]),
    "elementwise": (IMAGE, lambda: [
        torch.erf, torch.exp, torch.sin, torch.floor, torch.ceil, lambda x: (x * x + 1).rsqrt(),
        lambda x: (x - 2) / (x * x + 1), lambda x: torch.where(x > 0.5, x, -2 * x),
        lambda x: x.clamp(-0.5, 0.25), lambda x: (x > 0) ^ (x.abs() < 1), lambda x: x.int(),
    ]),
    "activations": (IMAGE, lambda: [
        nn.ReLU(), nn.LeakyReLU(0.2), nn.ELU(0.7), nn.GELU(), nn.GELU("tanh"), nn.SiLU(),
        nn.Hardsigmoid(), nn.Softplus(), nn.Softsign(), trained(nn.PReLU(4)), nn.Softmax(1),
    ]),
    "normalization": (IMAGE, lambda: [
        trained(nn.BatchNorm2d(4)), trained(nn.InstanceNorm2d(4, affine=True)),
        trained(nn.LayerNorm((6, 8))), nn.LocalResponseNorm(3, 0.5),
    ]),
    "reductions": (IMAGE, lambda: [
        lambda x: x.sum((0, 2)), lambda x: x.mean(1, keepdim=True), lambda x: x.amin(-1),
        lambda x: x.logsumexp(2), lambda x: x.argmax(1), lambda x: x.cumsum(2),
        lambda x: x.topk(3)[1], lambda x: x.sort(1, descending=True),
    ]),
    "layout": (IMAGE, lambda: [
        lambda x: x.permute(2, 0, 3, 1).reshape(6, -1), lambda x: x[1, :, 1:-1:2, -3:],
        lambda x: torch.cat(x.split([1, 3], 1)[::-1], 1), lambda x: torch.stack([x, -x], 2),
        lambda x: x.flip(0, 3).repeat(1, 2, 1, 3), nn.PixelShuffle(2), torch.tril,
    ]),
    "indexing": (IMAGE, lambda: [
        lambda x: x.index_select(2, torch.tensor([5, 0, 0])), lambda x: x.gather(3, x.argsort(3)),
        lambda x: x.scatter_add(1, torch.ones(IMAGE, dtype=torch.long), x),
        lambda x: x[torch.tensor([1, 0]), torch.tensor([3, 2])],
    ]),
    "resizing": (IMAGE, lambda: [
        nn.Upsample(scale_factor=(2, 3)), nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Upsample((9, 5), mode="bilinear", align_corners=True),
    ]),
    # The neuralnetwork converter cannot feed one tensor to two recurrent layers.
    "rnn": (SEQUENCE, lambda: [nn.RNN(4, 3)]),
    "gru": (SEQUENCE, lambda: [nn.GRU(4, 3)]),
    "lstm": (SEQUENCE, lambda: [nn.LSTM(4, 3)]),
    "bidirectional": (SEQUENCE, lambda: [nn.LSTM(4, 2, bidirectional=True)]),
}  # fmt: skip


def distinct(shape):
    """Shuffled values in about [-2, 2] that are exact in fp16, so that no rounding makes a tie."""
    count = torch.Size(shape).numel()
    return (torch.randperm(count).reshape(shape) - count // 2) / 128


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_family(tmp_path, family, backend):
    torch.manual_seed(0)
    shape, parts = FAMILIES[family]
    module, x = Outputs(*parts()), distinct(shape)
    errors = relative_errors(convert(module, x, backend, tmp_path), module, x)
    assert all(error <= TOLERANCE[backend] for error in errors), errors


@pytest.mark.parametrize("backend", BACKENDS)
def test_sizes_computed_at_run_time(tmp_path, backend):
    module = Outputs(
        lambda x: x[:, : x.size(1) // 2],
        lambda x: torch.cat([x, torch.ones(2, 12 - x.size(1))], 1),
        lambda x: F.pad(x.reshape(1, x.size(1), 2), (1, 0), mode="reflect"),
        lambda x: x + torch.arange(x.size(1)),
    )
    path = convert(module, distinct((2, 6)), backend, tmp_path, shape=(2, ct.RangeDim(2, 11, 6)))
    for width in 2, 7, 11:
        errors = relative_errors(path, module, distinct((2, width)))
        assert all(error <= TOLERANCE[backend] for error in errors), errors


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pooling_window_far_larger_than_its_input_needs_no_padding(tmp_path, backend):
    # Padded to the window's size, this input would be past the reference's size limit.
    x = torch.rand(1, 1280, 7, 7, generator=torch.Generator().manual_seed(0))
    module = Outputs(
        nn.AvgPool2d(1280, ceil_mode=True, count_include_pad=False),
        nn.MaxPool2d(1280, ceil_mode=True),
    )
    path = convert(module, x, backend, tmp_path)
    assert max(relative_errors(path, module, x)) < TOLERANCE[backend]
