"""The plugin, in real pytest runs over upstream's own test helpers."""

import json
import os
import subprocess
import sys

import pytest

RECORDER = """
import json

def pytest_runtest_logreport(report):
    if report.when == "call":
        entry = {"outcome": report.outcome, "text": report.longreprtext}
        entry |= getattr(report, "coreml", {})
        with open("reports.jsonl", "a") as file:
            print(json.dumps([report.nodeid.partition("::")[2], entry]), file=file)
"""
UPSTREAM_STYLE = """
import logging, random
import numpy as np, pytest, torch, torch.nn.functional as F
from coremltools.converters.mil import Builder as mb, testing_reqs
from coremltools.converters.mil.frontend.torch.test.testing_utils import TorchBaseTest, frontends
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.ops.tests.testing_utils import run_compare_builder

FP16 = ("mlprogram", "fp16")

def compare(model, expected=None, **options):
    x = torch.rand(1, 2, 3, 4, 5) * 2 - 1
    expected = expected and expected(x)
    TorchBaseTest.run_compare_torch(x, model, expected, input_as_shape=False, **options)

def filled(value):
    return torch.nn.ConstantPad2d(1, value)
"""
TRAPS = """
@pytest.mark.parametrize("frontend", frontends, ids=lambda f: f.name)
@pytest.mark.parametrize("backend", testing_reqs.backends, ids="-".join)
def test_right(backend, frontend):
    compare(filled(0.5), backend=backend, frontend=frontend)

@pytest.mark.parametrize("backend", testing_reqs.backends, ids="-".join)
def test_fill_off(backend):
    compare(filled(0.6), filled(0.5), backend=backend)

def test_fill_off_in_mil():
    x = np.ones(2, np.float32)
    run_compare_builder(
        lambda x: mb.pad(x=x, pad=[1, 0], constant_val=0.6), {"x": mb.placeholder(x.shape)},
        {"x": x}, (3, types.fp32), np.float32([0.5, 1, 1]),
        backend=testing_reqs.backends_internal[0],
    )

def test_zeros_before_max_pool():
    zeros = torch.nn.Sequential(torch.nn.ConstantPad3d(1, 0.0), torch.nn.MaxPool3d(2))
    compare(torch.nn.Sequential(torch.nn.Hardtanh(-0.2, 1.0), zeros),
            lambda x: F.max_pool3d(x.clamp(min=-0.2), 2, padding=1), backend=FP16)

def test_ill_conditioned():
    x = torch.tensor([[0.9003, 0.9037]])
    TorchBaseTest.run_compare_torch(x, torch.nn.GroupNorm(1, 2), input_as_shape=False, backend=FP16)

def test_refused():
    x = np.ones((2, 2, 2), np.float32)
    run_compare_builder(
        lambda x: mb.pad(x=x, pad=[1, 0, 0, 0, 0, 0], mode="reflect"),
        {"x": mb.placeholder(x.shape)}, {"x": x}, (3, 2, 2, types.fp32), np.ones((3, 2, 2)),
        backend=testing_reqs.backends_internal[0],
    )

def test_missing_op():
    class Noise(torch.nn.Module):
        def forward(self, x):
            return x + torch.rand(5)
    compare(Noise(), backend=FP16)

@pytest.mark.parametrize("turn", [1, 2])
def test_leaves_a_filter(turn):
    logger = logging.getLogger("coremltools")
    assert not logger.filters
    logger.addFilter(logging.Filter())

def test_early_return():
    return

@pytest.mark.parametrize("turn", [1, 2])
def test_generated_name(turn):
    program = mb.program([mb.TensorSpec((1,))])(lambda x: mb.relu(x=x))
    assert program.functions["main"].outputs[0].name == "relu_0"
"""
DRAWS = """
@pytest.mark.parametrize("name", "ab")
def test_draws(name):
    pytest.fail(f"drew {random.random()} {np.random.rand()} {torch.rand(1).item()}", pytrace=False)
"""
# A Mac, as far as the plugin can tell: Apple's proxy is there, and here it always answers zeros.
MAC = """
import numpy as np, coremltools as ct, coremltools.models.model as model

class Apple:
    def __init__(self, path, *options):
        self.outputs = ct.utils.load_spec(path).description.output

    def predict(self, inputs, state):
        return {o.name: np.zeros(o.type.multiArrayType.shape, np.float32) for o in self.outputs}

    @staticmethod
    def maximum_supported_specification_version():
        return 10

model._MLModelProxy = Apple
"""
ON_A_MAC = """
def test_agree():
    compare(torch.nn.Threshold(9.0, 0.0), backend=FP16)

def test_within_upstreams_tolerance():
    compare(torch.nn.Threshold(9.0, 0.3), backend=FP16)

def test_disagree():
    compare(filled(0.5), lambda x: filled(0)(x * 0), backend=FP16)
"""


