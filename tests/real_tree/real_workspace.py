"""Commands on this workspace itself, with the real coremltools. It must have been built."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
OPS = "coremltools/converters/mil/frontend/torch/ops.py"
TESTS = "coremltools/converters/mil/frontend/torch/test/test_torch_ops.py"


def tool(*words, status):
    command = [sys.executable, "-m", "coreml_workspace", *map(str, words)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def results():
    return json.loads((ROOT / ".work/report/results.json").read_text())


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    command = ["git", "-C", folder, *identity, *args]
    return subprocess.run(command, check=True, capture_output=True).stdout


class Change:
    """Someone's commits, in a clone of .work/patched."""

    def __init__(self, folder, start):
        self.tree, self.file = folder / "tree", folder / "change.patch"
        git(folder, "clone", ROOT / ".work/patched", self.tree)
        git(self.tree, "switch", "--detach", start)

    def replace(self, old, new, path=OPS):
        text = (self.tree / path).read_text()
        assert text.count(old) == 1, "the tree has changed: aim this edit anew"
        (self.tree / path).write_text(text.replace(old, new))

    def append(self, text, path=TESTS):
        with (self.tree / path).open("a") as file:
            file.write(f"\n\n{text}")

    def test(self, *words, status):
        if git(self.tree, "diff"):
            git(self.tree, "commit", "--all", "--message", "A change")
        self.file.write_bytes(git(self.tree, "format-patch", "--stdout", "pin"))
        tool("test", "--patch", self.file, *words, status=status)
        return results()
