"""Run a patch's own tests as upstream's CI does: plain pytest, its versions, three frontends."""

import asyncio
import os
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from coreml_workspace import config
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.runner import Runner
from coreml_workspace.ab.execution.store import digest
from coreml_workspace.ab.results.document import Results
from coreml_workspace.ab.selection.subject import Subject
from coreml_workspace.environment import apple_ci, interpreter
from coreml_workspace.environment.interpreter import Interpreter
from coreml_workspace.output import count
from coreml_workspace.upstream import libraries, sources

_PYTEST = (
    *("-m", "pytest", "-q", "-c", os.devnull, "--rootdir=.", "--assert=plain", "--tb=short"),
    *("-p", "no:cacheprovider", "-p", "pytest_timeout", "-p", "coreml_reference.pytest_plugin"),
    # Upstream's tests drop that frontend without a word if it does not import. This stops pytest.
    *("-p", "executorch.exir", "--disable-warnings"),
)
# Otherwise that torch starts a pool of compilers when it is imported, which no test uses.
_VARIABLES = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}


async def check(runner: Runner, subject: Subject, results: Results) -> Results:
    """Add to the results of one patch alone how its tests fare. The venv must have been made."""
    if subject.uncompiled or subject.patched.native_id != runner.built.origin.native_id:
        why = "--apple-ci takes the release's native libraries, and this patch changes theirs"
        return replace(results, unproven=[*results.unproven, why])
    python = interpreter.probe(apple_ci.of(runner.workspace).python)
    tests = sorted({case.id.function for case in results.tests if case.own})
    if not tests:  # The run is not GOOD as it is, and pytest would take every test.
        return results
    log = runner.workspace.report / "apple-ci" / f"{subject.label}.log"
    options = [f"--coreml-runtime={runner.options.runtime}", f"--timeout={runner.options.timeout}"]
    options += [] if runner.options.tight_fp16 else ["--coreml-upstream-tolerance"]
    circumstances = [vars(python), apple_ci.PACKAGES, conditions.keyed_variables()]
    key = digest([*circumstances, conditions.tool_id(), subject.patched.native_id, options, tests])
    # Only a pass is stored: a failure needs its log, and may have the machine as its cause.
    status, outcomes = 0, runner.store.get(key, subject.patched.id)
    if not outcomes:
        status, outcomes = await _pytest(runner, subject, python, [*options, *tests], log)

    tally, where = Counter(outcomes.values()), f"see {os.path.relpath(log)}"
    said = f"With the versions of coremltools' CI ({_versions(python)}),"
    if failed := [name for name, outcome in outcomes.items() if outcome == "failed"]:
        first = failed[0].partition("::")[2]
        problem = f"{said} {count(len(failed), 'case')} failed, such as {first}: {where}"
        return replace(results, problems=[*results.problems, problem])
    if status or not tally["passed"]:
        cause = f"pytest ended with status {status}" if status else "every case was skipped"
        return replace(results, unproven=[*results.unproven, f"{said} {cause}: {where}"])
    runner.store.put(key, subject.patched.id, outcomes)
    with_executorch = sum(
        outcome == "passed" and "executorch" in name.lower().partition("[")[2]
        for name, outcome in outcomes.items()
    )
    summary = (
        f"{said} {count(tally['passed'], 'case')} of this change's tests passed, "
        f"{with_executorch} of them through ExecuTorch. Skipped or xfailed: {tally['skipped']}."
    )
    return replace(results, apple_ci={subject.label: summary})


def _versions(python: Interpreter) -> str:
    packages = f"torch {apple_ci.PACKAGES['torch']}, ExecuTorch {apple_ci.PACKAGES['executorch']}"
    if python.minor == apple_ci.PYTHON:
        return f"{packages}, Python {python.minor}"
    return f"{packages}, but Python {python.minor} in place of {apple_ci.PYTHON}"


async def _pytest(
    runner: Runner, subject: Subject, python: Interpreter, arguments: list[str], log: Path
) -> tuple[int, dict[str, str]]:
    """Return pytest's exit status, and the outcome of each case."""
    workspace, pin = runner.workspace, config.load(runner.workspace).pin
    tag = sources.released_tag(pin, python)
    native_id = sources.released(workspace, pin.version, tag, pin.wheels[tag])
    log.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="coreml-ci-") as scratch, log.open("wb") as output:
        tree, report = Path(scratch, "tree"), Path(scratch, "junit.xml")
        libraries.lay_out(workspace, native_id, subject.patched.id, tree)
        search_path = f"{tree}{os.pathsep}{conditions.link_packages(Path(scratch, 'tool'))}"
        places = {"PYTHONPATH": search_path, "TMPDIR": scratch}
        process = await asyncio.create_subprocess_exec(
            apple_ci.of(workspace).python,
            *(*_PYTEST, f"--junitxml={report}", *arguments),
            cwd=tree,
            env=conditions.variables() | _VARIABLES | places,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            status = await process.wait()
        except asyncio.CancelledError:
            process.kill()
            await process.wait()
            raise
        return status, _outcomes(report) if report.exists() else {}


def _outcomes(report: Path) -> dict[str, str]:
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        marks = {child.tag for child in case}
        name = f"{case.get('classname')}::{case.get('name')}"
        failed = not marks.isdisjoint({"failure", "error"})
        found[name] = "failed" if failed else "skipped" if "skipped" in marks else "passed"
    return found