# What pytest has gained since 7.1.2, which upstream pins.
OLD_PYTEST = """
import pytest
for name in "TerminalReporter", "Dir", "Directory", "FixtureDef", "TestShortLogReport":
    delattr(pytest, name)
"""


def run_pytest(folder, tests, *options, conftest=""):
    (folder / "conftest.py").write_text(conftest + RECORDER)
    (folder / "test_it.py").write_text(tests)
    reports = folder / "reports.jsonl"
    reports.write_text("")
    dropped = ("PYTEST_", "INCLUDE_MIL_FP32", "TORCH_FRONTENDS", "PYMIL_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "coreml_reference.pytest_plugin", *options],
        cwd=folder,
        env=env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    output = f"{done.stdout}{done.stderr}exit status {done.returncode}"
    return dict(map(json.loads, reports.read_text().splitlines())), output


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    tests = UPSTREAM_STYLE + TRAPS + DRAWS
    return run_pytest(tmp_path_factory.mktemp("linux"), tests, "--coreml-runtime=reference")


@pytest.fixture(scope="module")
def mac(tmp_path_factory):
    tests = UPSTREAM_STYLE + DRAWS.replace('"ab"', '"b"') + ON_A_MAC
    options = "--coreml-runtime=both", "--coreml-upstream-tolerance"
    return run_pytest(tmp_path_factory.mktemp("mac"), tests, *options, conftest=MAC)


def test_it_does_nothing_unless_asked(tmp_path):
    tests = "import sys\ndef test_it(): assert 'coremltools' not in sys.modules"
    reports, output = run_pytest(tmp_path, tests)
    assert reports == {"test_it": {"outcome": "passed", "text": ""}}
    assert "Core ML" not in output


@pytest.mark.parametrize("backend", ["mlprogram-fp16", "mlprogram-fp32", "neuralnetwork-fp32"])
def test_every_cell_compares_numbers(linux, backend):
    reports, _ = linux
    for frontend in "TORCHSCRIPT", "TORCHEXPORT":
        right = reports[f"test_right[{backend}-{frontend}]"]
        assert (right["outcome"], right["evidence"]) == ("passed", "reference")
        assert len(right["models"]) == len(right["sizes"]) == 1
        assert right["tolerances"] == [[0.5, 0.05] if "fp16" in backend else [1e-4, 1e-5]]
        assert (right["risks"], right["fault"]) == ([], None)
    wrong = reports[f"test_fill_off[{backend}]"]
    assert (wrong["outcome"], wrong["evidence"]) == ("failed", "reference")


@pytest.mark.parametrize(
    "name", ["test_fill_off[mlprogram-fp16]", "test_fill_off_in_mil", "test_zeros_before_max_pool"]
)
def test_fp16_faults_inside_upstreams_tolerance_are_caught(linux, name):
    assert "further off than fp16 explains" in linux[0][name]["text"]


def test_rounding_that_the_model_magnifies_is_no_fault(linux):
    report = linux[0]["test_ill_conditioned"]
    assert (report["outcome"], report["evidence"]) == ("passed", "reference")


def test_a_refused_model_fails_its_test(linux):
    assert linux[0]["test_refused"]["outcome"] == "failed"
    assert "pad-axes" in linux[0]["test_refused"]["text"]


def test_a_pass_without_numbers_says_so(linux):
    reports, output = linux
    missing = reports["test_missing_op"]
    assert (missing["outcome"], missing["evidence"]) == ("passed", "converted")
    assert missing["unsupported"] == ["random_uniform"]
    assert reports["test_early_return"]["evidence"] == "none"
    assert "ops that the reference lacks: random_uniform 1" in output
    assert "had no effect" not in output
    assert "12 of 14 tests that made a model got numbers" in output


def test_random_inputs_depend_on_the_test_alone(linux, mac):
    assert linux[0]["test_draws[b]"]["text"] == mac[0]["test_draws[b]"]["text"]
    draws = [set(linux[0][f"test_draws[{name}]"]["text"].split()) for name in "ab"]
    assert draws[0] & draws[1] == {"drew"}


@pytest.mark.parametrize("name", ["test_generated_name", "test_leaves_a_filter"])
def test_a_test_does_not_depend_on_the_one_before(linux, name):
    assert [linux[0][f"{name}[{turn}]"]["outcome"] for turn in "12"] == ["passed"] * 2


def test_with_both_runtimes_core_ml_decides_and_disagreements_are_listed(mac):
    reports, output = mac
    for name in "test_agree", "test_disagree":
        assert (reports[name]["outcome"], reports[name]["evidence"]) == ("passed", "coreml")
    assert reports["test_agree"]["disagreements"] == []
    assert "runtimes disagree: test_it.py::test_disagree: " in output


def test_a_sample_takes_equally_from_each_class_and_follows_its_seed(tmp_path):
    tests = "import pytest\n" + "".join(
        f"class Test{size}:\n"
        f"    @pytest.mark.parametrize('n', range({size}))\n"
        "    def test(self, n): pass\n"
        for size in (2, 20, 500)
    )
    first, again, other = (
        list(run_pytest(tmp_path, tests, "--coreml-sample=3", f"--coreml-sample-seed={seed}")[0])
        for seed in (1, 1, 2)
    )
    classes = [name.partition("::")[0] for name in first]
    assert classes == ["Test2"] * 2 + ["Test20"] * 3 + ["Test500"] * 3
    assert first == again != other
    assert "must be 1 or more" in run_pytest(tmp_path, tests, "--coreml-sample=0")[1]


def test_the_tight_check_has_an_off_switch(mac):
    assert mac[0]["test_within_upstreams_tolerance"]["outcome"] == "passed"


def test_it_needs_nothing_that_upstreams_pytest_lacks(tiny_upstream):
    _, output = run_pytest(
        tiny_upstream, "def test(): pass", "--coreml-reference", conftest=OLD_PYTEST
    )
    assert "Core ML evidence" in output
    assert output.endswith("exit status 0")


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n1"]])
def test_a_guard_that_had_no_effect_makes_the_run_invalid(tiny_upstream, options):
    (tiny_upstream / "coremltools/models/model.py").write_text("")
    _, output = run_pytest(tiny_upstream, "def test(): pass", "--coreml-reference", *options)
    assert "upstream's model proxy had no effect, so this run is invalid" in output
    assert output.endswith("exit status 2")


def test_a_fault_that_the_test_swallows_still_ends_the_run_without_a_verdict(tiny_upstream):
    # This coremltools has no model format, so reading any model fails.
    tests = "from coremltools.models import model\ndef test(): model._MLModelProxy(__file__)"
    _, output = run_pytest(tiny_upstream, tests, "--coreml-reference")
    assert "1 passed" in output
    assert "no verdict on test_it.py::test: the reference runtime failed" in output
    assert output.endswith("exit status 2")
