"""The text of a pull request, from the patch's message and its measured A/B. Pure."""

import shlex

from coreml_workspace.ab.results import Results, function_of
from coreml_workspace.report import markdown, summary
from coreml_workspace.series.patch import Patch

RUNTIMES = {
    "coreml": "Core ML gave the numbers.",
    "reference": "This has not run on Core ML. The numbers come from a NumPy reference runtime "
    "that runs the saved model and enforces Core ML's known limits.",
}
LINKS = {"Fixes": "Fixes", "Overlaps": "Overlaps with the open pull request", "Related": "See also"}


def render(commits: list[Patch], measured: Results) -> str:
    """`commits` is the patch, after those that it depends on."""
    *dependencies, commit = commits
    blocks = [*_explanation(commit), *_tests(measured, on_top=bool(dependencies))]
    links = [
        f"- {words} {markdown.prose(url)}"
        for key, words in LINKS.items()
        for url in commit.trailers.get(key, [])
    ]
    if dependencies:
        subjects = markdown.bullets([dependency.subject for dependency in dependencies])
        blocks += ["## Builds on", "These commits come first on the branch:", subjects]
    if links:
        blocks += ["## Related", "\n".join(links)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _explanation(commit: Patch) -> list[str]:
    """By convention the message's first paragraph is the problem, and the rest is the fix."""
    problem, _, fix = commit.body.strip("\n").partition("\n\n")
    # An indented example belongs to the paragraph before it.
    while fix.startswith("    "):
        example, _, fix = fix.partition("\n\n")
        problem += f"\n\n{example}"
    problem_part = ["## Problem", markdown.prose(problem)] if problem else []
    return [*problem_part, "## Fix", markdown.prose(fix or commit.subject)]


def _tests(measured: Results, *, on_top: bool) -> list[str]:
    cases = measured["tests"]
    own = [case for case in cases if case["own"]]
    others = [case for case in cases if not case["own"]]
    main = "main with the commits below" if on_top else "main"
    blocks = [
        "## Tests",
        f"Cases passed of those run, for the tests of this change, on {main} and patched:",
        markdown.table(summary.matrix(own)),
    ]
    if others:
        passing = sum(case["patched"]["outcome"] == "passed" for case in others)
        blocks.append(
            f"Of the {len(others)} other cases in the same classes, {passing} pass and "
            f"{sum(case['verdict'] == 'regressed' for case in others)} regress."
        )
    kinds = {case["patched"]["evidence"] for case in cases}
    runtimes = [sentence for kind, sentence in RUNTIMES.items() if kind in kinds]
    notes = [*runtimes, *summary.evidence(cases), *summary.provenance(measured)[:2]]
    tests = sorted({function_of(case) for case in own})
    command = " \\\n  ".join(["INCLUDE_MIL_FP32_UNIT_TESTS=1 pytest", *map(shlex.quote, tests)])
    return [*blocks, markdown.bullets(notes), "On a Mac:", markdown.fenced(command, "sh")]
