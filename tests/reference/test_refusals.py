"""Every rule refuses a model that breaks it. What is unknown gives no numbers."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from coreml_reference import ModelRefused, UnsupportedOp, load, rules
from saved_models import Name, X, borders, feature, floats, network, op, program

RULES = {rule.name: rule for rule in vars(rules).values() if isinstance(rule, rules.Rule)}
IMAGE, VOLUME = floats(1, 1, 3, 3), floats(1, 2, 3, 3, 3)
WHOLE = IMAGE.astype(np.int32)


def one_op(kind, x, ios=15, flexible=False, **inputs):
    """The result's sizes are left open, so that only the rule in question can refuse it."""
    result = (x.dtype, [None] * x.ndim)
    return lambda path: program(
        path, {"x": x}, op(kind, result, **{"x": X, **inputs}), ios=ios, flexible=flexible
    )


def pool(x, **inputs):
    defaults = {"kernel_sizes": [2] * (x.ndim - 2) or [2], "pad_type": "custom"}
    return one_op("max_pool", x, **defaults | inputs)


def layers(x, *chain):
    return lambda path: network(path, {"x": x}, *chain)


def padding(mode, height, width):
    return "padding", {mode: {}, "paddingAmounts": borders(height, width)}


def stack_of_unequal_defaults(path):
    sizes = {"sizeRanges": [{"lowerBound": 1, "upperBound": 9}]}
    features = [feature("x", floats(4)), feature("z", floats(2), shapeRange=sizes)]
    return network(path, ["x", "z"], ("stack", {}), features=features)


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
]
AT_PREDICT = [
    (
        "layer-rank",
        layers(IMAGE, ("squeeze", {"axes": [0]}), ("pooling", {"valid": {}})),
        {"x": IMAGE},
    ),
    ("max-rank", layers(VOLUME, ("expandDims", {"axes": [0]})), {"x": VOLUME}),
    ("operand-shapes", one_op("add", IMAGE, y=[1.0, 2.0]), {"x": IMAGE}),
    ("operand-shapes", pool(IMAGE, kernel_sizes=[4, 4]), {"x": IMAGE}),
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
    manual = (Path(__file__).parents[2] / "docs/reference-runtime.md").read_text()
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
    ("write", "expected"),
    [
        (one_op("pad", floats(1, 2), pad=[2, 0], mode="reflect"), [np.nan, 2, 1, 2]),
        (layers(floats(1, 2), padding("replication", (0, 0), (0, 3))), [1, 2, 2, 2, np.nan]),
    ],
)
def test_a_wider_pad_runs_with_undefined_values_and_a_risk(path, write, expected):
    model = load(write(path))
    np.testing.assert_array_equal(model.predict({"x": floats(1, 2)})["y"], [expected])
    [risk] = model.risks
    assert "[pad-size: " in risk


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


def test_dynamic_amounts_give_numbers_only_for_a_constant_pad_of_rank_1(path):
    assert dynamic_pad(path, floats(2), "constant").tolist() == [0, 1, 2]
    for x, mode in (floats(2, 2), "constant"), (floats(2), "reflect"), (floats(2), "replicate"):
        with pytest.raises(UnsupportedOp, match="dynamic amounts"):
            dynamic_pad(path, x, mode)
    inputs = {"x": floats(2, 2), "n": floats(4)}
    with pytest.raises(UnsupportedOp, match="dynamic amounts"):
        load(network(path, inputs, ("constantPad", {}))).predict(inputs)


def test_undocumented_results_give_no_numbers(path):
    x = floats(3)
    remainder = load(one_op("mod", x, y=2.0)(path))
    assert remainder.predict({"x": x})["y"].tolist() == [1, 0, 1]
    with pytest.raises(UnsupportedOp, match="opposite signs"):
        remainder.predict({"x": -x})
    argmax = load(network(path, {"x": x}, ("argMax", {})))
    assert argmax.predict({"x": x})["y"].tolist() == [2]
    with pytest.raises(UnsupportedOp, match="ties"):
        argmax.predict({"x": np.ones(3)})
