"""What every report says, as plain text and rows."""

import shlex
from collections import Counter
from dataclasses import dataclass

from coreml_workspace.ab.results import CELLS, Results, cell, exit_status, function_of
from coreml_workspace.ab.verdicts import FAILED, NUMERIC, VERDICTS, Case, is_bad

EVIDENCE = {
    "coreml": "on Core ML's numbers",
    "reference": "on the reference runtime's numbers",
    "converted": "made a model but compared no number",
    "none": "made no model",
}
SOURCES = {"sdist": "the release's sdist", "submodule": "the submodule"}
NATIVE = {"wheel": "from the release's wheel", "cmake": "built with CMake"}
Table = list[list[str]]


def headline(results: Results) -> str:
    if not results["valid"]:
        return "INVALID: this run proves nothing"
    counts = results["counts"]
    parts = [
        f"{counts[verdict]} {verdict.replace('-', ' ')}"
        for verdict in VERDICTS
        if counts.get(verdict) or verdict in ("fixed", "regressed")
    ]
    shard = results["selection"]["shard"]
    scope = f" (shard {shard[0]}/{shard[1]} only)" if shard else ""
    return f"{'BAD' if exit_status(results) else 'GOOD'}{scope}: {', '.join(parts)}"


def provenance(results: Results) -> list[str]:
    pin, environment = results["pin"], results["environment"]
    packages = environment["packages"]
    versions = [f"{name} {packages[name]}" for name in ("torch", "numpy") if name in packages]
    lines = [
        f"coremltools {pin['version']} ({pin['commit'][:8]}) from {SOURCES[pin['source']]}, "
        f"native libraries {NATIVE[pin['native']]}",
        ", ".join([*versions, f"Python {environment['python']}", environment["platform"]]),
    ]
    for side, label in (("base", "main"), ("patched", "patched")):
        tree = results["trees"].get(side, {})
        if tree.get("imported"):
            cached = "; results are cached" if tree["cached"] else ""
            lines.append(f"{label}: tree {tree['id'][:8]}, imported {tree['imported']}{cached}")
    return lines


def matrix(cases: list[Case]) -> Table:
    """A row a cell. `main` and `patched` are the cases that passed, of those that ran."""
    others = sorted({_label(cell(case)) for case in cases}, key=lambda row: (row[0] == "-", row))
    cells: dict[tuple[str, str], list[Case]] = {
        label: [] for label in (*map(_label, CELLS), *others)
    }
    for case in cases:
        cells[_label(cell(case))].append(case)
    rows = [["backend", "frontend", "main", "patched", "fixed", "regressed"]]
    for label, inside in cells.items():
        verdicts = Counter(case["verdict"] for case in inside)
        if inside:
            passes = [_passes(inside, "base"), _passes(inside, "patched")]
            rows.append([*label, *passes, str(verdicts["fixed"]), str(verdicts["regressed"])])
    return rows


def _label(each: tuple[str | None, ...]) -> tuple[str, str]:
    backend, precision, frontend = each
    if backend == "mlprogram" and precision:
        backend = f"{backend} {precision}"
    return backend or "-", frontend or "-"


def _passes(cases: list[Case], side: str) -> str:
    outcomes = Counter(case[side]["outcome"] for case in cases)
    return f"{outcomes['passed']}/{outcomes['passed'] + sum(outcomes[each] for each in FAILED)}"


def patch_rows(results: Results) -> Table:
    rows = [["patch", "stands alone", "fixed", "still passing"]]
    for row in results["each"]:
        counts = [str(row["counts"].get(verdict, 0)) for verdict in ("fixed", "still-passing")]
        rows.append([row["slug"], "yes" if row["stands_alone"] else "NO", *counts])
    return rows


def tables(results: Results) -> list[Table]:
    if not results["tests"]:
        return []
    return [matrix(results["tests"]), *([patch_rows(results)] if "each" in results else [])]


