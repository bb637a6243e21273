"""Results made by hand, for the tests of what judges and renders them."""

from coreml_workspace.ab import results, verdicts

PASSED = {"outcome": "passed", "evidence": "reference"}
FAILED = {"outcome": "failed", "evidence": "reference", "message": "AssertionError: off by 1"}
SKIPPED = {"outcome": "skipped", "evidence": "none", "message": "not today"}


def case(name, base=PASSED, patched=PASSED, cell=results.CELLS[0], own=False):
    test_id = f"coremltools/test/test_ops.py::TestOp::{name}"
    where = dict(zip(("backend", "precision", "frontend"), cell, strict=True))
    return verdicts.judge(test_id, where, [base], [patched], {test_id: ["fix"]} if own else {})


def full_matrix():
    return [case(f"test_all[{number}]", cell=cell) for number, cell in enumerate(results.CELLS)]


def conclude(cases, **selection):
    tree = {"id": "a" * 40, "imported": ".work/base/coremltools/__init__.py", "cached": False}
    header = {
        "pin": {"version": "9.0", "commit": "c" * 40, "source": "sdist", "native": "wheel"},
        "environment": {"python": "3.11.7", "platform": "linux", "packages": {"torch": "2.13.0"}},
        "trees": {"base": tree, "patched": tree},
        "selection": {"targets": ["t"], "keyword": "", "shard": None, "size": len(cases)}
        | {"whole_tests": True, "whole_matrix": True}
        | selection,
        "runtime": "auto",
        "seconds": 1.0,
        "rerun": "coreml-workspace test",
    }
    return results.conclude(header, cases, [], [])
