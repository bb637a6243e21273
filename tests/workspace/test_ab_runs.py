"""`test`, with real pytest processes on the fake upstream."""

import os
import shlex
import signal
import time

import pytest

from ab_sandbox import FILES, commit_fix, results, verdicts, with_test
from fake_upstream import OPS, TESTS
from sandbox import write


@pytest.fixture
def ws(make_sandbox):
    return make_sandbox(FILES)


def test_a_fix_fails_on_main_and_passes_patched(ws):
    commit_fix(ws)
    output = ws.run("test")
    assert "GOOD: 1 fixed, 0 regressed, 5 still passing" in output
    (fixed,) = (case for case in results(ws)["tests"] if case["verdict"] == "fixed")
    assert fixed["patches"] == ["fix-pad"]
    assert fixed["base"]["attempts"] == ["failed", "failed"]
    assert fixed["base"]["message"] == "AssertionError: assert ops.pad(1) == 2"
    for name, tree in results(ws)["trees"].items():
        assert tree["imported"] == f".work/{name}/coremltools/__init__.py"


def test_an_uncommitted_regression_is_red_and_its_command_reruns_it(ws):
    ws.edit(ws.with_result("pool", "min(x, 3)"))
    output = ws.run("test", status=1)
    (command,) = (line for line in output.splitlines() if "coreml-workspace test" in line)
    ws.run(*shlex.split(command)[1:], status=1)
    assert verdicts(ws) == {"test_pool[x=4]": "regressed"}


def test_a_test_that_the_source_makes_skip_is_lost(ws):
    ws.edit(ws.with_result("pad", "__import__('pytest').skip('later')"))
    assert "skipped on the patched tree: later" in ws.run("test", status=1)
    assert verdicts(ws)["test_zero"] == "lost"


def test_a_weakened_upstream_test_is_red_until_it_is_declared(ws):
    weakened = FILES[TESTS].replace("pad(0) == 0", "pad(0) < 5")
    ws.commit("Loosen", {TESTS: weakened} | ws.with_result("pad", "x + 1"))
    assert "`Changes-Test: TestPad::test_zero`" in ws.run("test", status=1)
    ws.git("commit", "--amend", "-m", "Loosen\n\nChanges-Test: TestPad::test_zero")
    ws.run("test")


def test_declaring_a_skip_does_not_make_it_green(ws):
    skipped = FILES[TESTS].replace("    def test_zero", "    @pytest.mark.skip\n    def test_zero")
    ws.commit("Skip\n\nChanges-Test: TestPad::test_zero", {TESTS: skipped})
    assert "test_zero is skipped or xfailed in every case" in ws.run("test", status=1)


@pytest.mark.parametrize("jobs", [2, 4])
def test_a_crash_and_a_hang_are_outcomes(ws, jobs):
    fault = "__import__('os')._exit(9) if x == 1 else __import__('time').sleep(60 * (x == 3)) or x"
    ws.edit(ws.with_result("pool", fault))
    ws.run("test", "--timeout", "2", "-j", jobs, status=1)
    outcomes = [case["patched"]["outcome"] for case in results(ws)["tests"]]
    assert outcomes == ["crashed", "passed", "timeout", "passed", "passed"]


SLOW_TAIL = """\
    @pytest.mark.parametrize("x", range(50))
    def test_many(self, x):
        assert ops.pad(1) == 2
        mark = MARKS / str(x)
        rerun = mark.exists()
        mark.touch()
        if rerun:
            (MARKS / "rerun").touch()
            if x == CRASH:
                os._exit(9)

    def test_lasts_until_a_rerun(self):
        while ops.pad(1) == 2 and not (MARKS / "rerun").exists():
            time.sleep(0.05)

"""


@pytest.mark.parametrize("crash", [None, 7])
def test_mains_core_takes_reruns_while_patched_is_busy(ws, tmp_path, crash):
    (marks := tmp_path / "marks").mkdir()
    header = f"import os, pathlib, time\nMARKS = pathlib.Path({str(marks)!r})\nCRASH = {crash}\n"
    tests = header + with_test(ws, SLOW_TAIL)[TESTS]
    ws.edit({TESTS: tests} | ws.with_result("pad", "2 * x"))
    ws.run("test", "-j", "2", "--timeout", "60", status=int(crash is not None))
    assert verdicts(ws)["test_lasts_until_a_rerun"] == "still-passing"
    attempts = {
        case["id"].rpartition("::")[2]: case["patched"].get("attempts")
        for case in results(ws)["tests"]
        if "test_many" in case["id"]
    }
    assert attempts == {
        f"test_many[x={x}]": ["passed", "crashed" if x == crash else "passed"] for x in range(50)
    }


