"""Where Core ML is not torch, or not NumPy. Expected values are worked out by hand."""

import numpy as np
import pytest

from coreml_reference import ModelRefused, UnsupportedOp, load
from saved_models import (
    Name,
    X,
    borders,
    feature,
    floats,
    layer,
    network,
    op,
    program,
    save,
    stored,
)


def run_op(path, kind, x, expected, ios=15, **inputs):
    expected = np.asarray(expected, x.dtype)
    saved = program(path, {"x": x}, op(kind, expected, x=X, **inputs), ios=ios)
    np.testing.assert_array_equal(load(saved).predict({"x": x})["y"], expected)


def run_layer(path, kind, x, parameters):
    return load(network(path, {"x": x}, (kind, parameters))).predict({"x": x})["y"]


def test_max_pool_padding_never_wins(path):
    x, expected = -floats(1, 1, 1, 2), [-1, -1, -2]
    window = {"kernel_sizes": [1, 2], "pad_type": "custom", "pad": [0, 0, 1, 1]}
    run_op(path, "max_pool", x, [[[expected]]], **window)
    flat = {"kernelSize": [1, 2], "valid": {"paddingAmounts": borders((0, 0), (1, 1))}}
    assert run_layer(path, "pooling", x, flat).ravel().tolist() == expected
    cube = {f"{p}{a}": 1 for p in ("kernel", "stride") for a in ("Depth", "Height", "Width")}
    cube |= {"kernelWidth": 2, "customPaddingLeft": 1, "customPaddingRight": 1}
    assert run_layer(path, "pooling3d", x[None], cube).ravel().tolist() == expected


def test_ceil_mode_keeps_an_empty_last_window_without_padding(path):
    window = {"strides": [2], "pad_type": "custom", "ceil_mode": True}
    run_op(path, "max_pool", floats(1, 1, 4), [[[1, 3, -np.inf]]], kernel_sizes=[1], **window)
    run_op(path, "max_pool", floats(1, 1, 3), [[[1, 3]]], kernel_sizes=[2], pad=[1, 1], **window)


def test_the_formats_differ_when_only_the_other_axis_is_padded(path):
    x = floats(1, 1, 1, 4)
    window = {"kernel_sizes": [3, 1], "strides": [2, 2], "pad": [1, 1, 0, 0], "ceil_mode": True}
    run_op(path, "max_pool", x, [[[[1, 3, -np.inf]]]], pad_type="custom", **window)
    layer = {"kernelSize": [3, 1], "stride": [2, 2], "includeLastPixel": {"paddingAmounts": [1, 0]}}
    assert run_layer(path, "pooling", x, layer).tolist() == [[[[1, 3]]]]


@pytest.mark.parametrize(("exclude", "last"), [(False, 1.5), (True, 3)])
def test_an_average_counts_the_ceil_mode_overflow_as_padding(path, exclude, last):
    window = {"kernel_sizes": [2], "strides": [2], "pad_type": "valid", "ceil_mode": True}
    window["exclude_padding_from_average"] = exclude
    run_op(path, "avg_pool", floats(1, 1, 3), [[[1.5, last]]], **window)


def test_global_pooling_ignores_its_zero_stride(path):
    layer = {"type": "AVERAGE", "globalPooling": True, "stride": [0, 0], "valid": {}}
    assert run_layer(path, "pooling", floats(1, 2, 2, 2), layer).tolist() == [[[[2.5]], [[6.5]]]]


@pytest.mark.parametrize(
    ("through", "given", "expected"),
    [("fp16", [50257, 2991, 7], [50272, 2992, 7]), ("int16", [40000, -1, 7], [-25536, -1, 7])],
)
def test_a_narrow_type_loses_what_it_cannot_hold(path, through, given, expected):
    x = np.array(given, np.int32)
    narrow = op("cast", (through.replace("fp", "float"), [3]), "narrow", x=X, dtype=through)
    saved = program(path, {"x": x}, narrow, op("cast", x, x=Name("narrow"), dtype="int32"), ios=17)
    result = load(saved).predict({"x": x})["y"]
    assert (result.tolist(), result.dtype) == (expected, np.int32)


