"""A hunk that someone edited without correcting its header is refused, and no line is dropped."""

import re

import pytest

from coreml_workspace.cli import check_series
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import hunks
from fake_upstream import OPS
from sandbox import write

EDIT = "diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1,3 +1,3 @@\n a\n-b\n+c\n d\n"
NEW = "diff --git a/y b/y\nnew file mode 100644\n--- /dev/null\n+++ b/y\n@@ -0,0 +1,2 @@\n+e\n+f\n"
FOLLOWERS = {
    "nothing": "",
    "blank lines": "\n \n\n",
    "another file": "diff --git a/z b/z\nold mode 100644\nnew mode 100755\n",
    "a plain diff": "Only in a: w\ndiff -u a/z b/z\n--- a/z\n+++ b/z\n@@ -1 +1 @@\n-a\n+b\n",
    "git's signature": "-- \n2.39.5 (Apple Git-154)\n\n",
    "a stripped signature": "--\n2.39.5\n",
    "a person's signature": "-- \nAnn\n+44 20 7946 0000\n- sent from a train\n",
    "a list's footer": "\n-------------- next part --------------\n  An attachment\n",
    "a greeting": "\nThanks,\n- Ann\n",
    "format-patch --base": "\nbase-commit: 1111111\n-- \n2.39.5\n",
    "format-patch --interdiff": "\nInterdiff:\n  @@ -1 +1 @@\n  -a\n  +b\n",
    "log --oneline --stat": "abcdef1 The next\n x | 2 +-\n",
    "a Markdown fence": "```\n",
}
MISCOUNTED = {
    "added in a new file": NEW.replace("+e\n", "+e\n+mine\n"),
    "an empty line added": NEW + "+\n",
    "added without its plus": NEW + "    mine\n",
    "deleted from a new file": NEW.replace("+e\n", ""),
    "added inside": EDIT.replace("+c\n", "+c\n+mine\n"),
    "added at the end": EDIT + "+mine\n",
    "added after a blank line": EDIT + "\n+mine\n",
    "added after prose": EDIT + "mine\n+mine\n",
    "added after git's signature": EDIT + "-- \n2.39.5\n+mine\n",
    "added after the last newline": EDIT + "\\ No newline at end of file\n+mine\n",
    "removed at the end": EDIT + "-mine\n",
    "removed after more context": EDIT + "\n e\n-mine\n",
    "a hunk with no numbers": EDIT + "@@ def pad(x):\n-mine\n",
}


@pytest.mark.parametrize("follower", FOLLOWERS)
def test_only_a_miscounted_hunk_is_refused_whatever_follows_it(follower):
    for diff, lines in ((EDIT, [b"a\n", b"c\n", b"d\n"]), (NEW, [b"e\n", b"f\n"])):
        notes = "---\n+ a note\n@@ -1 +1 @@\n x | 2 +-\n\n"
        (hunk,) = hunks.parse((notes + diff + FOLLOWERS[follower]).encode())[0].hunks
        assert hunk.new == lines
    for diff in MISCOUNTED.values():
        header = re.search(r"@@.*?@@", diff)[0]
        with pytest.raises(WorkspaceError, match=re.escape(f"hunk 1 ({header}), has other lines")):
            hunks.parse((diff + FOLLOWERS[follower]).encode())


def test_a_line_above_the_first_hunk_is_refused():
    for diff in (NEW.replace("@@ -0", "+mine\n@@ -0"), NEW.partition("---")[0] + "+mine\n"):
        with pytest.raises(WorkspaceError, match="y has lines outside any hunk"):
            hunks.parse(diff.encode())


def test_every_command_names_the_hunk(sandbox):
    sandbox.commit("One", sandbox.with_result("pool", "1"))
    sandbox.commit("Two", {"coremltools/new.py": "first = 1\nlast = 2\n"})
    forms = ("diff saved", "format-patch --stdout saved", "log --patch saved..")
    texts = [sandbox.git(*form.split()).replace("+first", "+mine\n+first") for form in forms]
    sandbox.git("reset", "--hard", "saved")
    for text in texts:
        write(sandbox.root, {"7.patch": text})
        for command in (["import"], ["test", "--patch"]):
            line = sandbox.refused(*command, "7.patch")
            assert "coremltools/new.py, hunk 1 (@@ -0,0 +1,2 @@), has other lines" in line

    write(sandbox.root, {"patches/fix-conv.patch": sandbox.patches()["fix-conv.patch"] + b"+x\n"})
    complaint = f"patches/fix-conv.patch is malformed: {OPS}, hunk 1"
    assert complaint in sandbox.refused("build")
    with pytest.raises(WorkspaceError, match=complaint):
        list(check_series.problems(sandbox.workspace))
