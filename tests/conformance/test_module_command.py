"""`python -m coreml_conformance`, mostly in this process, which has torch's samples loaded."""

import io
import logging
import subprocess
import sys

import pytest
from coremltools.converters.mil import Builder as mb

from coreml_conformance import parse
from coreml_conformance.__main__ import main


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "argv", ["coreml_conformance", *words])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        main()
        return capsys.readouterr().out

    monkeypatch.setenv("TQDM_DISABLE", "1")
    yield run
    logging.disable(logging.NOTSET)


def kinds(output):
    rows = (line.split("\t") for line in output.splitlines())
    return {parse(case).sample.op: kind for case, kind, _ in rows}


def test_run_judges_a_survey_and_reads_its_own_output(command, translate):
    judged = command("run", stdin=command("survey", "neg", "sin"))
    assert kinds(judged) == {"neg": "right", "sin": "right"}
    translate("neg", lambda x: mb.abs(x=x))
    assert kinds(command("run", stdin=judged)) == {"neg": "wrong", "sin": "right"}


def test_neighbours_are_the_ops_that_were_right(command):
    judged = "sin:0/float/fixed/trace-fp32\tright\t\r\n\ncos:0/float/fixed/trace-fp32\twrong\tno\n"
    cases = list(map(parse, command("neighbours", "neg", "--first", "3", stdin=judged).split()))
    assert [{case.first.op, case.second.op} for case in cases] == [{"neg", "sin"}] * 3
    with pytest.raises(SystemExit, match="no op is right"):
        command("neighbours", "neg")


def test_samples_take_a_count_and_a_seed(command):
    first, again, other = (command("samples", "roll", "--first=4", f"--seed={n}") for n in "001")
    assert [parse(line).sample.op for line in first.split()] == ["roll"] * 4
    assert first == again != other


def test_a_bad_id_gets_one_line():
    words = [sys.executable, "-m", "coreml_conformance", "run"]
    done = subprocess.run(words, input="argmax\n", capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert line.startswith("error: 'argmax' is no case id")
