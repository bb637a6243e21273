"""Models from torch's samples: alone, varied, and beside other ops."""

import itertools
import sys

import pytest
import torch
from coremltools.converters.mil import Builder as mb

from coreml_conformance import ConformanceError, Kind, parse
from coreml_conformance.generating.samples import building, catalogue, listing, op_db, variations
from coreml_conformance.generating.samples.calls import Call
from coreml_conformance.generating.samples.entries import ENTRIES, Entry
from coreml_conformance.generating.samples.neighbours import neighbour_cases
from coreml_conformance.generating.samples.operands import Operand
from coreml_conformance.generating.samples.plausibility import InvalidSample
from coreml_conformance.generating.samples.snippets import Snippet
from coreml_conformance.running import run


def data(*shape, dtype=torch.float32, **roles):
    return Operand(torch.zeros(shape, dtype=dtype), **roles).patterned()


X = data(2, 3, 4, is_primary=True)
IDS = data(2, 3, dtype=torch.int32, is_primary=True)


@pytest.mark.parametrize(
    ("function", "args", "variation", "expected"),
    [
        ("sum", (X, 1, True), "defaults", "sum(x)"),
        ("transpose", (X, 0, 2), "negative-axes", "transpose(x, -3, -1)"),
        ("roll", (X, (1, 2), (0, 1)), "negative-offsets", "roll(x, (-1, -2), (0, 1))"),
        ("clamp", (X, -1.0, 2.2), "ints", "clamp(x, -1, 2)"),
        ("mul", (X, data(4)), "parameters", "mul(x, self.w)"),
        ("mul", (X, data(4, is_parameter=True)), "inputs", "mul(x, y)"),
        ("mul", (IDS, data(3, dtype=torch.int32)), "float-scalar", "mul(x, 1.5)"),
        ("mul", (X, data(4)), "one-scalar", "mul(x, 1)"),
        ("mul", (X, data(4)), "constants", "mul(self.w, self.w1)"),
        ("mul", (X, data(4)), "transposed", "mul(x.transpose(0, -1), y).transpose(0, -1)"),
        ("argmax", (X, 1), "flip-keepdim", "argmax(x, 1, keepdim=True)"),
    ],
)
def test_variations(function, args, variation, expected):
    varied = variations.vary(Call(f"torch.{function}", args, {}), variation)
    assert Snippet.of(varied).expression() == f"torch.{expected}"


def test_a_variation_that_changes_nothing_makes_no_model():
    call = Call("torch.abs", (IDS,), {})
    for variation in set(variations.names(call)) - {"plain", "constants", "transposed"}:
        with pytest.raises(InvalidSample, match="changes nothing"):
            variations.vary(call, variation)


@pytest.mark.parametrize(
    ("function", "args", "reason"),
    [
        ("nn.functional.layer_norm", (X, (4,), None, None, -0.5), "negative"),
        ("nn.functional.dropout", (X, 1.0), "training"),
        ("rand_like", (X,), "random"),
        ("sqrt", (X,), "NaN"),
        ("narrow", (X, 0, 0, 0), "0 elements"),
        ("reshape", (X, (1, 1, 1, 2, 3, 4)), "rank"),
        ("mm", (X, data(2)), "RuntimeError"),
    ],
)
def test_what_nobody_would_write_makes_no_model(function, args, reason):
    with pytest.raises(InvalidSample, match=reason):
        Snippet.of(Call(f"torch.{function}", args, {}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.int64, torch.bool])
@pytest.mark.parametrize("shape", [(), (3,), (4, 5)])
def test_an_operands_source_makes_its_value(shape, dtype):
    patterned = data(*shape, dtype=dtype)
    for operand in (patterned, patterned.with_value(patterned.value)):
        made = eval(operand.source())
        assert made.dtype == dtype
        assert torch.equal(made, operand.value)


def test_flexible_operands_grow_together():
    snippet = building.with_flexible_axes(Snippet.of(Call("torch.add", (X, data(1, 4)), {})))
    assert [tuple(tensor.shape) for tensor in snippet.runs()[1]] == [(5, 3, 7), (1, 7)]