def evidence(cases: list[Case]) -> list[str]:
    passed = [case for case in cases if case["patched"]["outcome"] == "passed"]
    kinds = Counter(case["patched"]["evidence"] for case in passed)
    parts = [f"{kinds[kind]} {words}" for kind, words in EVIDENCE.items() if kinds[kind]]
    lines = [f"Of {len(passed)} passes on the patched tree: {', '.join(parts)}."] if passed else []
    if passed and not any(kinds[kind] for kind in NUMERIC):
        lines.append("No number was compared in this run.")
    elif blind := sum(
        case["verdict"] == "fixed" and case["patched"]["evidence"] not in NUMERIC for case in passed
    ):
        lines.append(f"{blind} of the fixed cases compared no number.")
    missing = Counter(op for case in cases for op in case["patched"].get("unsupported", ()))
    if missing:
        names = ", ".join(f"{op} ({count})" for op, count in missing.most_common())
        lines.append(f"The reference runtime lacks: {names}.")
    models = Counter(case.get("model") for case in cases)
    if models["same"] or models["differs"]:
        still = len(changed_models(cases))
        lines.append(
            f"{models['same']} cases emit the same model, {models['differs']} differ"
            + (f" ({still} of those already passed on main)." if models["differs"] else ".")
        )
    return lines


def changed_models(cases: list[Case]) -> list[Case]:
    """The surprising ones: a fix is expected to change its model."""
    return [c for c in cases if c.get("model") == "differs" and c["base"]["outcome"] == "passed"]


def complaints(results: Results) -> list[str]:
    return [*results["invalid"], *results["problems"]]


def disagreements(cases: list[Case]) -> list[str]:
    return [
        f"{short_id(case['id'])} on {label}: {line}"
        for case in cases
        for side, label in (("base", "main"), ("patched", "patched"))
        for line in case[side].get("disagreements", ())
    ]


@dataclass
class Failure:
    """The cases of one test that fail in one way."""

    title: str
    cause: str
    rerun: str
    bad: bool


def failures(results: Results) -> list[Failure]:
    groups: dict[tuple[str, str, str], list[Case]] = {}
    for case in results["tests"]:
        if is_bad(case) or case["verdict"] in ("flaky", "still-failing"):
            kind = cause(case).partition(":")[0]
            groups.setdefault((case["verdict"], function_of(case), kind), []).append(case)
    found = [
        Failure(
            title=f"{verdict}: {short_id(function)}, {len(cases)} case{'s' * (len(cases) > 1)}"
            + (
                "" if is_bad(cases[0]) or verdict == "flaky" else " (upstream's; fails on main too)"
            ),
            cause=cause(cases[0]),
            rerun=rerun(results, cases[0]),
            bad=is_bad(cases[0]),
        )
        for (verdict, function, _), cases in groups.items()
    ]
    return sorted(found, key=lambda failure: not failure.bad)


def rerun(results: Results, case: Case) -> str:
    alone = "each" in results
    words = ["--each", *case["patches"]] if alone else [case["id"]]
    return f"{results['rerun']} {' '.join(map(_quote, words))}"


def _quote(word: str) -> str:
    """Upstream's ids are full of single quotes, which shlex makes unreadable."""
    return f'"{word}"' if "'" in word and set(word).isdisjoint('"$`\\!') else shlex.quote(word)


def cause(case: Case) -> str:
    patched = case["patched"]
    if case["verdict"] == "lost":
        if patched["outcome"] == "passed":
            return "compared numbers on main, but none on the patched tree"
        return (
            f"{patched['outcome']} on the patched tree: {patched.get('message', 'not collected')}"
        )
    return str(patched.get("message") or f"on main: {case['base'].get('message')}")


def short_id(test_id: str) -> str:
    path, _, rest = test_id.partition("::")
    return rest if rest.startswith("Test") else f"{path.rpartition('/')[2]}::{rest}"
