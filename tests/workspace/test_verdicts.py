import pytest

from ab_samples import FAILED, PASSED, SKIPPED, case, conclude, full_matrix
from coreml_workspace.ab import shards
from coreml_workspace.ab.results import CELLS, exit_status
from coreml_workspace.ab.verdicts import ABSENT, verdict

XFAILED = SKIPPED | {"outcome": "xfailed"}
CRASHED = {"outcome": "crashed", "evidence": "none"}
NO_MODEL = {"outcome": "passed", "evidence": "none"}
LACKS_OP = {"outcome": "passed", "evidence": "converted", "unsupported": ["lstm"]}


@pytest.mark.parametrize(
    ("base", "patched", "expected"),
    [
        ([FAILED, FAILED], [PASSED, PASSED], "fixed"),
        ([XFAILED], [PASSED], "fixed"),
        ([PASSED], [FAILED], "regressed"),
        ([PASSED], [CRASHED], "regressed"),
        ([SKIPPED], [FAILED], "regressed"),
        ([PASSED], [PASSED], "still-passing"),
        ([FAILED], [CRASHED], "still-failing"),
        ([PASSED], [SKIPPED], "lost"),
        ([PASSED], [XFAILED], "lost"),
        ([PASSED], [ABSENT], "lost"),
        ([PASSED], [NO_MODEL], "lost"),
        ([SKIPPED], [SKIPPED], "not-run"),
        ([FAILED], [SKIPPED], "not-run"),
        ([FAILED, PASSED], [PASSED, PASSED], "flaky"),
        ([PASSED, PASSED], [FAILED, PASSED], "flaky"),
        ([PASSED], [LACKS_OP], "still-passing"),
        ([FAILED], [LACKS_OP], "not-run"),
        ([FAILED | {"evidence": "none"}], [LACKS_OP], "fixed"),
    ],
)
def test_verdict(base, patched, expected):
    assert verdict(base, patched) == expected


@pytest.mark.parametrize(
    ("extra", "status"),
    [
        (case("test_a", FAILED, PASSED), 0),
        (case("test_a", FAILED, FAILED), 0),
        (case("test_a", FAILED, FAILED, own=True), 1),
        (case("test_a", SKIPPED, SKIPPED, own=True), 1),
        (case("test_a", PASSED, FAILED), 1),
        (case("test_a", PASSED, SKIPPED), 1),
    ],
)
def test_exit_status(extra, status):
    assert exit_status(conclude([*full_matrix(), extra])) == status


@pytest.mark.parametrize("filler", [SKIPPED, NO_MODEL])
def test_a_cell_without_a_real_case_is_invalid(filler):
    cases = [case("test_a", filler, filler, CELLS[0]), *full_matrix()[1:]]
    assert "mlprogram fp16 torchscript" in conclude(cases)["invalid"][0]
    assert conclude(cases, whole_matrix=False)["valid"]


@pytest.mark.parametrize(
    "cases", [[], [case("test_a", SKIPPED, SKIPPED)], [case("test_a", FAILED, FAILED)]]
)
def test_a_run_in_which_nothing_passes_is_never_green(cases):
    assert exit_status(conclude(cases, whole_matrix=False)) == 2


def test_models_are_compared_and_diffed():
    before, after = (PASSED | {"models": [f"input\n{op}\noutput"]} for op in ("pad", "concat"))
    assert case("test_a", before, before)["model"] == "same"
    assert case("test_a", FAILED, after)["model"] is None
    changed = case("test_a", before, after)
    assert changed["model"] == "differs"
    assert "-pad\n+concat" in changed["model_diff"]


def two_shards():
    cases = full_matrix()
    return [conclude(cases[number::2], shard=[number + 1, 2], size=6) for number in (0, 1)]


def test_shards_merge_into_the_whole():
    merged = shards.merge(two_shards())
    assert exit_status(merged) == 0
    assert merged["tests"] == full_matrix()


def test_shards_that_are_no_whole_are_invalid():
    first, second = two_shards()
    other_tree = second["trees"] | {"patched": {"id": "b" * 40, "cached": False}}
    for parts, reason in [
        ([first], "2/2 is missing"),
        ([first, first, second], "1/2 is given twice"),
        ([first, second | {"trees": other_tree}], "differ in their trees"),
        ([first, second | {"invalid": ["a worker died"]}], "shard 2: a worker died"),
        ([first, second | {"tests": second["tests"][1:]}], "hold 5 of 6"),
    ]:
        merged = shards.merge(parts)
        assert exit_status(merged) == 2
        assert reason in merged["invalid"][0]
