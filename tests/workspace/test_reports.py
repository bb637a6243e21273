import json
import os
import re
import shutil
import subprocess

import pytest

from ab_samples import FAILED, PASSED, case, conclude, full_matrix
from coreml_workspace.report import html, markdown, summary, terminal

NASTY = "</script><img src=x onerror=alert(1)> ``` [a](b) | @someone $(id) 'q' \x1b[2J"


@pytest.fixture
def red():
    broken = case(f"test_bad[{NASTY}]", PASSED, FAILED | {"message": NASTY})
    return conclude([*full_matrix(), case("test_fix", FAILED, PASSED, own=True), broken])


def test_terminal_has_the_matrix_the_evidence_and_the_verdict(red):
    lines = [" ".join(line.split()) for line in terminal.render(red).splitlines()]
    assert "mlprogram fp16 torchscript 2/3 2/3 1 1" in lines
    assert "neuralnetwork torchexport 1/1 1/1 0 0" in lines
    assert "Of 7 passes on the patched tree: 7 on the reference runtime's numbers." in lines
    assert lines[-1] == "BAD: 1 fixed, 1 regressed, 6 still passing"
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize("parameters", [NASTY, "('mlprogram', 'fp16')", "'`id`'", "'a\\'"])
def test_a_shell_reads_the_rerun_command_back(parameters):
    broken = case(f"test_bad[{parameters}]", PASSED, FAILED)
    (failure,) = summary.failures(conclude([broken]) | {"rerun": "printf %s"})
    assert subprocess.check_output(["sh", "-c", failure.rerun], text=True) == broken["id"]


def test_passes_without_numbers_are_named():
    blind = {"outcome": "passed", "evidence": "converted", "unsupported": ["lstm"]}
    text = terminal.render(conclude([case("test_a", blind, blind)], whole_matrix=False))
    assert "No number was compared" in text
    assert "lacks: lstm (1)" in text


def test_markdown_keeps_text_as_text(red):
    text = markdown.render(red | {"problems": [NASTY]})
    outside_code = re.sub(r"(?ms)^````\n.*?^````$", "", text)
    assert NASTY in text
    assert not re.search(r"(?<!\\)<img|(?<!\\)\[a\]|@someone", outside_code)


def test_prose_keeps_code_and_urls():
    message = "`a<b>` is <b>bad</b>,\nsee https://example.com/a_b\n\n    x = a_b * 2"
    assert markdown.prose(message) == (
        "`a<b>` is \\<b\\>bad\\</b\\>, see https://example.com/a_b\n\n```\n    x = a_b * 2\n```"
    )


def test_html_carries_the_data_and_no_markup_from_it(red):
    page = html.render(red)
    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert data["cases"][-1]["patched"]["message"] == NASTY
    assert "<img" not in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_shows_the_bad_case_first_among_ten_thousand(red, tmp_path):
    many = [case(f"test_many[{number}]") for number in range(10_000)]
    page = tmp_path / "report.html"
    page.write_text(html.render(conclude(many + red["tests"])))
    command = ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "10008 of 10008 cases" in shown
    assert re.findall(r'<b class="\w+">([\w-]+)', shown)[:3] == [
        "regressed",
        "fixed",
        "still-passing",
    ]
    assert "<img" not in shown
