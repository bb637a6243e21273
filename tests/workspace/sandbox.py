"""A real workspace around the fake upstream, and the things that a person does in one."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import fake_upstream
from coreml_workspace import cli
from coreml_workspace.environment import stamp
from coreml_workspace.environment.versions import VERSIONS
from coreml_workspace.workspace import Workspace

SCRIPTS = Path(cli.__file__).parents[2]
PINNED_COMMIT = "1" * 40


class Sandbox:
    def __init__(self, root):
        self.root = root
        self.workspace = Workspace(root)
        self.patched = self.workspace.patched

    @classmethod
    def create(cls, root, files=None, slices=None):
        """A workspace that is not built yet, with `files` laid over the fake upstream's."""
        sandbox = cls(root)
        sdist, wheel = fake_upstream.release(sandbox.downloads, "1.0", files)
        slices = {"pad": [f"{fake_upstream.TESTS}::TestPad"]} if slices is None else slices
        config = f"""\
format = 1

[pin]  # moved by bump
repository = "{root / "no-such-repository"}"
commit = "{PINNED_COMMIT}"
version = "1.0"
sdist = "{sdist}"

[pin.wheels]
"{fake_upstream.TAG}" = "{wheel}"

[slices]
""" + "".join(f"{name} = {json.dumps(ids)}\n" for name, ids in slices.items())
        write(root, {"workspace.toml": config, "patches/series": "", ".gitignore": ".work/\n"})
        sandbox._borrow_running_environment()
        return sandbox

    def _borrow_running_environment(self):
        venv.create(self.workspace.venv, symlinks=True)
        (site,) = self.workspace.venv.glob("lib/*/site-packages")
        write(site, {"running.pth": f"{SCRIPTS}\n{sysconfig.get_path('purelib')}\n"})
        self.stamp_the_venv()

    def stamp_the_venv(self):
        stamp.write(self.workspace, stamp.Stamp(packages=VERSIONS["trees"]))

    @property
    def downloads(self):
        return self.workspace.work / "downloads"

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Sandbox(root)

    def start(self, *args, cwd=None, env=None, launcher=("-m", "coreml_workspace"), **options):
        """Start the command line as a process."""
        return subprocess.Popen(
            [sys.executable, *launcher, *map(str, args)],
            cwd=cwd or self.root,
            env={**os.environ, "PYTHONPATH": str(SCRIPTS), **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def cli(self, *args, status=0, **options):
        """Run the command line as a process, check its exit status, and return all it printed."""
        process = self.start(*args, **options)
        output = process.communicate()[0]
        assert process.returncode == status, output
        return output

    def run(self, *args, status=0):
        """As `cli`, but in this process, which saves the start-up."""
        output = io.StringIO()
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            assert cli.main(list(map(str, args))) == status, output.getvalue()
        return output.getvalue()

    def refused(self, *args):
        """The one line that the command fails with, having changed no patch and no source."""
        before = self.patches(), self.sources()
        line = self.run(*args, status=2).splitlines()[-1]
        assert line.startswith("error: ")
        assert (self.patches(), self.sources()) == before
        return line

    def git(self, *args, **options):
        """The person's git, in .work/patched."""
        return git(self.patched, *args, **options)

    def edit(self, files):
        write(self.patched, files)

    def commit(self, message, files, *options):
        self.edit(files)
        self.git("add", "--all")
        self.git("commit", "--message", message, *options)

    def with_result(self, name, result, folder=None):
        """The change to ops.py that makes the function `name` return `result`."""
        text = ((folder or self.patched) / fake_upstream.OPS).read_text()
        before, header, rest = text.partition(f"def {name}(x):\n")
        body, _, rest = rest.partition("    return ")
        rest = rest.partition("\n")[2]
        return {fake_upstream.OPS: f"{before}{header}{body}    return {result}\n{rest}"}

    def patches(self):
        return read(self.workspace.patches)

    def sources(self):
        return read(self.patched / "coremltools")


def git(repo, *args, check=True, env=None):
    done = subprocess.run(
        ["git", *map(str, args)],
        cwd=repo,
        env={**os.environ, "GIT_EDITOR": "true", **(env or {})},
        capture_output=True,
    )
    assert done.returncode == 0 or not check, done.stderr.decode()
    return done.stdout.decode()


def publish(remote, files, message="Upstream's own work"):
    """Commit in upstream's repository, and return the commit's id."""
    write(remote, files)
    git(remote, "add", "--all")
    git(remote, "commit", "--message", message)
    return git(remote, "rev-parse", "HEAD").strip()


def write(folder, files):
    """Write text or bytes under `folder`. None removes a file."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def read(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
