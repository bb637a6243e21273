"""Cases for graph passes. The faults are planted, so that no test leans on one of upstream's."""

import itertools
import runpy

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil.ops.defs.iOS15 import activation
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

from coreml_conformance import ConformanceError, Kind, PassCase, parse
from coreml_conformance.emitting import findings
from coreml_conformance.generating.passes import listing, registry, templates
from coreml_conformance.generating.passes.edits import edits
from coreml_conformance.judgement import DECLINED
from coreml_conformance.judging.passes.graphs import Graph
from coreml_conformance.judging.passes.judge import judge_graph, judge_pass
from coreml_conformance.running import run, shrink
from coreml_workspace.ab.selection.passes import LEAST, telling

DEFS = "coremltools/converters/mil/mil/passes/defs"
PLANTED = "common::fuse_leaky_relu"
START = PassCase(PLANTED, "TestLeakyReluFusion.test_valid_leaky_relu_pattern:0")


@pytest.fixture
def plant(monkeypatch):
    """Make the pass replace each op of one type by what `build` makes of it."""

    def planted(op_type, build):
        def apply(self, prog):
            with prog.functions["main"] as block:
                for op in block.find_ops(op_type=op_type):
                    if new := build(op):
                        block.replace_uses_of_var_after_op(
                            op, op.outputs[0], new, no_check_var_types=True
                        )
                        block.remove_ops([op])

        monkeypatch.setattr(PASS_REGISTRY.passes[PLANTED], "apply", apply)

    return planted


def halving():
    @mb.program([mb.TensorSpec((2, 3, 4))], opset_version=ct.target.iOS17)
    def prog(x):
        return mb.real_div(x=x, y=2.0)

    return prog


def test_a_tiny_constant_is_judged_as_a_conversion_would_fold_it():
    @mb.program([mb.TensorSpec((2,))])
    def prog(x):
        return mb.pow(x=x, y=1e-10)

    assert judge_pass("common::add_fp16_cast", prog, [np.float32([0, 1])]).kind == Kind.RIGHT


def test_a_constant_that_is_folded_in_fp16_gets_its_tolerance():
    @mb.program([mb.TensorSpec((2,))])
    def prog(x):
        return mb.log(x=np.float32([0.6, 3.3]))

    assert judge_pass("common::add_fp16_cast", prog, [np.float32([0, 1])]).kind == Kind.RIGHT


def through_fp16(op):
    half = mb.mul(x=mb.cast(x=op.x, dtype="fp16", before_op=op), y=np.float16(0.5), before_op=op)
    return mb.cast(x=half, dtype="fp32", before_op=op)


@pytest.mark.parametrize(
    ("build", "kind", "aspect"),
    [
        (lambda op: mb.mul(x=op.x, y=0.5, before_op=op), Kind.RIGHT, ""),
        (through_fp16, Kind.RIGHT, ""),
        (lambda op: mb.mul(x=op.x, y=0.501, before_op=op), Kind.WRONG, "values"),
        (lambda op: mb.transpose(x=op.x, perm=[2, 1, 0], before_op=op), Kind.WRONG, "shape"),
        (lambda op: mb.cast(x=op.x, dtype="int32", before_op=op), Kind.WRONG, "dtype"),
        (lambda op: mb.pad(x=op.x, pad=[1] * 6, mode="reflect", before_op=op), Kind.REFUSED, ""),
        (lambda op: mb.mul(x=op.x, y="half", before_op=op), Kind.RAISES, ""),
    ],
)
def test_a_rewrite_is_judged_by_the_program_before_it(plant, build, kind, aspect):
    plant("real_div", build)
    judgement = judge_pass(PLANTED, halving(), [np.linspace(-3.1, 3.1, 24).reshape(2, 3, 4)])
    assert (judgement.kind, judgement.aspect) == (kind, aspect)
    assert judgement != DECLINED


SIGNED = np.float32([-2, -1, 1, 4])


@pytest.mark.parametrize("other", [-1e4, np.inf, np.nan])
def test_an_infinity_must_stay(plant, other):
    @mb.program([mb.TensorSpec((4,))])
    def prog(x):
        return mb.select(cond=SIGNED < 0, a=-np.inf, b=x)

    plant("select", lambda op: mb.select(cond=op.cond, a=other, b=op.b, before_op=op))
    assert judge_pass(PLANTED, prog, [SIGNED]).aspect == "values"