def test_each_fp16_op_rounds_its_result_and_the_output_is_widened(path):
    inputs = {"x": np.float16([2048]), "one": np.float16([1])}
    first = op("add", inputs["x"], "sum", x=X, y=Name("one"))
    saved = program(path, inputs, first, op("add", inputs["x"], x=Name("sum"), y=Name("one")))
    result = load(saved).predict(inputs)["y"]
    assert (result.tolist(), result.dtype) == ([2048], np.float32)


def test_from_ios_17_a_negative_index_gives_an_undefined_element(path):
    run_op(path, "gather", floats(3), [3, 1], indices=[-1, 0])
    unchecked = {"indices": [-1, 0, 3], "validate_indices": False}
    run_op(path, "gather", floats(3), [np.nan, 1, np.nan], ios=17, **unchecked)
    run_op(path, "gather_nd", floats(2, 2), [np.nan, 3], ios=17, indices=[[0, -1], [1, 0]])


def test_a_resize_to_the_same_size_keeps_an_infinity(path):
    x = np.float32([[[1, np.inf], [-np.inf, 2]]])
    run_op(path, "resize_bilinear", x, x, target_size_height=2, target_size_width=2)


def test_intermediates_come_in_the_order_computed(path):
    x = floats(2)
    ops = op("square", x, "a", x=X), op("add", x, x=Name("a"), y=1.0)
    steps = load(program(path, {"x": x}, *ops)).predict({"x": x}, intermediates=True)
    listed = [(step.op, step.name, step.value.tolist()) for step in steps]
    assert listed == [("square", "a", [1, 4]), ("add", "y", [2, 5])]
    model = load(network(path, {"x": x}, ("add", {"alpha": 1}), ("multiply", {"alpha": 3})))
    listed = [
        (*step[:2], step.value.tolist()) for step in model.predict({"x": x}, intermediates=True)
    ]
    assert listed == [("add", "layer1", [2, 3]), ("multiply", "y", [6, 9])]


def test_a_scalar_comes_back_with_one_axis(path):
    x = floats(2, 2)
    saved = program(path, {"x": x}, op("reduce_sum", (np.float32, []), x=X))
    assert load(saved).predict({"x": x})["y"].tolist() == [10]
    assert run_layer(path, "reduceSum", x, {"reduceAll": True}).tolist() == [10]


def test_a_network_holds_truth_as_floats(path):
    result = run_layer(path, "greaterThan", floats(3), {"alpha": 1.5})
    assert (result.tolist(), result.dtype) == ([0, 1, 1], np.float32)


def test_inputs_take_their_declared_type_and_are_not_shared_with_outputs(path):
    x = np.array([1, 2], np.int32)
    model = load(program(path, {"x": x}, op("identity", x, x=X)))
    assert model.predict({"x": [1.9, -2.9]})["y"].tolist() == [1, -2]
    assert not np.shares_memory(model.predict({"x": x})["y"], x)


@pytest.mark.parametrize(
    ("flexibility", "allowed", "refused", "words"),
    [
        (
            {"enumeratedShapes": {"shapes": [{"shape": [2]}, {"shape": [4]}]}},
            4,
            3,
            "Shape (3) was not in",
        ),
        (
            {"shapeRange": {"sizeRanges": [{"lowerBound": 2, "upperBound": 5}]}},
            5,
            6,
            "range (2..5)",
        ),
        (
            {"shapeRange": {"sizeRanges": [{"lowerBound": 2, "upperBound": -1}]}},
            1000,
            1,
            "Size (1) of",
        ),
    ],
)
def test_flexible_shapes(path, flexibility, allowed, refused, words):
    features = [feature("x", floats(2), **flexibility)]
    model = load(network(path, ["x"], ("getShape", {}), features=features))
    assert model.predict({"x": floats(allowed)})["y"].tolist() == [allowed]
    with pytest.raises(ModelRefused, match="input-shape") as caught:
        model.predict({"x": floats(refused)})
    assert words in str(caught.value)


