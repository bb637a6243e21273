"""Every rule refuses a model that breaks it. What is unknown gives no numbers."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from coreml_reference import ModelRefused, UnsupportedOp, load, rules
from saved_models import (
    Name,
    X,
    between,
    enumerated,
    feature,
    floats,
    layer,
    layers,
    network,
    one_op,
    op,
    padding,
    program,
    stored,
    with_shapes,
)

RULES = {rule.name: rule for rule in vars(rules).values() if isinstance(rule, rules.Rule)}
IMAGE, VOLUME = floats(1, 1, 3, 3), floats(1, 2, 3, 3, 3)
WHOLE, HALF = IMAGE.astype(np.int32), IMAGE.astype(np.float16)


def pool(x, **inputs):
    defaults = {"kernel_sizes": [2] * (x.ndim - 2) or [2], "pad_type": "custom"}
    return one_op("max_pool", x, **defaults | inputs)


def stack_of_unequal_defaults(path):
    sizes = {"sizeRanges": [{"lowerBound": 1, "upperBound": 9}]}
    features = [feature("x", floats(4)), feature("z", floats(2), shapeRange=sizes)]
    return network(path, ["x", "z"], ("stack", {}), features=features)


def enumerated_image_beside_a_range(path):
    sizes = {"sizes": [{"width": n, "height": n} for n in (1, 2)]}
    image = {"width": 1, "height": 1, "colorSpace": "GRAYSCALE", "enumeratedSizes": sizes}
    features = [
        {"name": "x", "type": {"imageType": image}},
        feature("z", floats(2), **between(1, 4)),
    ]
    return network(path, ["x", "z"], ("addBroadcastable", {}), features=features)


def described(**fields):
    """A network whose input is described with these fields."""
    return layers(IMAGE, ("copy", {}), features=[feature("x", IMAGE, **fields)])


def through(dtype, kind, ios):
    narrow = op("cast", IMAGE.astype(dtype), "narrow", x=X, dtype=dtype)
    moved = op(kind, IMAGE.astype(dtype), x=Name("narrow"), perm=[0, 1, 3, 2])
    return lambda path: program(path, {"x": WHOLE}, narrow, moved, ios=ios)


def without_inputs(version):
    fill = op("fill", floats(2), shape=[2], value=1.0)
    return lambda path: program(path, {}, fill, version=version)


def inner_product(**changes):
    fields = {"inputChannels": 3, "outputChannels": 1, "weights": stored(1, 2, 3)}
    return layers(floats(3), ("innerProduct", fields | changes))


def constant(shape, *values):
    return layers(
        IMAGE, layer("loadConstantND", {"shape": shape, "data": stored(*values)}, [], ["y"])
    )


COPY = layer("copy", {}, ["x"], ["y"])
RANGE = {"sizeRanges": [{"lowerBound": 4, "upperBound": 5}] * 4}
CUBE = {
    f"{part}{axis}": 1 for part in ("kernel", "stride") for axis in ("Depth", "Height", "Width")
}
AT_LOAD = [
    *(
        ("pad-axes", one_op("pad", VOLUME, pad=amounts, mode=mode))
        for mode in ("reflect", "replicate")
        for amounts in (
            [0, 0, 0, 0, 1, 1, 0, 0, 0, 0],
            [0, 0, 0, 0, 1, 1, 1, 1, 0, 0],
            [0, 0, 1, 1, 0, 0, 0, 0, 0, 0],
            [0, 1, 0, 0, 0, 0],
        )
    ),
    ("pad-arguments", one_op("pad", IMAGE, pad=[-1, 0])),
    ("pad-arguments", one_op("pad", IMAGE, pad=[1, 1], mode="circular")),
    ("pad-arguments", one_op("pad", IMAGE, pad=[1, 1, 1])),
    ("pad-arguments", one_op("pad", floats(3), pad=[1, 1, 1, 1])),
    ("pad-arguments", one_op("pad", floats(1), pad=[1, 1], constant_val=X)),
    ("pool-arguments", pool(IMAGE, dilations=[2, 2])),
    ("pool-arguments", pool(floats(3, 3))),
    ("pool-arguments", pool(IMAGE, kernel_sizes=[2])),
    ("pool-arguments", pool(IMAGE, strides=[0, 1])),
    ("pool-arguments", pool(IMAGE, pad=[0, 0, -1, 0])),
    ("pool-ceil-mode", pool(VOLUME, ceil_mode=True)),
    ("pool-ceil-mode", pool(IMAGE, ceil_mode=True, pad=[0, 1, 0, 0])),
    ("operand-types", one_op("pad", WHOLE, pad=[1, 1])),
    ("operand-types", pool(WHOLE)),
    ("operand-types", one_op("add", WHOLE, y=1.0)),
    (
        "max-rank",
        lambda p: program(p, {"x": VOLUME}, op("expand_dims", VOLUME[None], x=X, axes=[0])),
    ),
    ("defined-names", one_op("add", IMAGE, y=Name("nowhere"))),
    ("stack-default-shapes", stack_of_unequal_defaults),
    ("defined-names", one_op("add", IMAGE)),
    ("defined-names", layers(IMAGE, ("copy", {}, "nowhere"))),
    ("layer-rank", layers(floats(3), padding("constant", (0, 0), (1, 1)))),
    ("layer-rank", layers(floats(3, 3), ("crop", {}))),
    ("layer-rank", layers(floats(1, 3, 3), ("pooling", {"valid": {}}))),
    ("layer-rank", layers(IMAGE, ("pooling3d", CUBE))),
    ("layer-parameters", layers(IMAGE, ("gather", {}, "x"))),
    ("layer-parameters", layers(IMAGE, ("padding", {}))),
    ("layer-parameters", layers(IMAGE, ("pooling", {}))),
    ("layer-parameters", layers(VOLUME, ("pooling3d", CUBE | {"strideDepth": 0}))),
    ("layer-parameters", layers(VOLUME, ("pooling3d", CUBE | {"customPaddingTop": -1}))),
    ("layer-parameters", layers(IMAGE, ("slice", {"startIndex": 2, "endIndex": 1, "stride": 1}))),
    ("layer-parameters", layers(IMAGE, ("upsample", {"fractionalScalingFactor": [1.5, 1.5]}))),
    ("layer-parameters", layers(IMAGE, ("upsample", {"scalingFactor": [2]}))),
    ("layer-parameters", layers(IMAGE, ("clip", {"minVal": 2, "maxVal": 1}))),
    ("layer-parameters", layers(IMAGE, ("concatND", {}))),
    ("layer-parameters", layers(IMAGE, ("topK", {"K": 1}))),
    ("layer-parameters", layers(IMAGE, ("argSort", {"axis": -1}))),
    ("layer-parameters", layers(IMAGE, ("reorganizeData", {"blockSize": 1}))),
    ("layer-parameters", layers(IMAGE, ("expandDims", {"axes": [0, 0]}))),
    ("layer-parameters", layers(IMAGE, ("rankPreservingReshape", {"targetShape": [1, 1, 1, 9]}))),
    ("layer-parameters", layers(IMAGE, ("constantPad", {"padAmounts": [1]}))),
    ("layer-parameters", layers(IMAGE, layer("loopBreak", {}, [], []), COPY)),
    ("layer-parameters", layers(IMAGE, layer("loop", {"bodyNetwork": {"layers": [COPY]}}, [], []))),
    ("layer-rank", layers(IMAGE, layer("copy", {}, ["x"], ["y"], inputTensor=[{"rank": 3}]))),
    ("layer-rank", layers(IMAGE, layer("softmax", {}, ["x"], ["y"], outputTensor=[{"rank": 3}]))),
    ("layer-weights", constant([0])),
    ("layer-weights", constant([2], 1.0)),
    ("layer-weights", inner_product(hasBias=True)),
    ("layer-weights", inner_product(hasBias=True, bias={"float16Value": "AAA="})),
    (
        "layer-weights",
        inner_product(weights={"rawValue": "AAAA", "quantization": {"numberOfBits": 8}}),
    ),
    ("defined-names", layers(IMAGE, COPY, layer("sin", {}, ["x"], ["y"]))),
    (
        "defined-names",
        layers(floats(1), layer("branch", {"ifBranch": {"layers": [COPY]}}, ["x"], [])),
    ),
    ("defined-names", lambda p: program(p, {"x": IMAGE}, *[op("relu", IMAGE, x=X)] * 2)),
    ("description", layers(IMAGE)),
    ("description", described(shape=[])),
    ("description", described(dataType=0)),
    ("description", described(shapeRange=RANGE)),
    ("description", described(enumeratedShapes={"shapes": [{"shape": [2]}]})),
    ("description", described(intDefaultValue=1)),
    ("description", layers(floats(3), ("copy", {}), arrayInputShapeMapping=0)),
    ("description", layers(floats(3, 3), ("add", {}), arrayInputShapeMapping=0)),
    ("description", lambda p: program(p, {"x": HALF}, op("relu", HALF, x=X), version=6)),
    ("no-inputs", without_inputs(8)),
    ("no-inputs", lambda p: network(p, {}, layer("fillStatic", {"targetShape": [1]}, [], ["y"]))),
    ("int32-linear", one_op("linear", WHOLE, weight=WHOLE[0, 0])),
    (
        "opset",
        one_op("scaled_dot_product_attention", IMAGE, 17, query=X, key=X, value=X, takes_x=False),
    ),
    ("opset", one_op("gather", IMAGE, 16, indices=[0], validate_indices=False)),
    ("opset", one_op("relu", IMAGE, 14)),
    ("operand-types", one_op("gather", IMAGE, indices=np.int16([0]))),
    ("operand-types", one_op("leaky_relu", IMAGE, 16, alpha=np.float16(0.5))),
    ("operand-types", one_op("concat", IMAGE, values=(X, WHOLE), axis=0, takes_x=False)),
    ("operand-values", through("int16", "transpose", 16)),
    ("operand-values", pool(IMAGE, pad_type="same_lower")),
    ("operand-values", one_op("gelu", IMAGE, mode="fast")),
    ("operand-values", one_op("conv", IMAGE, weight=IMAGE, strides=[0, 1])),
    ("operand-values", one_op("tile", floats(2), reps=[0])),
    (
        "operand-values",
        one_op("einsum", IMAGE, values=(X, X), equation="abcd,abcd->abcd", takes_x=False),
    ),
    ("operand-shapes", one_op("linear", IMAGE, weight=floats(2, 4))),
    ("operand-shapes", one_op("transpose", IMAGE, perm=[0, 1])),
    ("operand-shapes", one_op("pixel_shuffle", floats(4, 2, 2), upscale_factor=2)),
    ("constant-operands", one_op("linear", floats(3, 3), weight=X)),
    ("constant-operands", one_op("conv", IMAGE, weight=X, dilations=[1, 2])),
    ("pool-arguments", one_op("l2_pool", VOLUME, kernel_sizes=[1, 1, 1], pad_type="valid")),
    *(
        ("required-inputs", one_op(kind, IMAGE, weight=IMAGE, pad_type="same", **{key: None}))
        for kind in ("conv", "conv_transpose")
        for key in ("pad", "strides", "dilations", "groups")
    ),
    ("required-inputs", one_op("inverse", IMAGE)),
    ("required-inputs", one_op("gather", IMAGE, 17, indices=[0])),
    ("mixed-flexibility", lambda p: with_shapes(p, x=enumerated(2, 3), z=between(1, 4))),
    ("mixed-flexibility", lambda p: with_shapes(p, x=between(2, -1), w={}, z=enumerated(2, 3))),
    ("mixed-flexibility", enumerated_image_beside_a_range),
]
AT_PREDICT = [
    (
        "enumerated-together",
        lambda p: with_shapes(p, x=enumerated(2, 3), z=enumerated(2, 4)),
        {"x": floats(3), "z": floats(2)},
    ),
    (
        "layer-rank",
        layers(IMAGE, ("squeeze", {"axes": [0]}), ("pooling", {"valid": {}})),
        {"x": IMAGE},
    ),
    ("max-rank", layers(VOLUME, ("expandDims", {"axes": [0]})), {"x": VOLUME}),
    ("operand-shapes", one_op("add", IMAGE, y=[1.0, 2.0]), {"x": IMAGE}),
    ("operand-shapes", pool(IMAGE, kernel_sizes=[4, 4]), {"x": IMAGE}),
    (
        "operand-shapes",
        one_op("linear", IMAGE, flexible=True, weight=floats(2, 3)),
        {"x": floats(1, 1, 3, 4)},
    ),
    ("operand-shapes", one_op("reshape", IMAGE, shape=[1, 1, 2, -1]), {"x": IMAGE}),
    ("operand-shapes", one_op("split", IMAGE, axis=2, num_splits=2), {"x": IMAGE}),
    ("operand-shapes", layers(IMAGE, ("softmaxND", {"axis": 4})), {"x": IMAGE}),
    ("operand-shapes", layers(IMAGE, ("reverse", {"reverseDim": [True]})), {"x": IMAGE}),
    (
        "operand-values",
        one_op("slice_by_index", floats(2), begin=[0], end=[2], stride=[0]),
        {"x": floats(2)},
    ),
    ("index-range", one_op("gather", IMAGE, indices=[3], axis=-1), {"x": IMAGE}),
    ("index-range", one_op("gather", IMAGE, 17, indices=[-1], validate_indices=True), {"x": IMAGE}),
    ("declared-type", lambda p: program(p, {"x": IMAGE}, op("relu", WHOLE, x=X)), {"x": IMAGE}),
    (
        "declared-type",
        lambda p: program(p, {"x": IMAGE}, op("pad", IMAGE, x=X, pad=[1, 0])),
        {"x": IMAGE},
    ),
    ("input-names", one_op("relu", IMAGE), {}),
    ("input-names", one_op("relu", IMAGE), {"x": IMAGE, "z": IMAGE}),
    ("input-shape", one_op("relu", IMAGE), {"x": IMAGE[0]}),
    ("input-shape", one_op("relu", IMAGE, flexible=True), {"x": floats(1, 1, 3, 10)}),
    ("input-type", one_op("relu", IMAGE), {"x": IMAGE * 1j}),
    ("input-type", one_op("relu", IMAGE), {"x": IMAGE.astype(np.int64)}),
    ("input-type", one_op("relu", IMAGE), {"x": IMAGE > 1}),
]


@pytest.mark.parametrize(("rule", "write"), AT_LOAD)
def test_refused_at_load(path, rule, write):
    with pytest.raises(ModelRefused, match=rf"\[{rule}, {RULES[rule].kind}: "):
        load(write(path))


@pytest.mark.parametrize(("rule", "write", "inputs"), AT_PREDICT)
def test_refused_at_predict(path, rule, write, inputs):
    model = load(write(path))
    with pytest.raises(ModelRefused, match=rf"\[{rule}, {RULES[rule].kind}: "):
        model.predict(inputs)


def test_every_rule_is_tested_and_in_the_manual():
    assert {case[0] for case in AT_LOAD + AT_PREDICT} == RULES.keys()
    manual = (Path(__file__).parents[2] / "docs/reference-rules.md").read_text()
    rows = {line.split("`")[1]: line for line in manual.splitlines() if line.startswith("| `")}
    for name, rule in RULES.items():
        assert f"| {rule.kind} |" in rows[name]


@pytest.mark.parametrize(
    ("mode", "amounts", "shape"),
    [
        ("reflect", [0, 0, 0, 0, 0, 0, 0, 0, 1, 1], (1, 2, 3, 3, 5)),
        ("reflect", [0, 0, 0, 0, 0, 0, 2, 2, 2, 2], (1, 2, 3, 7, 7)),
        ("replicate", [0, 0, 0, 0, 0, 0, 3, 3, 3, 3], (1, 2, 3, 9, 9)),
        ("constant", [9, 0, 0, 9, 1, 1, 0, 0, 0, 0], (10, 11, 5, 3, 3)),
    ],
)
def test_pads_at_the_limit_run(path, mode, amounts, shape):
    model = load(one_op("pad", VOLUME, pad=amounts, mode=mode)(path))
    assert model.predict({"x": VOLUME})["y"].shape == shape


@pytest.mark.parametrize(
    ("x", "z", "size"),
    [
        (enumerated(2, 3), {}, 2),
        (enumerated(2, 3), between(2, 2), 2),
        (enumerated(2, 3), enumerated(2, 4), 4),
        (enumerated(2, 3, 3), enumerated(2, 4, 2), 2),
        (between(1, 4), between(1, 9), 9),
        (between(1, 4), {}, 2),
    ],
)
def test_inputs_that_are_flexible_in_one_way_run(path, x, z, size):
    model = load(with_shapes(path, x=x, z=z))
    assert model.predict({"x": floats(3), "z": floats(size)})["y"].tolist() == [1, 2, 3]


def test_a_later_opset_allows_more(path):
    assert load(through("int16", "transpose", 17)(path)).predict({"x": WHOLE})["y"][0, 0, 0, 1] == 4
    assert load(without_inputs(9)(path)).predict({})["y"].tolist() == [1, 1]
    with pytest.raises(UnsupportedOp, match="opset CoreML12"):
        load(one_op("relu", IMAGE, 22)(path))


def test_all_missing_ops_are_named(path):
    ops = op("zeta", IMAGE, "a", x=X), op("alpha", IMAGE, "b", x=X), op("relu", IMAGE, x=X, new=1)
    with pytest.raises(UnsupportedOp) as caught:
        load(program(path, {"x": IMAGE}, *ops))
    assert caught.value.ops == ("alpha", "relu (input new)", "zeta")
    assert pickle.loads(pickle.dumps(caught.value)).ops == caught.value.ops
    with pytest.raises(UnsupportedOp) as caught:
        load(network(path, {"x": IMAGE}, ("randomNormalLike", {}), ("custom", {})))
    assert caught.value.ops == ("custom", "randomNormalLike")


def test_a_refusal_wins_over_an_earlier_missing_op(path):
    ops = op("zeta", IMAGE, "a", x=X), op("pad", IMAGE, x=Name("a"), pad=[-1, 1])
    with pytest.raises(ModelRefused):
        load(program(path, {"x": IMAGE}, *ops))
    with pytest.raises(ModelRefused):
        load(network(path, {"x": IMAGE}, ("custom", {}), ("padding", {})))


def dynamic_pad(path, x, mode):
    inputs = {"x": x, "n": np.array([1, 0] * x.ndim, np.int32)}
    padded = op("pad", (x.dtype, [None] * x.ndim), x=X, pad=Name("n"), mode=mode)
    return load(program(path, inputs, padded)).predict(inputs)["y"]


def test_dynamic_amounts_give_numbers_only_for_a_constant_pad(path):
    assert dynamic_pad(path, floats(2), "constant").tolist() == [0, 1, 2]
    assert dynamic_pad(path, floats(1, 1), "constant").tolist() == [[0, 0], [0, 1]]
    for mode in "reflect", "replicate":
        with pytest.raises(UnsupportedOp, match="dynamic amounts"):
            dynamic_pad(path, floats(2), mode)


def test_undocumented_results_give_no_numbers(path):
    x = floats(3)
    argmax = load(network(path, {"x": x}, ("argMax", {})))
    assert argmax.predict({"x": x})["y"].tolist() == [2]
    with pytest.raises(UnsupportedOp, match="ties"):
        argmax.predict({"x": np.ones(3)})
    with pytest.raises(UnsupportedOp, match="an empty axis"):
        load(one_op("reduce_max", floats(0), rank=0)(path)).predict({"x": floats(0)})
