"""Someone's fix against ours for the same fault, on the tests of both."""

from dataclasses import replace

from coreml_workspace.ab import comparison
from coreml_workspace.ab.execution.runner import Runner
from coreml_workspace.ab.results.document import Results
from coreml_workspace.ab.selection import changed_tests
from coreml_workspace.ab.selection.subject import Criteria, Subject


async def compare(runner: Runner, pair: list[Subject], criteria: Criteria) -> Results:
    """`pair` has the two sources with our tests, and then with theirs.

    Both add their tests at the same places, so the test files are not merged but run in turn.
    """
    with_ours, with_theirs = pair
    first = await comparison.compare(runner, with_theirs, criteria)
    ours = changed_tests.between(runner.sources, with_ours.base, with_ours.patched.id).to_run
    if criteria.names or not ours:
        return first
    second = await comparison.compare(runner, with_ours, replace(criteria, names=sorted(ours)))
    replaced = {case.id for case in second.tests}
    cases = [
        *(
            replace(c, patches=[with_theirs.label] * c.own)
            for c in first.tests
            if c.own or c.id not in replaced
        ),
        *(replace(case, patches=[with_ours.main_label]) for case in second.tests),
    ]
    reasons = [
        replace(r, text=f"the tests of {with_ours.main_label}") for r in second.selection.reasons
    ]
    return replace(
        first,
        seconds=round(first.seconds + second.seconds, 1),
        selection=replace(first.selection, reasons=[*first.selection.reasons, *reasons]),
        tests=sorted(cases, key=lambda case: case.id),
        invalid=[*first.invalid, *second.invalid],
        problems=[*first.problems, *second.problems],
        unproven=[*first.unproven, *second.unproven],
    )