def test_a_case_that_fails_once_is_flaky_not_regressed(ws, tmp_path):
    once = f"x if __import__('os').path.exists({str(tmp_path / 'seen')!r})"
    ws.edit(ws.with_result("pad", f"{once} else open({str(tmp_path / 'seen')!r}, 'w')"))
    ws.run("test", status=1)
    assert verdicts(ws)["test_zero"] == "flaky"


@pytest.mark.parametrize(
    ("edit", "arguments", "reason"),
    [
        ({}, ["-k", "nothing_like_it"], "the selection is empty"),
        ({}, ["-k", "a and ("], "pytest ended outside any test"),
        ({}, ["TestPad", "TestPad::test_typo"], "no test matches"),
        ({}, ["--runtime", "both"], "needs Core ML"),
        ({OPS: "raise RuntimeError('broken')"}, [], "could not be collected: RuntimeError: broken"),
        ({OPS: "import os; os._exit(0)"}, [], "pytest ended outside any test"),
        ({OPS: "import os; os._exit(0)"}, ["-j", "4"], "a worker died outside any test"),
    ],
)
def test_runs_that_prove_nothing_are_invalid(ws, edit, arguments, reason):
    ws.edit(edit)
    assert reason in ws.run("test", *arguments, status=2)
    assert results(ws)["valid"] is False


def test_importing_another_tree_is_invalid(ws):
    borrow = f"__path__.insert(0, {str(ws.workspace.main / 'coremltools')!r})\n"
    ws.edit({"coremltools/__init__.py": borrow})
    assert "not from the tree" in ws.run("test", status=2)


def test_an_edit_during_the_run_is_invalid(ws):
    ws.edit(ws.with_result("pad", "open(__file__, 'a').write('#') and x"))
    assert "files changed while the tests ran" in ws.run("test", status=2)


def test_selection(ws):
    write(ws.workspace.sweeps, {"test_sweep.py": "def test_sweep(): pass\n"})
    for arguments, expected in [
        (["TestOutsideTheSlices", "sweeps"], {"test_conv", "test_sweep"}),
        (["pad", "-k", "zero or base"], {"test_zero"}),
        ([f".work/patched/{TESTS}::TestPad::test_pool[x=2]"], {"test_pool[x=2]"}),
    ]:
        ws.run("test", *arguments)
        assert verdicts(ws).keys() == expected
    assert "did you mean TestPad?" in ws.refused("test", "TestPda")
    assert "no tests at" in ws.refused("test", "../elsewhere/test_x.py")


def test_a_sweep_must_pass_although_it_fails_on_main_too(ws):
    write(ws.workspace.sweeps, {"test_sweep.py": "def test_sweep(): assert 1 == 2\n"})
    ws.run("test", status=1)
    assert verdicts(ws)["test_sweep"] == "still-failing"


def test_a_syntax_error_in_a_test_gets_one_line(ws):
    ws.edit(with_test(ws, "    def test_(:\n"))
    assert f"{TESTS}, line 6, is not valid Python" in ws.refused("test")


def test_shards_merge(ws, tmp_path):
    commit_fix(ws)
    files = [tmp_path / f"{number}.json" for number in (1, 2)]
    for number, file in enumerate(files, 1):
        ws.run("test", "--shard", f"{number}/2")
        (ws.workspace.report / "results.json").rename(file)
    assert "GOOD: 1 fixed, 0 regressed, 5 still passing" in ws.run("merge", *files)
    assert "shard 2/2 is missing" in ws.run("merge", files[0], status=2)
    files[1].write_text('{"format": 1}')
    assert "not a whole results.json" in ws.refused("merge", *files)


def test_someones_patch_is_tested_without_touching_the_series(ws, tmp_path):
    ws.edit(with_test(ws) | ws.with_result("pad", "2 * x"))
    (tmp_path / "theirs.diff").write_text(ws.git("diff"))
    ws.edit(ws.with_result("pool", "'my unsaved work'"))
    before = ws.patches(), ws.sources()
    assert "GOOD: 1 fixed" in ws.run("test", "--patch", tmp_path / "theirs.diff")
    assert (ws.patches(), ws.sources()) == before


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_green_and_can_be_repeated(ws, tmp_path, sent):
    ws.run("test")
    flag = tmp_path / "started"
    wait = f"__import__('os').path.exists({str(flag)!r}) or open({str(flag)!r}, 'w') and "
    ws.edit(ws.with_result("pad", f"({wait} __import__('time').sleep(2), x)[1]"))
    # A shell's `&` starts pytest with SIGINT ignored, which the command would inherit.
    process = ws.start("test", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while not flag.exists() and process.poll() is None:
        time.sleep(0.02)
    os.kill(process.pid, sent)
    assert "Traceback" not in process.communicate()[0]
    assert not (ws.workspace.report / "results.json").exists()
    ws.run("test")