def test_positions_are_asked_of_distinct_values_only():
    for case in itertools.islice(listing.op_cases("sort"), 20):
        for x, *_ in building.build(case).runs():
            assert case.dtype == "bool" or x.unique().numel() == x.numel()


@pytest.mark.parametrize(
    "sample", ["abs:9999", "topk:3:flip-sorted", "no_such_op:0", "abs:0:no-such", "randn_like:1"]
)
def test_an_id_without_a_model_is_invalid(sample):
    assert run(f"{sample}/float/fixed/trace-fp32").kind == Kind.INVALID


@pytest.mark.parametrize("capture", ["script", "frozen"])
def test_a_sample_can_be_scripted(capture):
    case = listing.survey_cases("nn.functional.linear")[0]
    assert run(f"{case.sample}/float/fixed/{capture}-fp32").kind == Kind.RIGHT


def test_the_survey_is_spread_over_saved_models_and_targets():
    ops = ["abs", "cos", "exp", "flip", "neg", "roll", "sin", "tanh", "tril", "triu", "sum", "mean"]
    cells = {case.cell for op in ops for case in listing.survey_cases(op)}
    assert {cell.capture for cell in cells} == {"trace", "saved"}
    assert len({cell.target for cell in cells}) > 2


def test_samples_do_not_depend_on_the_callers_seed_nor_change_it():
    def values(seed):
        catalogue._samples.cache_clear()
        catalogue.sample_call.cache_clear()
        state = torch.manual_seed(seed).get_state()
        x = building.build(parse("abs:0/float/fixed/trace-fp32")).runs()[0][0]
        assert torch.equal(state, torch.get_rng_state())
        return x

    assert torch.equal(values(1), values(2))


def test_importing_the_samples_leaves_settings_alone():
    from hypothesis import settings

    catalogue.ops()
    assert settings.get_current_profile_name() not in ("dev", "pytorch_ci")
    assert not torch.backends.flags_frozen()


def test_a_torch_without_samples_gets_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.testing._internal.common_methods_invocations", None)
    with pytest.raises(
        ConformanceError, match=r"^torch \S+ does not have its samples in .*default$"
    ):
        op_db.op_infos.__wrapped__()


def test_ops_are_found_by_any_name():
    assert catalogue.select("pad") == catalogue.select("nn.functional.pad")
    assert "nn.functional.pad@reflect" in catalogue.select("pad")
    assert catalogue.select("absolute") == ["abs"]
    with pytest.raises(ConformanceError, match="try argmax"):
        catalogue.select("argmaz")


def test_only_an_ops_entry_widens_its_tolerance(translate, monkeypatch):
    # One of torch's own tests allows an error of 0.05 here.
    translate("rsqrt", lambda x: mb.add(x=mb.rsqrt(x=x), y=0.04))
    assert run("rsqrt:0/float/fixed/trace-fp16").kind == Kind.WRONG
    monkeypatch.setitem(ENTRIES, "rsqrt", Entry(tolerance={"fp16": 0.05}))
    assert run("rsqrt:0/float/fixed/trace-fp16").kind == Kind.RIGHT


def test_special_values_meet_in_every_pair_that_torch_defines():
    call = Call("torch.div", (X, data(2, 3, 4)), {})
    x, y = Snippet.of(variations.vary(call, "paired-zeros")).runs()[0]
    pairs = set(zip(x.tolist(), y.tolist(), strict=True))
    assert {(1, 0), (0, -1), (2.5, 2.5)} < pairs
    assert (0, 0) not in pairs


def test_the_survey_reaches_every_mode():
    cases = listing.survey_cases("nn.functional.grid_sample")
    modes = {building.build(case).calls[0].kwargs["mode"] for case in cases}
    assert modes == {"bilinear", "nearest", "bicubic"}
    assert len(cases) <= 4


