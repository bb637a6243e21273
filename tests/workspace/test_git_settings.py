"""The same work gives the same bytes, whatever the person has told git."""

import shutil

import pytest

import fake_upstream
from fake_upstream import OPS
from sandbox import git, read, write

SETTINGS = """\
[core]
autocrlf = true
abbrev = 20
hooksPath = {home}/hooks
attributesFile = {home}/attributes
excludesFile = {home}/ignore
[apply]
whitespace = error
[color]
ui = always
[commit]
gpgsign = true
[gpg]
program = false
[diff]
noprefix = true
context = 1
algorithm = patience
external = false
renames = false
orderFile = {home}/order
suppressBlankEmpty = true
[format]
signOff = true
coverLetter = true
numbered = true
thread = true
to = list@example.com
cc = copy@example.com
headers = "X-Mine: yes"
pretty = oneline
[i18n]
logOutputEncoding = latin1
[log]
showSignature = true
date = relative
[status]
showUntrackedFiles = no
[user]
useConfigOnly = true
"""


def whole_loop(sandbox):
    sandbox.run("save")
    sandbox.run("import", "7.patch")
    sandbox.run("bump", "2.0", "--commit", "2" * 40, "--no-test")
    shutil.rmtree(sandbox.patched)
    sandbox.run("build")
    return sandbox.patches(), sandbox.sources(), read(sandbox.workspace.main)


@pytest.mark.parametrize("place", ["global", "repository", "environment"])
def test_settings_change_nothing(sandbox, tmp_path, monkeypatch, place):
    sandbox.commit("Fix pool, é", {**sandbox.with_result("pool", "1 "), "z.py": "z = 1\n"})
    sandbox.commit("Add a file", {"coremltools/new.py": "x = 1\r\n"})
    write(sandbox.root, {"7.patch": sandbox.git("format-patch", "-1", "--stdout")})
    sandbox.git("reset", "--hard", "HEAD^")
    fake_upstream.release(sandbox.downloads, "2.0", {OPS: "\n" + fake_upstream.FILES[OPS]})
    expected = whole_loop(sandbox.copy(tmp_path / "plain"))

    home = tmp_path / "home"
    hooks = ("reference-transaction", "post-checkout", "post-index-change", "pre-commit")
    write(
        home, {f"hooks/{hook}": f"#!/bin/sh\ntouch '{home}/hook-ran'\nexit 1\n" for hook in hooks}
    )
    for hook in hooks:
        (home / "hooks" / hook).chmod(0o755)
    write(home, {"attributes": "* text eol=crlf -diff\n", "ignore": "*.py\n", "order": "z*\n"})
    write(home, {"config": SETTINGS.format(home=home)})
    if place == "global":  # which also leaves the person with no identity
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "config"))
    elif place == "repository":
        sandbox.git("config", "include.path", home / "config")
    else:
        git(home, "init")
        monkeypatch.setenv("GIT_DIR", str(home / ".git"))
        monkeypatch.setenv("GIT_INDEX_FILE", str(home / "index"))
        monkeypatch.setenv("GIT_DIFF_OPTS", "--unified=0")
        monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'include.path={home / 'config'}'")

    assert whole_loop(sandbox) == expected
    assert not (home / "hook-ran").exists()
    assert not (home / "index").exists()
