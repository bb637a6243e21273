import codecs
import email.message
import email.policy
import re

import pytest

from coreml_workspace.series import patchfile, stack
from fake_upstream import OPS
from sandbox import write


@pytest.fixture(scope="module")
def pull_request(series_template, tmp_path_factory):
    """Two commits by two authors, as .diff and .patch, and the sources that they give."""
    fork = series_template.copy(tmp_path_factory.mktemp("fork") / "workspace")
    fork.commit("Fix pool\n\nWhy.", fork.with_result("pool", "1"), "--author=A <a@example.com>")
    fork.commit("Add é", {"coremltools/new.py": "é = 1\n"}, "--author=B <b@example.com>")
    forms = {
        "diff": fork.git("diff", "saved"),
        "patch": fork.git("format-patch", "--stdout", "--cover-letter", "saved"),
        "noprefix": fork.git("diff", "--no-prefix", "saved"),
        "log": fork.git("log", "--patch", "--reverse", "saved.."),
    }
    return forms, fork.sources()


SAVED_AS = {
    "as is": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "crlf, no final newline": lambda text: text.rstrip("\n").replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "pasted": lambda text: ("\n" + text.replace("\n \n", "\n\n") + "\n\n").encode(),
}


@pytest.mark.parametrize("form", ["diff", "patch", "noprefix", "log"])
def test_every_way_of_saving_a_file_gives_the_same_tree(sandbox, pull_request, tmp_path, form):
    forms, sources = pull_request
    trees = {}
    for way, save in SAVED_AS.items():
        write(tmp_path, {"pr": save(forms[form])})
        made = patchfile.apply_file(sandbox.workspace, tmp_path / "pr", "HEAD")
        trees[way] = sandbox.git("rev-parse", f"{made[-1].id}^{{tree}}")
    assert trees == dict.fromkeys(SAVED_AS, trees["as is"])
    assert "Unsaved: nothing" in sandbox.run("status")
    sandbox.run("import", tmp_path / "pr")
    assert sandbox.sources() == sources


def test_commits_become_one_patch_that_credits_everyone(sandbox, pull_request, fresh_clone):
    write(sandbox.root, {"7.patch": pull_request[0]["patch"]})
    sandbox.run("import", "7.patch")
    patch = stack.load(fresh_clone(sandbox).workspace).patches[-1]
    assert (patch.slug, patch.author_email) == ("fix-pool", "a@example.com")
    assert patch.message == "Fix pool\n\nWhy.\n\nAdd é\n\nCo-authored-by: B <b@example.com>"


def test_a_bare_diff_is_the_persons_own(sandbox, pull_request):
    write(sandbox.root, {"7.diff": pull_request[0]["diff"]})
    assert "already has" in sandbox.refused("import", "7.diff", "--name", "fix-pad")
    sandbox.run("import", "7.diff", "--name", "pool", "--subject", "Mend pooling")
    patch = stack.load(sandbox.workspace).patches[-1]
    assert (patch.slug, patch.subject, patch.author_name) == ("pool", "Mend pooling", "Test Author")


def test_importing_twice_does_not_patch_a_look_alike(make_sandbox):
    sandbox = make_sandbox()
    sandbox.edit(sandbox.with_result("pad", "1"))
    write(sandbox.root, {"7.diff": sandbox.git("diff")})
    assert "uncommitted edits" in sandbox.refused("import", "7.diff")
    sandbox.git("checkout", ".")
    sandbox.run("import", "7.diff")
    once = sandbox.sources()
    assert "already in the series" in sandbox.run("import", "7.diff")
    assert sandbox.sources() == once


def new_file(path, content="x", mode="100644"):
    return (
        f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
        f"@@ -0,0 +1 @@\n+{content}\n\\ No newline at end of file\n"
    )


def link(path, target):
    return new_file(path, target, "120000")


def test_what_reaches_outside_the_tree_is_refused(sandbox, tmp_path):
    outside = tmp_path / "outside"
    for diff in (
        new_file("../outside"),
        new_file("coremltools/../../outside"),
        new_file(".git/hooks/pre-commit"),
        new_file("coremltools/.GIT/config"),
        f"--- /dev/null\n+++ {outside}\n@@ -0,0 +1 @@\n+x\n",
        link("coremltools/up", "../.."),
        link("coremltools/absolute", outside),
        link("coremltools/hooks", "../.git/hooks"),
        link("here", ".") + link("up", "here/.."),
        link("here", "coremltools") + new_file("here/through.py"),
    ):
        write(tmp_path, {"bad.diff": diff})
        line = sandbox.refused("import", tmp_path / "bad.diff")
        assert re.search("reaches outside the tree|invalid path|beyond a symbolic link", line), diff
    assert not outside.exists()
    write(tmp_path, {"good.diff": link("coremltools/test/ops.py", "../ops.py")})
    sandbox.run("import", tmp_path / "good.diff")
    assert sandbox.sources()["test/ops.py"] == sandbox.sources()["ops.py"]


