"""Images, classifiers, state and several functions, as the converter saves them."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from PIL import Image

from converted_models import convert_program
from coreml_reference import ModelRefused, load
from coreml_reference.cli import main
from coreml_reference.testing import upstream
from coreml_reference.testing.observation import Observation
from saved_models import X, floats, function, op, save

PIXELS = np.uint8([[[10, 20, 30], [40, 50, 60]]])
FORMATS = ["fp32", "neuralnetwork"]


@pytest.fixture
def plugin(monkeypatch):
    """coremltools' own MLModel then predicts with the reference."""
    seen = Observation()
    upstream.install(monkeypatch, "reference", lambda: seen)


@pytest.mark.parametrize("backend", FORMATS)
@pytest.mark.parametrize(
    ("layout", "expected"),
    [("RGB", [6, 21, 12, 27, 18, 33]), ("BGR", [16, 31, 12, 27, 8, 23])],
)
def test_an_image_is_ordered_scaled_and_shifted(tmp_path, backend, layout, expected):
    image = ct.ImageType("x", (1, 3, 1, 2), scale=0.5, bias=[1, 2, 3], color_layout=layout)
    saved = convert_program(
        lambda x: mb.relu(x=x), [(1, 3, 1, 2)], backend, tmp_path, inputs=[image]
    )
    model = load(saved)
    [result] = model.predict({"x": Image.fromarray(PIXELS)}).values()
    assert result.ravel().tolist() == expected
    with pytest.raises(ModelRefused, match="input-shape"):
        model.predict({"x": Image.new("RGB", (3, 1))})
    assert main(["check", str(saved)]) == 0


def test_an_image_comes_back_as_one(path):
    x = floats(1, 3, 1, 2)
    description, body = function({"x": x}, op("mul", x, x=X, y=5.0))
    for role, order in ("input", "RGB"), ("output", "BGR"):
        description[role][0]["type"] = {"imageType": {"width": 2, "height": 1, "colorSpace": order}}
    save(path, {"description": description, "mlProgram": {"functions": {"main": body}}})
    image = load(path).predict({"x": PIXELS})["y"]
    assert np.asarray(image).tolist() == [[[150, 100, 50, 255], [255, 250, 200, 255]]]


@pytest.mark.parametrize("backend", FORMATS)
@pytest.mark.parametrize("labels", [["cat", "dog"], [7, 9]])
def test_a_classifier_gives_a_label_and_a_dictionary(tmp_path, backend, labels):
    config = ct.ClassifierConfig(labels)
    saved = convert_program(
        lambda x: mb.relu(x=x), [(1, 2)], backend, tmp_path, classifier_config=config
    )
    outputs = load(saved).predict({"x": np.float32([[0.25, 0.75]])})
    assert outputs.pop("classLabel") == labels[1]
    assert list(outputs.values()) == [dict(zip(labels, [0.25, 0.75], strict=True))]


def test_a_state_lasts_between_predictions(tmp_path, plugin):
    def accumulate(x, total):
        return mb.coreml_update_state(
            state=total, value=mb.add(x=x, y=mb.read_state(input=total)), name="y"
        )

    specs = [mb.TensorSpec((2,), types.fp16), mb.StateTensorSpec((2,), types.fp16)]
    saved = convert_program(accumulate, specs, "fp16", tmp_path, ios=18)
    for model in load(saved), ct.models.MLModel(str(saved)):
        state, other = model.make_state(), model.make_state()
        results = [model.predict({"x": floats(2)}, s)["y"].tolist() for s in (state, state, other)]
        assert results == [[1, 2], [2, 4], [1, 2]]
        state.write_state("total", np.float32([10, 20]))
        model.predict({"x": floats(2)}, state)
        assert state.read_state("total").tolist() == [11, 22]
        with pytest.raises(ModelRefused, match="the state 'total' is missing"):
            model.predict({"x": floats(2)})
    assert main(["check", str(saved)]) == 0


def two_functions(path, second):
    parts = {"a": op("square", floats(2), x=X), "b": second}
    parts = {name: function({"x": floats(2)}, step, ios=18) for name, step in parts.items()}
    described = [{"name": name, **description} for name, (description, _) in parts.items()]
    program = {"functions": {name: body for name, (_, body) in parts.items()}}
    return save(
        path,
        {"description": {"functions": described, "defaultFunctionName": "a"}, "mlProgram": program},
    )


def test_each_function_is_its_own_model(path, plugin):
    two_functions(path, op("add", floats(2), x=X, y=5.0))
    assert load(path).functions == ["a", "b"]
    for name, expected in (None, [1, 4]), ("a", [1, 4]), ("b", [6, 7]):
        for model in load(path, name), ct.models.MLModel(str(path), function_name=name):
            assert model.predict({"x": floats(2)})["y"].tolist() == expected
    with pytest.raises(ModelRefused, match="no function 'c'"):
        load(path, "c")


def test_check_covers_every_function(path, capsys):
    assert main(["check", str(two_functions(path, op("pad", floats(1), x=X, pad=[-1, 0])))]) == 1
    assert "would refuse to load its function 'b'" in capsys.readouterr().out
    assert main(["check", str(two_functions(path, op("unheard_of", floats(2), x=X)))]) == 2