def test_a_short_prefix_of_the_samples_is_varied_valid_and_seeded():
    def first(seed):
        return list(itertools.islice(listing.sample_cases(["roll"], seed), 14))

    cases = first(0)
    assert cases == first(0) != first(1)
    assert {case.dtype for case in cases} == {"float", "int32", "bool"}
    assert {case.flexible for case in cases} == {True, False}
    assert {case.cell.capture for case in cases} == {"trace", "saved", "export"}
    assert len({case.cell.target for case in cases}) > 2
    assert {case.cell.backend for case in cases} == {"fp32", "fp16", "nn"}
    assert all(building.build(case) for case in cases)


@pytest.mark.parametrize(
    ("case_id", "valid_id", "reason"),
    [
        (
            "nn.functional.pad@circular:3+topk:0/int32/trace-fp32",
            "clone:0+topk:0/float/trace-fp32",
            "equal values",
        ),
        (
            "exp2:0+sort:55:defaults/bool/trace-fp32",
            "exp2:0+flip:0/bool/trace-fp32",
            "equal values",
        ),
        (
            "pow:2+nn.functional.pad@circular:2/int32/trace-nn",
            "pow:2+nn.functional.pad@circular:2/int32/trace-fp32",
            "fp32 of a neuralnetwork",
        ),
        (
            "nn.functional.max_pool2d:868+__rpow__:2:int-scalar/int32/export-fp32",
            "nn.functional.max_pool2d:868+add:2:int-scalar/int32/export-fp32",
            "overflows int32",
        ),
        (
            "unfold:1+slice_scatter:0/float/saved-fp16",
            "flip:0+slice_scatter:0/float/saved-fp16",
            "windows that overlap",
        ),
    ],
)
def test_a_case_that_no_converter_could_get_right_is_left_out(case_id, valid_id, reason):
    assert building.build(parse(valid_id))
    with pytest.raises(InvalidSample, match=reason):
        building.build(parse(case_id))


def test_neighbours_fit_each_other_in_both_orders():
    others = ["nn.functional.conv2d", "nn.functional.embedding", "unfold"]
    cases = list(neighbour_cases(["nn.functional.pad@constant"], others))
    met = {(case.first.name, case.second.name, case.dtype) for case in cases}
    pad = "nn.functional.pad"
    assert met >= {
        (pad, "nn.functional.conv2d", "float"),
        ("nn.functional.conv2d", pad, "float"),
        (pad, "nn.functional.embedding", "int32"),
        (pad, "unfold", "bool"),
    }
    assert all(building.build(case) for case in cases)


def test_each_op_starts_with_other_neighbours_and_can_keep_to_ints_and_bools():
    others = ["abs", "cos", "exp", "flip", "neg", "roll", "sin", "tanh"]

    def consumers(op):
        cases = list(itertools.islice(neighbour_cases([op], others, fed_ints_or_bools=True), 5))
        assert all(case.first.op == op and case.dtype != "float" for case in cases)
        return [case.second.op for case in cases]

    assert consumers("tril") != consumers("triu")


def test_an_op_may_feed_itself_with_the_same_operand():
    call = Call("torch.add", (data(2, 3, is_primary=True), data(2, 3)), {})
    assert Snippet.of(call, call).expression() == "torch.add(torch.add(x, y), y)"


def test_neighbours_see_what_an_ops_own_samples_cannot(translate):
    """A `neg` that gives ints where it gave floats breaks a consumer that takes only floats."""
    translate("sigmoid", lambda x: mb.sigmoid(x=x))
    case = next(
        case
        for case in neighbour_cases(["neg"], ["sigmoid"])
        if (case.first.op, case.dtype, case.cell.frontend) == ("neg", "int32", "torchscript")
    )
    translate("neg", lambda x: mb.mul(x=mb.cast(x=x, dtype="fp32"), y=-1.0))
    assert run(case).kind == Kind.RIGHT
    translate("neg", lambda x: mb.mul(x=x, y=-1))
    assert run(case).kind == Kind.RAISES


def test_a_call_whose_sizes_torch_does_not_check_is_not_resized():
    assert building.build(parse("_segment_reduce@lengths:14/float/fixed/trace-fp32"))
    with pytest.raises(InvalidSample, match="may crash"):
        building.build(parse("_segment_reduce@lengths:14/float/flexible/trace-fp32"))