def test_a_file_that_is_no_patch_for_this_tree_is_refused(sandbox, tmp_path):
    mail = f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nSubject: x\n\n{new_file('x')}"
    hunk = "@@ -1,2 +1,2 @@\n-a\n+b\n c\n"
    for text, complaint in (
        ("", "holds no diff"),
        ("<!DOCTYPE html><html>", "holds no diff"),
        (f"--- a/{OPS}\n+++ b/{OPS}\n{hunk}", f"{OPS}, hunk 1 (@@ -1,2 +1,2 @@)"),
        (f"--- a/docs/x.md\n+++ b/docs/x.md\n{hunk}", "'docs/x.md' is not in the tree"),
        (f"--- a/{OPS}\n+++ b/{OPS}\n@@ -1,9 +1,9 @@\n-a\n", "hunk 1 (@@ -1,9 +1,9 @@), has other"),
        ("--- a/docs/x.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n", "'docs/x.md' is not in the tree"),
        (new_file(OPS), "already exists"),
        (mail * (patchfile.MAX_COMMITS + 1), "over the limit"),
        (b"\n" * (patchfile.MAX_BYTES + 1), "larger than the limit of 16 MB"),
    ):
        write(tmp_path, {"bad.diff": text})
        assert complaint in sandbox.refused("import", tmp_path / "bad.diff")
    assert "is not a file" in sandbox.refused("import", tmp_path / "absent.diff")


@pytest.mark.parametrize(
    "names",
    [
        f"--- old/{OPS}.orig\t2024-01-01 10:00:00 +0100\n+++ new/{OPS}\t2024-01-02 10:00:00 +0100",
        f"--- ./{OPS}  2024-01-01 10:00:00 +0100\n+++ ./{OPS}.new  2024-01-02 10:00:00 +0100",
    ],
)
def test_the_output_of_plain_diff_is_read(sandbox, names):
    wanted = sandbox.with_result("pool", "1")
    sandbox.edit(wanted)
    write(sandbox.root, {"7.diff": names + sandbox.git("diff").partition(f"+++ b/{OPS}")[2]})
    sandbox.git("checkout", ".")
    sandbox.run("import", "7.diff")
    assert sandbox.sources()["ops.py"].decode() == wanted[OPS]


def as_mail(patch, encoding):
    """What a mail program saves of a patch that was sent to it."""
    message = email.message_from_string(patch, policy=email.policy.SMTP)
    saved = email.message.EmailMessage(email.policy.SMTP)
    saved["Received"] = "from a.example.com by b.example.com"
    for header in ("From", "Date", "Subject"):
        saved[header] = message[header]
    saved.set_content(patch.partition("\n\n")[2], cte=encoding)
    return bytes(saved)


def test_author_date_and_message_survive_git_show_and_a_mail_program(sandbox, tmp_path):
    message = "Fix pool\n\nWhy, é:\n\n    an example\n\ncommit abcdef1 broke it."
    options = ("--author=Zoë <z@example.com>", "--date=2024-03-04T05:06:07+02:00")
    sandbox.commit(message, sandbox.with_result("pool", "1"), *options)
    show = ("log", "-1", "--format=%T %an %ae %ad %B")
    patch = sandbox.git("format-patch", "-1", "--stdout")
    for text in (
        sandbox.git("show"),
        sandbox.git("show", "--format=fuller", "--decorate", "--date=iso", "--stat", "--patch"),
        as_mail(patch, "quoted-printable"),
        as_mail(patch, "base64"),
        b"From z@example.com Mon Mar  4 05:06:07 2024\r\n" + as_mail(patch, "8bit"),
    ):
        write(tmp_path, {"saved": text})
        (made,) = patchfile.apply_file(sandbox.workspace, tmp_path / "saved", "saved")
        assert sandbox.git(*show, made.id) == sandbox.git(*show), text


@pytest.mark.parametrize("order", [[], ["--reverse"]])
def test_a_log_is_applied_oldest_first(sandbox, tmp_path, order):
    for result in "123":
        sandbox.commit(result, sandbox.with_result("pool", result), "--date=2024-01-01T00:00Z")
    write(tmp_path, {"log": sandbox.git("log", "--patch", *order, "saved..")})
    made = patchfile.apply_file(sandbox.workspace, tmp_path / "log", "saved")
    assert [patch.subject for patch in made] == ["1", "2", "3"]


def test_a_message_in_latin_1_is_read_as_git_reads_it(sandbox, pull_request):
    mail = pull_request[0]["patch"].encode().replace(b"Why.", "Déjà vu.".encode("latin-1"))
    write(sandbox.root, {"7.patch": mail})
    sandbox.run("import", "7.patch")
    assert "Déjà vu.".encode() in sandbox.patches()["fix-pool.patch"]
