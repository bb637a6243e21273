"""Every risk shows on a model of its pattern, and not on the nearest model outside it."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from coreml_reference import load, risks
from coreml_reference.cli import main
from saved_models import (
    Name,
    X,
    add_state,
    between,
    borders,
    floats,
    function,
    layer,
    layers,
    one_op,
    op,
    padding,
    program,
    save,
    stored,
    with_shapes,
)  # fmt: skip

RISKS = {risk.name for risk in vars(risks).values() if isinstance(risk, risks.Risk)}
ROW, IMAGE, ONE = floats(1, 3), floats(1, 1, 8, 8), np.int32([1])


def mil(kind, x, *options, **inputs):
    return x, one_op(kind, x, *options, **inputs)


def net(x, *chain):
    return x, layers(x, *chain)


def dynamic_pad(x):
    amounts = op("identity", (np.int32, [2 * x.ndim]), "n", x=[1, 0] * x.ndim)
    padded = op("pad", (x.dtype, [None] * x.ndim), x=X, pad=Name("n"))
    return x, lambda path: program(path, {"x": x}, amounts, padded)


def narrowed(value, dtype):
    x = value * ONE
    return x, lambda path: program(
        path, {"x": x}, op("cast", (dtype, [1]), x=X, dtype=dtype), ios=17
    )


def with_feature(x, dtype, declared):
    """The program takes `dtype`, and its description says `declared`."""

    def write(path):
        taken = {"x": x.astype(dtype).reshape(1, 1, *x.shape) if "imageType" in declared else x}
        description, body = function(
            taken, op("cast", taken["x"].astype(np.float32), x=X, dtype="fp32"), ios=17
        )
        description["input"][0]["type"] = declared
        spec = {"description": description, "mlProgram": {"functions": {"main": body}}}
        return save(path, spec | {"specificationVersion": 10})

    return x, write


def array_of(dtype):
    declared = {"multiArrayType": {"shape": [1], "dataType": dtype.upper()}}
    return with_feature(ONE.astype(dtype), dtype, declared)


def gray(dtype):
    image = {"imageType": {"width": 1, "height": 1, "colorSpace": "GRAYSCALE"}}
    return with_feature(np.uint8([[1]]), dtype, image)


def average(kernel):
    window = {"kernel_sizes": [kernel] * 2, "strides": [4, 4], "pad": [3] * 4}
    return mil("avg_pool", IMAGE, pad_type="custom", **window)


def average_layer(kernel):
    valid = {"paddingAmounts": borders((3, 3), (3, 3))}
    window = {"kernelSize": [kernel] * 2, "stride": [4, 4], "valid": valid}
    return net(IMAGE, ("pooling", {"type": "AVERAGE", **window}))


def sliced(x=ROW, flexible=False, **bounds):
    return mil("slice_by_index", x, 15, flexible, **{"begin": [0, 0], "end": [1, 2]} | bounds)


def product(weights=None):
    weights = weights or stored(floats(3, 3))
    return "innerProduct", {"inputChannels": 3, "outputChannels": 3, "weights": weights}


def product_sliced(start):
    columns = {"axis": "WIDTH_AXIS", "startIndex": start, "endIndex": 3, "stride": 1}
    return net(ROW, product(), ("slice", columns))


def quantized(bits):
    linear = {"numberOfBits": bits, "linearQuantization": {"scale": [1], "bias": [0]}}
    return net(ROW, product({"rawValue": "AAAAAAAA", "quantization": linear}))


def joined_scalar(*chain):
    return net(floats(1), ("squeeze", {"axes": [0]}), *chain)


def scattered(ios, index):
    bound = {"data": X, "indices": [index], "updates": ROW, "validate_indices": ios > 17}
    return mil("scatter", ROW, ios, takes_x=False, **bound)


def ranged(step):
    return mil("range_1d", floats(1), takes_x=False, start=0.0, end=10 * step, step=step)


def normalised(epsilon):
    weights = dict.fromkeys(["gamma", "beta", "mean", "variance"], stored(1))
    return net(IMAGE, ("batchnorm", {"channels": 1, "epsilon": epsilon, **weights}))


def grouped(dilation, stride=1, groups=2, axes=1):
    """By default, `Conv1d(16, 2, 3, dilation=dilation, groups=2)`."""
    geometry = {"strides": [stride] * axes, "groups": groups, "dilations": [dilation] * axes}
    weight = floats(max(groups, 2), 16 // groups, *[3] * axes)
    return mil("conv", floats(1, 16, *[5] * axes), weight=weight, **geometry)


def summed(kind, terms, dtype=np.float16, value=0.5):
    x = np.full((1, 1, terms), value, dtype)
    others = {
        "linear": {"weight": x[0]},
        "matmul": {"y": x[0].T},
        "conv": {"weight": x},
        "avg_pool": {"kernel_sizes": [terms], "pad_type": "valid"},
        "cumsum": {"axis": 2},
    }
    reduced = {"keep_dims": True} if kind.startswith("reduce") else {}
    return mil(kind, x, **others.get(kind, reduced))


def largest_two(*values):
    x = np.float32(values)
    top = op("topk", x[:2], x=X, k=2)
    top["outputs"] += op("", np.int32([0, 0]), "at")["outputs"]
    return x, lambda path: program(path, {"x": x}, top)


def sorted_indices(*values):
    x = np.float32(values)
    return x, lambda path: program(path, {"x": x}, op("argsort", x.astype(np.int32), x=X))


def along_rows(kind, columns):
    indices = np.zeros((1, columns), np.int32)
    if kind == "gather":
        return mil("gather_along_axis", ROW, indices=indices)
    bound = {"data": X, "indices": indices, "updates": floats(1, columns)}
    return mil("scatter_along_axis", ROW, takes_x=False, **bound)


def same_size(value):
    x = np.float32([[[[1, value]]]])
    return mil("resize_bilinear", x, target_size_height=1, target_size_width=2)


def batch_norm(rank):
    one = np.float16([1])
    return mil("batch_norm", np.ones([1] * rank, np.float16), mean=one, variance=one)


def gru(reset_after):
    x, weight = floats(1, 1, 1), floats(3, 1)
    cell = op(
        "gru", x, x=X, initial_h=x[0], weight_ih=weight, weight_hh=weight, reset_after=reset_after
    )
    cell["outputs"] += op("", x[0], "h")["outputs"]
    return x, lambda path: program(path, {"x": x}, cell, ios=18)


def attention(flexible):
    inputs = dict.fromkeys(["query", "key", "value", "attn_mask"], X)
    return mil(
        "scaled_dot_product_attention", floats(1, 2, 2), 18, flexible, takes_x=False, **inputs
    )


def einsum(flexible):
    inputs = {"values": (X, X), "equation": "chw,whr->chr"}
    return mil("einsum", floats(2, 2, 2), 15, flexible, takes_x=False, **inputs)


def loops(depth):
    inner = layer("copy", {}, ["x"], ["y"])
    for _ in range(depth):
        inner = layer("loop", {"maxLoopIterations": 1, "bodyNetwork": {"layers": [inner]}}, [], [])
    return net(ROW, inner)


def constant(*values):
    data = {"shape": [len(values)], "data": stored(*values)}
    return layer("loadConstantND", data, [], ["layer1"])


def chain(x, *ops, **options):
    return x, lambda path: program(path, {"x": x}, *ops, **{"ios": 18} | options)


def computed(value, name, flexible=False):
    value = np.asarray(value)
    shape = [None] * value.ndim if flexible else value.shape
    return op("identity", (value.dtype, shape), name, x=value)


def updated(begin, update, flexible=False, **masks):
    """`x[0, :] = update`. The operands "begin", "fixed" and "open" are computed."""
    known = [computed(ZEROS, "begin"), computed(ROW, "fixed"), computed(ROW, "open", True)]
    bounds = {"begin": begin, "end": [1, 3], **masks}
    written = op("slice_update", ROW, x=X, update=update, **bounds)
    return chain(ROW, *known, written, flexible=flexible)


def stateful(*ops, output=None):
    """A program with the state "kept", which is like x."""

    def write(path):
        x = np.float16([1, 2])
        description, body = function({"x": x}, *ops, op("relu", x, x=X), ios=18)
        add_state(description, body, x)
        if output:
            image = {"width": 2, "height": 1, "colorSpace": output}
            description["output"][0]["type"] = {"imageType": image}
        return save(path, {"description": description, "mlProgram": {"functions": {"main": body}}})

    return write


def kept(name):
    """Write x, or what a slice_update and a cast make of it, to the state."""
    wide = floats(2)
    whole = {"stride": [1], "begin_mask": [False], "end_mask": [False], "squeeze_mask": [False]}
    return stateful(
        op("slice_update", wide, "new", x=wide, update=wide[:1], begin=[0], end=[1], **whole),
        op("cast", wide.astype(np.float16), "half", x=Name("new"), dtype="fp16"),
        op("write_state", wide, input=Name("kept"), data=Name(name)) | {"outputs": []},
    )


def halved(flexible):
    x = floats(2)
    halves = op("split", x[:1], x=X, axis=0, num_splits=2)
    halves["outputs"] += op("", x[:1], "rest")["outputs"]
    return chain(x, halves, flexible=flexible)


def one_written(index, value):
    written = op("scatter", floats(1), data=X, indices=index, updates=value)
    return chain(floats(1), computed(ZEROS[:1], "at"), written)


def written_at(x, mode, ios=17, indices=None):
    at, updates = ZEROS[None], x[:1, 0]
    indices = Name("at") if indices is None else indices
    written = op("scatter_nd", x, data=X, indices=indices, updates=updates, mode=mode)
    found = op("non_zero", at, "found", x=floats(1, 1))
    return chain(x, computed(at, "at"), found, written, ios=ios)


def masked(found):
    """`x[x != 0]`, with the select that the converter adds from iOS 17."""
    x, at = floats(1), (np.int32, [None, 1])
    return chain(
        x,
        op("non_zero", at, "at", x=X) if found else computed(ZEROS[:1, None], "at", True),
        op("select", at, "wrapped", cond=True, a=Name("at"), b=Name("at")),
        op("gather_nd", x, x=X, indices=Name("wrapped"), validate_indices=False),
    )


def pruned_lstm(units, pruned=True):
    x, h, weight = floats(1, 1, 1), floats(1, units), floats(4 * units, 1)
    mask = {"mask": np.full(units // 2, 255, np.uint8), "shape": np.uint32(weight.shape)}
    sparse = op("constexpr_sparse_to_dense", weight, "w", nonzero_data=weight.ravel(), **mask)
    weights = {"weight_ih": Name("w") if pruned else weight, "weight_hh": weight * h}
    cell = op("lstm", h[None], x=X, initial_h=h, initial_c=h, **weights)
    cell["outputs"] += op("", h, "h")["outputs"] + op("", h, "c")["outputs"]
    return chain(x, sparse, cell, ios=16)


def attention_beside(dtype):
    x, table = floats(1, 2, 2), np.ones(1, dtype)
    return chain(
        x,
        op("gather", table, "row", x=table, indices=[0], validate_indices=False),
        op("scaled_dot_product_attention", x, query=X, key=X, value=X),
    )


def vector_palette(*groups):
    lut, dense = np.ones((*groups, 256, 2), np.int8), floats(4, 2)
    indices, scale = np.zeros((2, 2), np.uint8), floats(1, 1, 1, 1)
    return chain(
        dense,
        op("constexpr_blockwise_shift_scale", lut.astype(np.float32), "lut", data=lut, scale=scale),
        op("constexpr_lut_to_dense", dense, indices=indices, lut=Name("lut"), vector_axis=0),
    )


def chosen_position(otherwise):
    """As the indices of a max pool are: constant positions, chosen by comparing floats."""
    chosen = ("whereBroadcastable", {}, "layer2", "layer1", otherwise)
    return net(floats(1), constant(2049), ("greaterThan", {}, "x"), chosen)


LONG, ZEROS, BEGIN = floats(4096), np.int32([0, 0]), Name("begin")
EXPAND = ("expandDims", {"axes": [0]})
# (the risk, a model that has it, one like it that has none)
CASES = [
    ("pad-size", *(mil("pad", ROW, pad=[n, 0], mode="reflect") for n in (3, 2))),
    ("pad-size", *(net(ROW, padding("replication", (0, 0), (0, n))) for n in (4, 3))),
    ("pad-dynamic", dynamic_pad(ROW), dynamic_pad(ROW[0])),
    ("avg-pool-7-4-3", average(7), average(6)),
    ("avg-pool-7-4-3", average_layer(7), average_layer(6)),
    ("pool-same-lower", *(
        mil("max_pool", x, 16, kernel_sizes=[2] * (x.ndim - 2), pad_type="same_lower")
        for x in (IMAGE[0], IMAGE)
    )),
    ("large-integers", *(mil("add", 2**24 * ONE, y=n) for n in (1, -1))),
    ("large-integers", mil("sub", 2**25 * ONE, y=2**25), mil("minimum", ONE, y=2**31 - 1)),
    ("large-integers", mil("reduce_sum", 2**25 * ONE, rank=0), mil("reverse", 2**25 * ONE)),
    ("large-integers", *(net(n * ONE, ("tanh", {})) for n in (2**24 + 1, 2**24))),
    ("network-integers", *(net(n * ONE, ("copy", {})) for n in (2049, 2048))),
    ("network-integers", *(net(x, ("copy", {})) for x in (2049 * ONE, np.float32([2049])))),
    ("network-integers", *(net(floats(n), ("argMax", {"axis": 0})) for n in (2050, 2049))),
    ("network-integers", *(net(n * ONE, ("equal", {"alpha": 2048})) for n in (2049, 2047))),
    ("network-integers", *(
        net(LONG, constant(n), ("gather", {}, "x", "layer1")) for n in (2049, 2048)
    )),
    ("network-integers", *(
        net(LONG, constant(n, 0), ("scatter", {}, "x", "layer1", "layer1")) for n in (2049, 2048)
    )),
    ("network-integers", chosen_position("layer2"), chosen_position("x")),
    # Positions that become angles, and a mask's fill, are floats.
    ("network-integers", *(net(2049 * ONE, ("multiply", {"alpha": n})) for n in (1, 1.5))),
    *(
        ("network-integers", *(net(ONE, ("multiply", {"alpha": n})) for n in (-2049, fill)))
        for fill in (-1e4, -1e9)
    ),
    ("narrow-cast", narrowed(32768, "int16"), narrowed(32767, "int16")),
    ("narrow-cast", narrowed(-12, "uint16"), narrowed(40000, "uint16")),
    ("int32-matmul", *(mil("matmul", floats(2, 2).astype(t), y=X) for t in (np.int32, np.float32))),
    ("int8-features", array_of("int8"), array_of("int32")),
    ("uint8-image", gray("uint8"), gray("float32")),
    # A slice that is merely slow on the Neural Engine is no risk.
    ("empty-slice", sliced(begin=[0, 2]), sliced()),
    ("empty-concat", *(
        mil("concat", x, takes_x=False, values=(X, x[:0]), axis=0) for x in (ROW, ROW[0])
    )),
    ("slice-zero-bound", sliced(flexible="from 0"), sliced(flexible=True)),
    ("slice-backwards", *(
        sliced(x, begin=[-1, 0], end=[-2, 2], stride=[-1, 1]) for x in (ROW, floats(2, 3))
    )),
    ("slice-after-inner-product", product_sliced(1), product_sliced(0)),
    ("scalar-update", *(
        mil("slice_update", ROW[0], 18, update=new, begin=[0], end=[1]) for new in (5.0, [5.0])
    )),
    ("squeeze-size", mil("squeeze", ROW, axes=[1]), mil("squeeze", ROW, rank=1, axes=[0])),
    ("squeeze-size", *(net(ROW, ("squeeze", {"axes": [axis]})) for axis in (1, 0))),
    ("expanded-scalar",
        joined_scalar(EXPAND, ("concatND", {}, "layer2", "x")),
        joined_scalar(("concatND", {}, "layer1", "x"))),
    ("undefined-index", scattered(17, -1), scattered(17, 0)),
    ("scatter-validation undefined-index", scattered(18, -1), scattered(18, 0)),
    *(("along-axis-sizes", along_rows(k, 2), along_rows(k, 3)) for k in ("gather", "scatter")),
    ("sort-ties", sorted_indices(1, 2, 1), sorted_indices(1, 2, 3)),
    ("sort-ties", largest_two(3, 2, 2, 1), largest_two(3, 2, 1, 1)),
    *(
        ("fp16-accumulation", summed(kind, 1024), summed(kind, 1023))
        for kind in (
            "linear", "matmul", "conv", "avg_pool", "cumsum", "softmax", "layer_norm", "reduce_sum"
        )
    ),
    ("fp16-accumulation", summed("reduce_mean", 4096), summed("reduce_mean", 4096, np.float32)),
    ("fp16-accumulation", *(summed("reduce_mean", 2, value=n) for n in (4e4, 3e4))),
    ("fp16-accumulation", *(summed("reduce_l2_norm", 2, value=n) for n in (200, 150))),
    ("round-halves", *(mil("round", np.float32([n, 1])) for n in (2.5, 2.4))),
    ("round-halves", *(net(np.float32([n]), ("round", {})) for n in (-0.5, -0.6))),
    ("log-epsilon", *(net(np.float32([n]), ("unary", {"type": "LOG"})) for n in (0, 0.1))),
    ("interpolated-infinity", same_size(np.inf), same_size(2)),
    ("softplus-overflow", *(mil("softplus", np.float16([n])) for n in (11, 10))),
    ("log-sum-exp-overflow", *(
        mil("reduce_log_sum_exp", np.full(32, n, np.float16), rank=0) for n in (7.7, 7.5)
    )),
    ("range-step", ranged(1e-6), ranged(1e-5)),
    ("tiny-epsilon", normalised(1e-10), normalised(1e-5)),
    ("low-bit-inner-product", quantized(3), quantized(4)),
    ("grouped-dilated-conv", grouped(2), grouped(1)),
    ("grouped-dilated-conv", grouped(2, stride=8), grouped(2, stride=8, groups=1)),
    ("grouped-dilated-conv", grouped(2, axes=2), grouped(2, groups=16, axes=2)),
    ("conv-weight-input", *(mil("conv", IMAGE, weight=weight) for weight in (X, IMAGE))),
    ("batch-norm-3d", batch_norm(5), batch_norm(4)),
    ("prelu-rank", *(mil("prelu", floats(1, 2, 2), alpha=[0.5, n]) for n in (0.25, 0.5))),
    ("gru-reset-after", gru(True), gru(False)),
    ("flexible-mask", attention(True), attention(False)),
    ("flexible-einsum", einsum(True), einsum(False)),
    ("resize-inherited", *(
        mil("resize", ROW, 17, shape=[n], resized_dims=np.uint32(1)) for n in (0, 2)
    )),
    ("fractional-nearest", *(
        mil("upsample_nearest_neighbor", IMAGE, scale_factor_height=n) for n in (1.5, 2.0)
    )),
    ("slice-update-bounds", updated(BEGIN, ROW), updated(ZEROS, ROW)),
    ("slice-update-bounds", updated(BEGIN, ROW), updated(BEGIN, ROW, flexible=True)),
    ("slice-update-bounds", *(updated(BEGIN, Name(update)) for update in ("open", "fixed"))),
    ("slice-update-off-cpu", *(
        updated(ZEROS, ROW[0], squeeze_mask=[squeezed, False]) for squeezed in (True, False)
    )),
    ("flexible-split", halved(True), halved(False)),
    ("scatter-one-constant", one_written(Name("at"), [5.0]), one_written([0], [5.0])),
    ("scatter-one-constant", one_written(Name("at"), [5.0]), one_written(Name("at"), X)),
    ("scatter-one-constant", *(
        net(floats(1) - 1, constant(0), ("scatter", {}, "x", at, "layer1"))
        for at in ("x", "layer1")
    )),
    ("scatter-nd-computed", written_at(ROW, "add"), written_at(ROW, "update")),
    ("scatter-nd-computed", *(written_at(floats(1, 2, 2), "update", ios) for ios in (17, 16))),
    *(
        ("scatter-nd-computed", written_at(ROW, "add"), written_at(ROW, "add", indices=at))
        for at in ([[0, 0]], Name("found"))
    ),
    ("mask-gather", masked(True), masked(False)),
    ("mask-gather", *(
        net(floats(1), first, ("gatherND", {}, "x", "layer1"))
        for first in (("whereNonZero", {}), constant(0))
    )),
    ("sparse-lstm-80", pruned_lstm(80), pruned_lstm(8)),
    ("sparse-lstm-80", pruned_lstm(80), pruned_lstm(80, pruned=False)),
    ("attention-int8-gather", attention_beside(np.int8), attention_beside(np.int32)),
    ("quantized-vector-palette", vector_palette(1, 2), vector_palette(2, 1)),
    ("bilinear-rank-3", *(
        mil("resize_bilinear", IMAGE[0], sampling_mode=mode)
        for mode in ("DEFAULT", "UNALIGN_CORNERS")
    )),
    ("bilinear-rank-3", *(net(x, ("resizeBilinear", {})) for x in (IMAGE[0], IMAGE))),
    ("nearest-to-size",
        mil("resize_nearest_neighbor", IMAGE, target_size_height=16, target_size_width=8),
        mil("upsample_nearest_neighbor", IMAGE, scale_factor_height=2)),
    ("nested-loops", loops(2), loops(1)),
]  # fmt: skip


def names_in(model):
    return [re.fullmatch(r".+ \[([\w-]+): .+\]", risk)[1] for risk in model.risks]


def found(path, case):
    x, write = case
    model = load(write(path))
    model.predict({"x": x})
    # These models name only the inputs that matter to them.
    return [name for name in names_in(model) if name != "default-left-out"]


@pytest.mark.parametrize(("names", "risky", "ordinary"), CASES, ids=[case[0] for case in CASES])
def test_a_risk_is_as_narrow_as_its_source(path, names, risky, ordinary):
    assert sorted(found(path, risky)) == names.split()
    assert found(path, ordinary) == []


# The same, for risks that show without a prediction.
AT_LOAD = [
    ("state-slice-update", kept("half"), kept("x")),
    ("state-color-output", stateful(output="RGB"), stateful(output="GRAYSCALE_FLOAT16")),
    ("default-left-out", one_op("gelu", ROW), one_op("gelu", ROW, mode="EXACT")),
    ("default-left-out", one_op("softmax", ROW), one_op("squeeze", ROW, rank=1)),
    (
        "state-fixed-and-range",
        partial(with_shapes, state=True, x=between(1, 4), z={}),
        partial(with_shapes, state=True, x=between(1, 4), z=between(1, 4)),
    ),
]


@pytest.mark.parametrize(("name", "risky", "ordinary"), AT_LOAD, ids=[case[0] for case in AT_LOAD])
def test_a_risk_shows_at_load(path, name, risky, ordinary):
    assert names_in(load(risky(path))) == [name]
    assert names_in(load(ordinary(path))) == []


def test_every_risk_is_tested_and_in_the_manual():
    assert {name for case in CASES + AT_LOAD for name in case[0].split()} == RISKS
    manual = (Path(__file__).parents[2] / "docs/reference-rules.md").read_text()
    assert (
        set(
            re.findall(
                r"^\| `([\w-]+)`",
                manual.partition("## Risks")[2].partition("\n## ")[0],
                re.MULTILINE,
            )
        )
        == RISKS
    )


def test_check_prints_a_risk_and_still_passes(path, capsys):
    assert main(["check", str(average_layer(7)[1](path))]) == 0
    verdict, risk = capsys.readouterr().out.splitlines()
    assert "breaks no known Core ML rule" in verdict
    assert risk == f"risk: {risks.AVG_POOL_7_4_3}"