def test_a_nan_under_a_mask_excuses_nothing(plant):
    @mb.program([mb.TensorSpec((4,))])
    def prog(x):
        return mb.select(cond=SIGNED < 0, a=0.0, b=mb.sqrt(x=x))

    plant("select", lambda op: mb.mul(x=op.b, y=np.float32(SIGNED > 0), before_op=op))
    assert judge_pass(PLANTED, prog, [SIGNED]).aspect == "values"


@pytest.mark.parametrize(("limit", "kind"), [(1.5, Kind.INVALID), (0.5, Kind.WRONG)])
def test_a_hidden_nan_excuses_only_the_elements_that_it_reaches(plant, limit, kind):
    @mb.program([mb.TensorSpec((4,))])
    def prog(x):
        return mb.greater(x=mb.sqrt(x=x), y=1.5)

    def not_at_most(op):
        return mb.logical_not(x=mb.less_equal(x=op.x, y=limit, before_op=op), before_op=op)

    plant("greater", not_at_most)
    assert judge_pass(PLANTED, prog, [SIGNED]).kind == kind


def test_an_overflow_excuses_only_the_elements_that_it_reaches(plant):
    @mb.program([mb.TensorSpec((4,))], opset_version=ct.target.iOS17)
    def prog(x):
        return mb.tanh(x=mb.mul(x=x, y=np.float32([1, 1, 1, 6e4])))

    plant("tanh", through_fp16)
    assert judge_pass(PLANTED, prog, [SIGNED]).aspect == "values"


def test_a_loop_that_no_longer_ends_is_wrong(monkeypatch):
    @mb.program([mb.TensorSpec((1,))])
    def prog(x):
        return mb.while_loop(
            _cond=lambda x: mb.less(x=x, y=3.0), _body=lambda x: mb.add(x=x, y=1.0), loop_vars=(x,)
        )

    def stand_still(self, prog):
        with (body := prog.functions["main"].find_ops(op_type="while_loop")[0].blocks[1]):
            add = body.outputs[0].op
            add.set_inputs(y=mb.const(val=0.0, before_op=add))

    monkeypatch.setattr(PASS_REGISTRY.passes[PLANTED], "apply", stand_still)
    assert judge_pass(PLANTED, prog, [np.float32([0])]).message == "a loop no longer ends"


def test_an_output_keeps_its_name(monkeypatch):
    def rename(self, prog):
        prog.functions["main"].outputs[0].set_name("other")

    monkeypatch.setattr(PASS_REGISTRY.passes[PLANTED], "apply", rename)
    assert judge_graph(PLANTED, Graph.of(halving())).aspect == "name"


def test_a_program_that_does_not_run_is_no_case():
    @mb.program([mb.TensorSpec((2, 3, 4))])
    def prog(x):
        return mb.pad(x=x, pad=[1] * 6, mode="reflect")

    assert judge_graph(PLANTED, Graph.of(prog)).kind == Kind.INVALID
    assert judge_graph(PLANTED, Graph.of(halving())) == DECLINED


def test_a_program_without_a_defined_result_is_no_case_even_if_declined():
    @mb.program([mb.TensorSpec((2,), ct.converters.mil.mil.types.int32)])
    def prog(x):
        return mb.one_hot(indices=x, one_hot_vector_size=3)

    assert judge_pass(PLANTED, prog, [np.int32([0, 2])]) == DECLINED
    assert judge_pass(PLANTED, prog, [np.int32([0, 7])]).kind == Kind.INVALID


def test_an_empty_argument_can_be_edited():
    @mb.program([mb.TensorSpec((2, 3))])
    def prog(x):
        return mb.pad(x=x, pad=np.zeros(0, np.int32))

    assert "pad_0.pad=longer" in dict(edits(Graph.of(prog)))


@pytest.mark.parametrize(("factor", "kind"), [(1e3, Kind.RIGHT), (6e4, Kind.INVALID)])
def test_a_result_beyond_fp16_is_no_fault_of_the_cast(factor, kind):
    @mb.program([mb.TensorSpec((8, 8))])
    def prog(x):
        return mb.mul(x=x, y=factor)

    assert judge_graph("common::add_fp16_cast", Graph.of(prog)).kind == kind


