"""The document that becomes results.json: what makes it invalid, red or green. Pure."""

from collections import Counter
from typing import Any

from coreml_workspace.ab.verdicts import FAILED, VERDICTS, Case, is_bad

Results = dict[str, Any]

FORMAT = 1
BACKENDS = (("mlprogram", "fp16"), ("mlprogram", "fp32"), ("neuralnetwork", "fp32"))
FRONTENDS = ("torchscript", "torchexport")
CELLS = [(*backend, frontend) for backend in BACKENDS for frontend in FRONTENDS]


def conclude(
    header: Results, cases: list[Case], invalid: list[str], problems: list[str]
) -> Results:
    """`invalid` and `problems` hold what the cases alone cannot show."""
    # A shard is no whole: its merge gets these checks.
    if not invalid and not header["selection"]["shard"]:
        invalid = _proves_nothing(cases, header["selection"]["whole_matrix"])
        if header["selection"]["whole_tests"]:
            problems = [*problems, *_never_run(cases)]
    return assemble(header, cases, invalid, problems)


def assemble(
    header: Results, cases: list[Case], invalid: list[str], problems: list[str]
) -> Results:
    counts = Counter(case["verdict"] for case in cases)
    return {
        **header,
        "format": FORMAT,
        "valid": not invalid,
        "invalid": invalid,
        "problems": problems,
        "counts": {verdict: counts[verdict] for verdict in VERDICTS},
        "tests": cases,
    }


def exit_status(results: Results) -> int:
    if not results["valid"]:
        return 2
    return int(bool(results["problems"]) or any(map(is_bad, results["tests"])))


def cell(case: Case) -> tuple[Any, ...]:
    return case["backend"], case["precision"], case["frontend"]


def function_of(case: Case) -> str:
    return str(case["id"]).partition("[")[0]


def _ran(case: Case) -> bool:
    return case["patched"]["outcome"] in ("passed", *FAILED)


def _proves_nothing(cases: list[Case], whole_matrix: bool) -> list[str]:
    if not cases:
        return ["the selection is empty: check the names and -k"]
    if not any(is_bad(case) or case["patched"]["outcome"] == "passed" for case in cases):
        return ["every selected case is skipped, or fails on main too: select others"]
    if not (whole_matrix and any(cell(case) in CELLS for case in cases)):
        return []
    # A case that returns early passes, but fills no cell.
    filled = {cell(case) for case in cases if _tried_a_model(case)}
    return [
        f"no case ran in the cell {' '.join(each)}: select more, or narrow on purpose with -k"
        for each in CELLS
        if each not in filled
    ]


def _tried_a_model(case: Case) -> bool:
    sides = (case["base"], case["patched"])
    return any(
        side["outcome"] in FAILED or (side["outcome"] == "passed" and side["evidence"] != "none")
        for side in sides
    )


def _never_run(cases: list[Case]) -> list[str]:
    """A skip that a patch adds holds on both sides, so no verdict shows it."""
    own = [case for case in cases if case["own"] and case["verdict"] != "lost"]
    idle = {function_of(case) for case in own} - {function_of(c) for c in own if _ran(c)}
    return [f"{name} is skipped or xfailed in every case: make it run" for name in sorted(idle)]
