"""Whatever stops a command, the same command then ends in the same place."""

import itertools
import resource
import shutil
import signal
from pathlib import Path

import pytest

import fake_upstream
from coreml_workspace.locking import exclusive
from coreml_workspace.series import state
from fake_upstream import OPS
from sandbox import read, write

SCRIPT = str(Path(__file__).with_name("interrupted.py"))


def first_build(sandbox):
    for name in ("patched", "base", "native"):
        shutil.rmtree(sandbox.workspace.work / name)
    return ["build"]


def rebuild(sandbox):
    write(sandbox.root, {"patches/series": "", "patches/fix-pad.patch": None})
    return ["build"]


def set_aside(sandbox):
    sandbox.edit({"coremltools/mine.py": "precious = 1\n"})
    return [*rebuild(sandbox), "--set-aside"]


def save(sandbox):
    sandbox.git("reset", "--hard", "HEAD^")
    sandbox.commit("Fix pad", sandbox.with_result("pad", "x + x"), "--amend")
    sandbox.commit("Fix pool", sandbox.with_result("pool", "1"))
    return ["save"]


def import_(sandbox):
    sandbox.commit("Fix pool", sandbox.with_result("pool", "1"))
    write(sandbox.root, {"7.patch": sandbox.git("format-patch", "-1", "--stdout")})
    sandbox.git("reset", "--hard", "HEAD^")
    return ["import", "7.patch"]


def bump(sandbox):
    merged = fake_upstream.FILES[OPS].replace("x\n", "pad(x)\n").replace("pad(x)\n", "x\n", 2)
    fake_upstream.release(sandbox.downloads, "2.0", {OPS: merged})
    return ["bump", "2.0", "--commit", "2" * 40, "--no-test"]


def outcome(sandbox):
    return (
        sandbox.patches(),
        sandbox.sources(),
        read(sandbox.workspace.main),
        sandbox.workspace.config.read_text(),
        sandbox.git("status", "--porcelain"),
        sandbox.git("rev-parse", "HEAD", "pin", "saved"),
        state.read(sandbox.workspace),
        "precious" in sandbox.git("log", "--patch", "--glob=refs/backup"),
    )


@pytest.mark.parametrize(
    ("how", "scenario"),
    [
        *(("kill", scenario) for scenario in (first_build, set_aside, save, import_, bump)),
        ("ctrl-c", rebuild),
        ("full-disk", save),
    ],
)
def test_struck_at_every_step(sandbox, tmp_path, how, scenario):
    command = scenario(sandbox)
    undisturbed = sandbox.copy(tmp_path / "undisturbed")
    undisturbed.run(*command)
    expected = outcome(undisturbed)
    for step in itertools.count(1):
        struck = sandbox.copy(tmp_path / f"step {step}")
        process = struck.start(how, step, *command, launcher=[SCRIPT])
        output = process.communicate()[0]
        if process.returncode == 0:
            break
        assert process.returncode == (-signal.SIGKILL if how == "kill" else 2), output
        assert "Traceback" not in output
        struck.run(*command)
        assert outcome(struck) == expected, f"step {step}"
    assert step > 8


def kill_once_the_journal_is_written(sandbox, *command):
    for step in itertools.count(1):
        sandbox.cli("kill", step, *command, launcher=[SCRIPT], status=-signal.SIGKILL)
        if sandbox.workspace.journal.exists():
            return


def test_edits_made_after_a_kill_survive(sandbox):
    kill_once_the_journal_is_written(sandbox, *rebuild(sandbox))
    assert "interrupted" in sandbox.run("status")
    sandbox.edit({"setup.py": "# mine\n", **sandbox.with_result("pool", "'mine too'")})
    write(
        sandbox.patched, {".git/HEAD.lock": "", ".git/refs/tags/saved.lock": ""}
    )  # git's own kill
    sandbox.run("build")
    assert sandbox.git("status", "--porcelain") == " M setup.py\n"
    assert "'mine too'" in sandbox.git("log", "--patch", "--glob=refs/backup")


def test_patches_pulled_after_a_kill_survive(sandbox):
    pulled = {**sandbox.patches(), "fix-pad.patch": b"Someone else's version"}
    kill_once_the_journal_is_written(sandbox, *save(sandbox))
    write(sandbox.workspace.patches, pulled)
    assert "patches/ changed" in sandbox.run("save", status=2)
    assert sandbox.patches() == pulled


@pytest.mark.parametrize("scenario", [save, bump])
@pytest.mark.parametrize("size", [0, 700])
def test_a_disk_that_really_refuses_to_write(sandbox, scenario, size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command, before = scenario(sandbox), (sandbox.patches(), sandbox.sources())
    output = sandbox.cli(*command, status=2, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert output.splitlines()[-1].startswith("error: ")
    assert (sandbox.patches(), sandbox.sources()) == before
    sandbox.run(*command)
    assert sandbox.run("status").endswith("Unsaved: nothing\n")


def test_two_commands_at_once_take_turns(sandbox):
    command = import_(sandbox)
    with exclusive(sandbox.workspace.work / "lock"):
        processes = [sandbox.start(*command) for _ in range(2)]
        for process in processes:
            assert "Waiting for another command" in process.stdout.readline()
        assert "2 patches" in sandbox.run("status")
    added, repeated = sorted(process.communicate()[0] for process in processes)[::-1]
    assert "Added patches/fix-pool.patch" in added
    assert "already in the series" in repeated
    assert sandbox.patches()["series"] == b"fix-pad.patch\nfix-conv.patch\nfix-pool.patch\n"