@pytest.mark.slow
def test_edits_find_a_dropped_guard_and_its_script_shows_it(plant, tmp_path, monkeypatch):
    def with_any_slope(op):
        product = next(each.op for each in (op.x, op.y) if each.op)
        x, slope = sorted([product.x, product.y], key=lambda each: each.val is not None)
        return mb.leaky_relu(x=x, alpha=slope.val, before_op=op)

    plant("maximum", with_any_slope)
    assert run(START).kind == Kind.RIGHT
    cases = [case for case, _ in itertools.islice(listing.rewrites([START]), 30)]
    assert all(parse(str(case)) == case for case in cases)
    wrong = {case: each for case in cases if (each := run(case)).aspect == "values"}
    example = shrink(findings.to_shrink(wrong, {})[0])
    assert (example.model.count(" > "), len(example.case.edits)) == (1, 1)
    compile(example.test, "test", "exec")

    (script := tmp_path / "finding.py").write_text(example.script)
    for status in (True, False):
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(script), run_name="__main__")
        assert stopped.value.code == status
        monkeypatch.undo()


def test_the_seed_alone_decides_the_programs():
    def listed(seed):
        return list(itertools.islice(listing.rewrites([START], seed), 12))

    assert listed(0) == listed(0) != listed(1)


@pytest.mark.parametrize("rest", ["TestNone.test:0/plain", f"{START.template}/mul_9=output"])
def test_an_id_that_names_no_program_is_invalid(rest):
    assert run(parse(f"{PLANTED}/{rest}")).kind == Kind.INVALID


@pytest.mark.slow
def test_a_pass_starts_from_the_programs_of_its_own_tests():
    starts = listing.unedited_cases([PLANTED])[PLANTED]
    assert START in starts
    assert all(templates.load(each.template).applied.__name__ in PLANTED for each in starts)


@pytest.mark.slow
def test_wrong_value_inference_shows_when_an_op_is_folded(monkeypatch):
    case = f"{listing.FOLDING}/iOS14.TestReLU.test_builder_to_backend_smoke:0/plain"
    assert run(case).kind == Kind.RIGHT
    monkeypatch.setattr(activation.relu, "value_inference", lambda op: op.x.val)
    assert run(case).kind == Kind.WRONG


def test_passes_are_found_by_name_and_by_the_code_that_they_use():
    assert registry.select(["fuse_leaky_relu"]) == [PLANTED]
    assert registry.NOT_JUDGED.keys() < set(registry.select([]))
    with pytest.raises(ConformanceError, match="try fuse_pad_conv"):
        registry.select(["fuse_pad_convs"])
    assert registry.using([(f"{DEFS}/optimize_activation.py", "fuse_leaky_relu")]) == [PLANTED]
    helped = registry.using([(f"{DEFS}/optimize_repeat_ops.py", "_TransposeOptimization")])
    assert "common::reduce_transposes" in helped
    assert PLANTED not in helped


def test_an_ab_takes_first_what_only_the_patched_pass_rewrites():
    agreed = {f"same-{n}": "a" for n in range(20)}
    main = agreed | {"idle": "", "now declined": "a", "now rewritten": "", "other result": "a"}
    patched = main | {"now declined": "", "now rewritten": "a", "other result": "b", "new": "a"}
    differing = ["now rewritten", "other result", "now declined"]
    assert telling(main, patched, 100) == [*differing, *list(agreed)[:LEAST]]


def test_reading_a_template_leaves_the_passes_options_as_they_were():
    templates.load.cache_clear()
    assert templates.load("TestConstDeduplication.test_str_should_not_be_deduplicated:0")
    assert PASS_REGISTRY["common::const_deduplication"].const_threshold == 100


@pytest.fixture
def unread():
    templates.load.cache_clear()
    yield
    templates.load.cache_clear()


def test_a_test_that_fails_before_its_pass_is_named(unread, monkeypatch):
    monkeypatch.setattr(mb, "program", None)
    assert "fails before its first pass: TypeError" in run(START).message
    with pytest.raises(ConformanceError, match="more: mend those tests"):
        listing.unedited_cases([PLANTED])


def test_an_error_in_reading_a_program_is_not_hidden(unread, monkeypatch):
    monkeypatch.setattr(Graph, "of", None)
    with pytest.raises(TypeError):
        templates.load(START.template)
