"""Ops that upstream's torch frontend seldom emits, built in MIL and held to torch or to hand."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.models.neural_network.quantization_utils import _quantize_spec_weights
from coremltools.models.utils import load_spec, save_spec
from torch import nn

from converted_models import Outputs, convert, convert_program
from coreml_reference import load

RANDOM = np.random.default_rng(0)


def uniform(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


@pytest.fixture
def run(tmp_path):
    """The outputs of a program of `x`, exactly as it is built."""

    def run(build, x, backend="fp32", ios=18):
        saved = convert_program(build, [x.shape], backend, tmp_path, ios=ios, optimize=False)
        return list(load(saved).predict({"x": x}).values())

    return run


def assert_close(results, *expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, np.asarray(wanted, np.float32), atol=1e-5, strict=True)


def test_quantization_rounds_and_saturates(run):
    steps = {"scale": np.float32([0.5, 2]), "zero_point": np.int8([0, 100]), "axis": 0}

    def build(x):
        return mb.dequantize(input=mb.quantize(input=x, output_dtype="int8", **steps), **steps)

    assert_close(run(build, np.float32([[0.7, -99], [2.9, 99]])), [[0.5, -64], [2, 54]])


def narrow(values, dtype):
    return np.array(values, types.nptype_from_builtin(types.string_to_builtin(dtype)))


LUT, MASK = np.float32([0.5, 1.5, 2.5, 3.5]), narrow([[1, 0], [1, 1]], "uint1")
SHAPE = np.uint32([2, 2])
SCALES = np.float32([[0.5], [2]])


def densified(mask_and_data):
    mask, data = mask_and_data
    return mb.constexpr_sparse_to_dense(nonzero_data=data, mask=mask)


WEIGHTS = {
    "affine": (16, [[-0.5, 0], [4, 6]], lambda: mb.constexpr_affine_dequantize(
        quantized_data=np.uint8([[0, 1], [3, 4]]), zero_point=np.uint8(1),
        scale=SCALES[:, 0], axis=0
    )),
    "packed palette": (16, [[2.5, 0.5], [3.5, 1.5]], lambda: mb.constexpr_lut_to_dense(
        indices=np.uint8([0b01_11_00_10]), lut=LUT, shape=SHAPE
    )),
    "packed mask": (16, [[0.5, 0], [1.5, 2.5]], lambda: mb.constexpr_sparse_to_dense(
        nonzero_data=LUT[:3], mask=np.uint8([0b1101]), shape=SHAPE
    )),
    "blockwise": (18, [[-4.5, 3], [-6, 0]], lambda: mb.constexpr_blockwise_shift_scale(
        data=narrow([[-8, 7], [-1, 2]], "int4"), scale=SCALES, offset=narrow([[1], [2]], "int4")
    )),
    "grouped palette": (18, [[1.5, 0.5], [2.5, 3.5]], lambda: mb.constexpr_lut_to_dense(
        indices=narrow([[1, 0], [0, 1]], "uint1"), lut=LUT.reshape(2, 1, 2, 1)
    )),
    "vector palette": (18, [[2.5, 0.5], [3.5, 1.5]], lambda: mb.constexpr_lut_to_dense(
        indices=narrow([[1, 0]], "uint1"), lut=LUT.reshape(1, 1, 2, 2), vector_axis=0
    )),
    "sparse palette": (18, [[3.5, 0], [0.5, 2.5]], lambda: densified(mb.constexpr_lut_to_sparse(
        indices_mask=MASK, indices_nonzero_data=narrow([3, 0, 2], "uint2"),
        lut=LUT.reshape(1, 1, 4, 1)
    ))),
    "sparse blockwise": (18, [[1, 0], [6, -8]], lambda: densified(
        mb.constexpr_sparse_blockwise_shift_scale(
            data_mask=MASK, nonzero_data=np.int8([2, 3, -4]), scale=SCALES
        )
    )),
}  # fmt: skip


@pytest.mark.parametrize("kind", WEIGHTS)
def test_compressed_weights(run, kind):
    ios, expected, weight = WEIGHTS[kind]
    assert_close(
        run(lambda x: mb.add(x=x, y=weight()), np.zeros((2, 2), np.float32), ios=ios), expected
    )


@pytest.mark.parametrize(("bits", "mode"), [(8, "linear"), (5, "linear"), (4, "linear_lut")])
def test_a_networks_quantized_weights(tmp_path, bits, mode):
    torch.manual_seed(0)
    module, x = (
        Outputs(nn.Conv2d(3, 4, 3), nn.ConvTranspose2d(3, 5, 2), nn.Linear(4, 3)),
        uniform(1, 3, 4, 4),
    )
    saved = convert(module, torch.tensor(x), "neuralnetwork", tmp_path)
    exact, results = load(saved).predict({"x": x}), []
    names = {"linear": "_linear_quantization", "linear_lut": "_lookup_table_quantization_linear"}
    for step in names[mode], "_dequantize_network":
        save_spec(_quantize_spec_weights(load_spec(str(saved)), bits, step), str(saved))
        results.append(list(load(saved).predict({"x": x}).values()))
    assert_close(results[0], *results[1])
    assert not np.array_equal(results[0][0], next(iter(exact.values())))


@pytest.mark.parametrize(("padding", "theirs"), [("constant", "zeros"), ("border", "border")])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("aligned", [True, False])
def test_resample(run, mode, padding, theirs, aligned):
    x, grid = uniform(2, 3, 4, 5), 1.3 * uniform(2, 3, 3, 2)
    options = {"sampling_mode": mode, "padding_mode": padding, "padding_value": 0.0}
    options |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": aligned}
    expected = F.grid_sample(torch.tensor(x), torch.tensor(grid), mode, theirs, aligned)
    assert_close(run(lambda x: mb.resample(x=x, coordinates=grid, **options), x), expected)


def test_affine_and_resize(run):
    x, matrix = uniform(2, 3, 4, 5), uniform(2, 6)
    options = {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0}
    options |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": True}

    def build(x):
        return (
            mb.affine(x=x, transform_matrix=matrix, output_height=3, output_width=6, **options),
            mb.resize(
                x=x, shape=[9, 3, 7], resized_dims=np.uint32(2), sampling_mode="UNALIGN_CORNERS"
            ),
        )

    image, grid = (
        torch.tensor(x),
        F.affine_grid(torch.tensor(matrix).view(2, 2, 3), (2, 3, 3, 6), True),
    )
    resized = F.interpolate(image, (3, 7), mode="bilinear")
    assert_close(run(build, x), F.grid_sample(image, grid, align_corners=True), resized)


@pytest.mark.parametrize("mask", [uniform(3, 5), np.tri(3, 5, dtype=bool)])
def test_attention(run, mask):
    query, key, value = uniform(2, 3, 4), uniform(2, 5, 4), uniform(2, 5, 6)
    expected = F.scaled_dot_product_attention(*map(torch.tensor, (query, key, value, mask)))
    rest = {"key": key, "value": value, "attn_mask": mask}
    assert_close(run(lambda x: mb.scaled_dot_product_attention(query=x, **rest), query), expected)


@pytest.mark.parametrize(("equation", "lead"), [("nchw,nwhu->nchu", (2,)), ("abc,cbd->abd", ())])
def test_einsum(run, equation, lead):
    x, y = uniform(*lead, 3, 4, 5), uniform(*lead, 5, 4, 2)
    results = run(lambda x: mb.einsum(values=(x, mb.const(val=y)), equation=equation), x)
    assert_close(results, np.einsum(equation, x, y))


@pytest.mark.parametrize("backend", ["fp32", "neuralnetwork"])
def test_a_branch_in_a_loop(run, backend):
    def collatz(n, steps):
        odd = mb.cast(x=mb.squeeze(x=mb.mod(x=n, y=2.0)), dtype="bool")
        following = mb.cond(
            pred=odd,
            _true_fn=lambda: mb.add(x=mb.mul(x=n, y=3.0), y=1.0),
            _false_fn=lambda: mb.mul(x=n, y=0.5),
        )
        return following, mb.add(x=steps, y=1.0)

    def build(x):
        start = x, mb.mul(x=x, y=0.0)
        return mb.while_loop(
            _cond=lambda n, _: mb.greater(x=n, y=1.0), _body=collatz, loop_vars=start
        )

    assert_close(run(build, np.float32([7]), backend), [1], [16])


def test_a_list_grows_and_starts_as_zeros(run):
    def build(x):
        held = mb.list_write(ls=mb.make_list(init_length=1, elem_shape=(2,)), index=2, value=x)
        return mb.list_gather(ls=held, indices=[2, 1]), mb.cast(
            x=mb.list_length(ls=held), dtype="fp32"
        )

    assert_close(run(build, np.float32([3, 4])), [[3, 4], [0, 0]], [3])


def test_gru_with_reset_after_is_torchs(run):
    torch.manual_seed(0)
    cell, x, h = nn.GRU(3, 2).requires_grad_(False), uniform(4, 5, 3), uniform(5, 2)
    # torch's gates are reset, update, output.
    held = [weight.numpy()[[0, 1, 4, 5, 2, 3]] for weight in cell.parameters()]
    weights = dict(zip(["weight_ih", "weight_hh", "input_bias", "bias"], held, strict=True))
    states, last = cell(torch.tensor(x), torch.tensor(h[None]))
    options = {"reset_after": True, "output_sequence": True}
    assert_close(run(lambda x: mb.gru(x=x, initial_h=h, **weights, **options), x), states, last[0])


@pytest.mark.parametrize("backend", ["fp32", "neuralnetwork"])
def test_gru_resets_the_state_before_its_product(run, backend):
    # The reset gate is (1, 0) and the update gate 0, so the output gate sees only h[0].
    hidden = np.float32([[0, 0], [0, 0], [1, 1], [2, 2], [0, 0], [0, 0]])
    weights = {"weight_ih": np.zeros((6, 1), np.float32), "weight_hh": hidden}
    weights |= {"bias": np.float32([50, -50, 0, 0, -50, -50]), "initial_h": np.float32([[0.25, 9]])}
    _, last = run(lambda x: mb.gru(x=x, **weights), uniform(1, 1, 1), backend)
    assert_close([last], np.tanh([[0.25, 0.5]]))


def test_blocks_of_space_go_to_the_batch_and_back(run):
    def build(x):
        margins = np.int32([[0, 1], [0, 0]])
        batch = mb.space_to_batch(x=x, block_shape=[2, 1], paddings=margins)
        return batch, mb.batch_to_space(x=batch, block_shape=[2, 1], crops=margins)

    x = np.float32([1, 2, 3]).reshape(1, 1, 3, 1)
    assert_close(run(build, x), np.reshape([1, 3, 2, 0], (2, 1, 2, 1)), x)
