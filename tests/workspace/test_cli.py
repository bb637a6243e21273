import runpy

import nox.registry
import pytest

from coreml_workspace import __version__, environment
from coreml_workspace.cli import entry, nox_sessions
from coreml_workspace.cli.nox_arguments import SESSIONS, arguments_for
from sandbox import SCRIPTS, Sandbox


def test_a_command_works_from_any_subfolder_and_prints_plain_text(sandbox):
    output = sandbox.cli("status", cwd=sandbox.patched / "coremltools")
    assert "fix-pad" in output
    assert output.replace("\n", "").isprintable()


def test_outside_a_workspace_there_is_one_line(tmp_path):
    (line,) = Sandbox(tmp_path).cli("build", status=2).splitlines()
    assert "no workspace.toml" in line


def test_version(tmp_path):
    assert Sandbox(tmp_path).cli("--version") == f"coreml-workspace {__version__}\n"


def test_a_reader_that_leaves_early_causes_no_traceback(sandbox):
    process = sandbox.start("status")
    process.stdout.close()
    assert process.wait() == 2


@pytest.mark.parametrize("verb", entry.VERBS)
def test_the_help_has_examples(verb):
    assert f"coreml-workspace {verb}" in entry.parser_for(verb).description


def test_every_verb_is_a_nox_session():
    runpy.run_path(str(SCRIPTS.parent / "noxfile.py"))
    assert nox.registry.get().keys() == SESSIONS > entry.VERBS.keys()


@pytest.mark.parametrize(
    ("command_line", "shares"),
    [
        ("-s build -- --typo", {"build": ["--typo"]}),
        ("-s test -- build", {"test": ["build"]}),
        ("-- TestPad -k x", {"build": [], "test": ["TestPad", "-k", "x"]}),
        (
            "-s build test -- --torch 2.8.0 TestPad --set-aside",
            {"build": ["--torch=2.8.0", "--set-aside"], "test": ["TestPad"]},
        ),
        (
            "-s build test -- --with a TestPad --with b --no-executorch --python python3.12",
            {
                "build": ["--python=python3.12", "--no-executorch", "--with=a", "--with=b"],
                "test": ["TestPad"],
            },
        ),
        ("-s save test -- --each", {"save": [], "test": ["--each"]}),
    ],
)
def test_nox_sessions_share_out_the_arguments(command_line, shares):
    words = command_line.split()
    arguments = words[words.index("--") + 1 :]
    assert {name: arguments_for(name, words, arguments) for name in shares} == shares


def test_nox_installs_once_and_passes_the_exit_status_on(sandbox, monkeypatch):
    calls = []
    monkeypatch.setattr(environment, "pip", lambda _, *arguments: calls.append(arguments[-1]))
    for status in (1, 2):
        with pytest.raises(SystemExit) as stopped:
            nox_sessions.python(sandbox.root, "-c", f"raise SystemExit({status})")
        assert stopped.value.code == status
    assert calls == [f"tomlkit=={environment.versions_of('tool')['tomlkit']}", sandbox.root]


def test_build_installs_the_checks_so_that_check_voids_no_result(sandbox, monkeypatch):
    installed = []
    monkeypatch.setattr(environment, "pip", lambda _, *arguments: installed.extend(arguments))
    monkeypatch.setattr(nox_sessions, "python", lambda *_: None)
    nox_sessions.verb(sandbox.root, "build", [])
    assert f"mypy=={environment.versions_of('check')['mypy']}" in installed
