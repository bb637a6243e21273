"""Merge the results of `test --shard I/N` into one."""

from collections.abc import Iterable
from dataclasses import replace

from coreml_workspace.ab.results.cases import CaseResult, Outcome, Verdict
from coreml_workspace.ab.results.conclusion import conclude
from coreml_workspace.ab.results.document import ChangedCode, Results
from coreml_workspace.ab.results.verdicts import fails_worse


def merge(shards: list[Results]) -> Results:
    first = shards[0]
    numbers = [_place(shard)[0] for shard in shards]
    total = _place(first)[1]
    invalid = []
    for number in range(1, total + 1):
        if numbers.count(number) != 1:
            fault = "given twice" if number in numbers else "missing"
            invalid.append(f"shard {number}/{total} is {fault}: give each shard once")
    for number, shard in zip(numbers, shards, strict=True):
        invalid += [f"shard {number}: {reason}" for reason in shard.invalid]
        invalid += [
            f"shards {numbers[0]} and {number} differ in their {what}: run them again, alike"
            for what, value in _identity(shard).items()
            if value != _identity(first)[what]
        ]
    cases = sorted((case for shard in shards for case in shard.tests), key=lambda case: case.id)
    # Shards that have no digest counted only the cases that the patched tree has.
    counted = [c for c in cases if first.selection.digest or c.patched.outcome != Outcome.ABSENT]
    present = len(counted)
    if not invalid and present != first.selection.size:
        invalid.append(f"the shards hold {present} of {first.selection.size} cases")
    cached = {
        name for name in first.trees if not invalid and all(s.trees[name].cached for s in shards)
    }
    by_code = [] if invalid else zip(*(shard.changed_code for shard in shards), strict=True)
    merged = replace(
        first,
        selection=replace(first.selection, shard=None),
        trees={name: replace(tree, cached=name in cached) for name, tree in first.trees.items()},
        seconds=round(sum(shard.seconds for shard in shards), 1),
        tests=list(map(_rejudged, cases)),
        invalid=invalid,
        problems=_once(shard.problems for shard in shards),
        unproven=_once(shard.unproven for shard in shards),
        notes=_once(shard.notes for shard in shards),
        changed_code=[_together(parts) for parts in by_code],
        edited_tests=[edit for shard in shards for edit in shard.edited_tests],
    )
    return conclude(merged)


def _rejudged(case: CaseResult) -> CaseResult:
    """A stored shard may call a case still failing although its two sides show that it is worse."""
    is_worse = case.verdict == Verdict.STILL_FAILING and fails_worse(case.main, case.patched)
    return replace(case, verdict=Verdict.REGRESSED) if is_worse else case


def _place(shard: Results) -> tuple[int, int]:
    assert shard.selection.shard
    return shard.selection.shard


def _identity(shard: Results) -> dict[str, object]:
    return {
        "trees": {name: tree.id for name, tree in shard.trees.items()},
        "selection": replace(shard.selection, shard=(0, _place(shard)[1])),
        "changed code": [(code.path, code.name, code.hunks) for code in shard.changed_code],
        "environment": shard.environment,
        "runtime": shard.runtime,
    }


def _once(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(line for lines in lists for line in lines))


def _together(parts: tuple[ChangedCode, ...]) -> ChangedCode:
    return replace(
        parts[0],
        executed=sorted({line for part in parts for line in part.executed}),
        cases=sum(part.cases for part in parts),
        with_numbers=sum(part.with_numbers for part in parts),
    )