def test_an_optional_input_takes_its_default(path):
    optional = feature("x", floats(2), floatDefaultValue=7)
    optional["type"]["isOptional"] = True
    model = load(network(path, ["x"], ("copy", {}), features=[optional, feature("z", floats(1))]))
    assert model.predict({"z": floats(1)})["y"].tolist() == [7, 7]


@pytest.mark.parametrize(
    ("kind", "expected"), [("max", [3, 2, 3]), ("min", [1, 2, 1]), ("average", [2, 2, 2])]
)
def test_layers_over_several_inputs(path, kind, expected):
    inputs = {"x": floats(3), "z": floats(3)[::-1]}
    assert load(network(path, inputs, (kind, {}))).predict(inputs)["y"].tolist() == expected


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("STRICT_ALIGN_ENDPOINTS_MODE", [0, 0.25, 0.5, 0.75, 1]),
        ("UPSAMPLE_MODE", [0, 0.4, 0.8, 1, 1]),
        ("ROI_ALIGN_MODE", [0.1, 0.3, 0.5, 0.7, 0.9]),
    ],
)
def test_resizing_samples_the_grids_in_apples_documentation(path, method, expected):
    layer = {"targetSize": [1, 5], "mode": {"samplingMethod": method}}
    result = run_layer(path, "resizeBilinear", floats(1, 1, 2) - 1, layer)
    np.testing.assert_allclose(result, [[expected]], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_mod_truncates_and_floor_div_floors(path, dtype):
    x, y = np.array([[-7, 7, -7, 7], [2, -2, -2, 2]], dtype)
    run_op(path, "mod", x, [-1, 1, -1, 1], y=y)
    run_op(path, "floor_div", x, [-4, -4, 3, 3], y=y)
    inputs = {"x": x, "z": y}
    remainder = load(network(path, inputs, ("modBroadcastable", {}))).predict(inputs)["y"]
    assert remainder.tolist() == [-1, 1, -1, 1]


def test_a_pad_past_its_axis_has_undefined_values_there(path):
    run_op(path, "pad", floats(1, 2), [[np.nan, 2, 1, 2]], pad=[2, 0], mode="reflect")
    wide = {"replication": {}, "paddingAmounts": borders((0, 0), (0, 3))}
    result = run_layer(path, "padding", floats(1, 2), wide)
    np.testing.assert_array_equal(result, [[1, 2, 2, 2, np.nan]])


def test_an_empty_batch_passes_through(path):
    empty = floats(0, 4, 2, 2)
    run_op(path, "pixel_shuffle", empty, floats(0, 1, 4, 4), upscale_factor=2)
    run_op(path, "conv", empty, floats(0, 3, 1, 1), weight=floats(3, 4, 2, 2))
    run_op(path, "flatten2d", empty, floats(0, 16))


ONE = stored(1)
UNIT_NORM = {
    "channels": 1,
    "gamma": ONE,
    "beta": stored(0),
    "mean": stored(0),
    "variance": stored(0),
}


@pytest.mark.parametrize(
    ("kind", "parameters", "x", "expected"),
    [
        ("unary", {"type": "INVERSE"}, [0], 1e6),
        ("unary", {"type": "RSQRT"}, [0], 1e3),
        ("l2normalize", {}, [1e-3], 0.5**0.5),
        ("mvn", {"normalizeVariance": True}, [1e-3, -1e-3], 0.5**0.5),
        ("reduce", {"mode": "LOGSUM"}, [0], np.log(1e-6)),
        ("batchnorm", UNIT_NORM, [1], 1e-5**-0.5),
    ],
)
def test_an_epsilon_of_0_means_the_default(path, kind, parameters, x, expected):
    result = run_layer(path, kind, np.float32([[x]]), parameters)
    np.testing.assert_allclose(result[0, 0, 0], expected, 1e-5)


def counting_loop(path, *early, inputs=(), below=None, **fields):
    """Adds 1 to x in each turn, and gives it back."""
    body = [layer("add", {"alpha": 1}, ["y"], ["next"]), layer("copy", {}, ["next"], ["y"])]
    if below:
        condition = [layer("lessThan", {"alpha": below}, ["y"], ["go"])]
        fields |= {"conditionVar": "go", "conditionNetwork": {"layers": condition}}
    loop = layer("loop", {"bodyNetwork": {"layers": [*early, *body]}, **fields}, inputs, [])
    x = np.float32([2])
    return load(network(path, {"x": x}, layer("copy", {}, ["x"], ["y"]), loop)).predict({"x": x})[
        "y"
    ]


def test_a_loop_ends_with_its_count_or_its_condition(path):
    assert counting_loop(path, below=9) == 9
    assert counting_loop(path, below=9, maxLoopIterations=3) == 5
    assert counting_loop(path, below=4, maxLoopIterations=3) == 4
    assert counting_loop(path, below=9, maxLoopIterations=3, inputs=["x"]) == 4
    stop = layer("branch", {"ifBranch": {"layers": [layer("loopBreak", {}, [], [])]}}, ["done"], [])
    done = layer("greaterThan", {"alpha": 5}, ["y"], ["done"])
    assert counting_loop(path, done, stop, maxLoopIterations=9) == 6


def test_a_squeezed_and_expanded_scalar_joins_vectors(path):
    chain = (
        ("squeeze", {"axes": [0]}),
        ("expandDims", {"axes": [0]}),
        ("concatND", {}, "layer2", "x"),
    )
    model = load(network(path, {"x": floats(1)}, *chain))
    assert model.predict({"x": floats(1)})["y"].tolist() == [1, 1]


IMAGE = floats(2, 2, 3)


@pytest.mark.parametrize(
    ("kind", "parameters", "expected"),
    [
        ("flatten", {"mode": "CHANNEL_LAST"}, IMAGE.transpose(1, 2, 0).reshape(12, 1, 1)),
        ("permute", {"axis": [0, 3, 1, 2]}, IMAGE.transpose(2, 0, 1)),
        ("reshape", {"targetShape": [3, 4, 1]}, IMAGE.reshape(3, 4, 1)),
        ("reduce", {"mode": "AVG", "axis": "HW"}, [[[3.5]], [[9.5]]]),
        ("sequenceRepeat", {"nRepetitions": 2}, [[IMAGE], [IMAGE]]),
    ],
)
def test_the_oldest_layers_see_five_axes(path, kind, parameters, expected):
    model = load(network(path, {"x": IMAGE}, (kind, parameters), arrayInputShapeMapping=0))
    np.testing.assert_array_equal(model.predict({"x": IMAGE})["y"], expected)


def test_a_networks_output_takes_its_declared_rank(path):
    spec = {
        "layers": [layer("expandDims", {"axes": [0]}, ["x"], ["y"])],
        "arrayInputShapeMapping": 1,
    }
    description = {"input": [feature("x", IMAGE)], "output": [feature("y", IMAGE)]}
    model = load(save(path, {"description": description, "neuralNetwork": spec}))
    assert model.predict({"x": IMAGE})["y"].shape == IMAGE.shape


def test_resize_takes_the_nearest_neighbour_only_where_it_is_known(path):
    options = {"resized_dims": np.uint32(1), "interpolation_mode": "NEAREST_NEIGHBOR"}
    run_op(path, "resize", floats(2), [1, 2, 2], ios=17, shape=[3], **options)
    with pytest.raises(UnsupportedOp, match="these sizes"):
        run_op(path, "resize", floats(2), floats(6), ios=17, shape=[6], **options)


def test_a_recurrent_layers_unset_activation_has_its_usual_constants(path):
    x = np.full((1, 1, 1, 1, 1), 0.5, np.float32)
    cell = {
        "inputVectorSize": 1,
        "outputVectorSize": 1,
        "weightMatrix": ONE,
        "recursionMatrix": ONE,
    }
    for kind, expected in ("linear", 1), ("scaledTanh", np.tanh(1)), ("sigmoidHard", 0.7):
        step = layer("simpleRecurrent", cell | {"activation": {kind: {}}}, ["x", "x"], ["y", "h"])
        np.testing.assert_allclose(
            load(network(path, {"x": x}, step)).predict({"x": x})["y"], expected, 1e-6
        )
