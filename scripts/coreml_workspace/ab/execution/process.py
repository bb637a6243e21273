"""One worker's process, seen from outside."""

import asyncio
import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from coreml_workspace.ab.code.footprints import Footprint
from coreml_workspace.ab.execution import conditions
from coreml_workspace.ab.execution.options import Options
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.worker.messages import Event, Finished, Request, Setup
from coreml_workspace.git.run import paths
from coreml_workspace.series.trees import is_test_path
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_NEEDED = 4 * 2**30
# A worker whose Core ML cache is larger is replaced.
MOST_CACHE_BYTES = 2**29
LOGS = {"main": "base.log", "patched": "patched.log", "survey": "survey.log"}


class Worker:
    """With `debug`, it has the terminal, and stops in pdb."""

    def __init__(
        self, workspace: Workspace, tree: Tree, folder: Path, options: Options, debug: bool = False
    ) -> None:
        self.tree, self.folder = tree, folder
        # What it has executed outside any case. It says so only when that changes.
        self.imports: Footprint = {}
        self.log = workspace.report / LOGS[tree.role]
        self._scratch = tempfile.TemporaryDirectory(
            prefix="coreml-ab-", dir=_memory_folder(options), ignore_cleanup_errors=True
        )
        scratch = Path(self._scratch.name)
        self._output = scratch / "output"
        self._connection, theirs = multiprocessing.Pipe()
        search_path = os.pathsep.join(
            map(str, [folder, conditions.link_packages(scratch / "tool")])
        )
        # Core ML never empties its cache of compiled models, in Foundation's home folder. With
        # that in the scratch folder, the cache ends with the worker.
        folders = {"TMPDIR": str(scratch), "CFFIXED_USER_HOME": str(scratch)}
        self._cache = scratch / "Library/Caches"
        self._cache.mkdir(parents=True)
        command = [str(workspace.python), "-P", "-m", "coreml_workspace.ab.worker"]
        with theirs, self._output.open("wb") as output:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(os.getpid())],
                cwd=workspace.work,
                env=conditions.variables() | folders | {"PYTHONPATH": search_path},
                stdin=None if debug else subprocess.DEVNULL,
                stdout=None if debug else output,
                stderr=None if debug else output,
                pass_fds=[theirs.fileno()],
                start_new_session=not debug,
            )
        self.send(_setup(workspace, tree, folder, scratch, options, debug))

    def send(self, message: Setup | Request) -> None:
        with contextlib.suppress(OSError):  # if it has died, `receive` finds that out
            self._connection.send(message)

    async def receive(self, seconds: float | None) -> Event | None:
        """Return None if it has died, and raise TimeoutError if it says nothing in time."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        socket = self._connection.fileno()
        loop.add_reader(socket, readable.set)
        try:
            async with asyncio.timeout(seconds):
                await readable.wait()
        except TimeoutError:
            if not self._connection.poll():  # or it is we who were held up
                raise
        finally:
            loop.remove_reader(socket)
        try:
            event: Event = self._connection.recv()
        except (EOFError, OSError):
            return None
        if isinstance(event, Finished) and event.run.imports:
            self.imports = event.run.imports
        return event

    def has_full_cache(self) -> bool:
        size = 0
        for folder, _, names in os.walk(self._cache):
            with contextlib.suppress(OSError):  # Core ML may be removing files of its own.
                size += sum(os.lstat(Path(folder, name)).st_size for name in names)
        return size > MOST_CACHE_BYTES

    def cause_of_death(self) -> str:
        """Say why it ended, as far as its output tells."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        lines = self._output.read_text(errors="replace").strip().splitlines()
        errors = [line for line in lines if line.startswith(("ERROR: ", "INTERNALERROR> "))]
        cause = (errors or lines or ["no message"])[-1].removeprefix("INTERNALERROR> ")
        return f"status {self._process.returncode}: {cause[:300]}"

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._connection.close()
        with contextlib.suppress(OSError), self.log.open("ab") as log:
            log.write(self._output.read_bytes())
        self._scratch.cleanup()


def _memory_folder(options: Options) -> Path | None:
    """Every case writes a model and deletes it. A container's /dev/shm is too small for that."""
    usable = options.shortcuts and "TMPDIR" not in os.environ and os.access(SHARED_MEMORY, os.W_OK)
    roomy = usable and shutil.disk_usage(SHARED_MEMORY).free >= SHARED_MEMORY_NEEDED
    return SHARED_MEMORY if roomy else None


def _setup(
    workspace: Workspace, tree: Tree, folder: Path, scratch: Path, options: Options, debug: bool
) -> Setup:
    entries = (entry.split("\t", 1) for entry in paths(workspace.patched, "ls-tree", "-r", tree.id))
    blobs = {path: head.split()[2] for head, path in entries if path.endswith(".py")}
    words = ["-p", "coreml_reference.pytest_plugin", f"--coreml-runtime={options.runtime}"]
    words += ["-p", "no:cacheprovider", "-q", "--disable-warnings", "--tb=native", "-rN"]
    words += ["-c", os.devnull, f"--rootdir={workspace.root}", f"--confcutdir={workspace.root}"]
    words += ["-o", "console_output_style=classic"]
    # It writes where a case hangs to the log, just before the pool stops it.
    words += ["--trace", "--pdb"] if debug else ["-o", f"faulthandler_timeout={options.timeout}"]
    if options.shortcuts:
        # Rewriting the asserts of test_torch_ops.py takes seconds after every edit to it.
        words.append("--assert=plain")
    if not options.tight_fp16:
        words.append("--coreml-upstream-tolerance")
    return Setup(
        tree=folder,
        blobs=blobs,
        test_files=frozenset(filter(is_test_path, blobs)),
        native_files=frozenset(libraries.found_in(folder)),
        workspace=workspace.root,
        scratch=scratch,
        bytecode=conditions.bytecode_folder(workspace),
        shortcuts=options.shortcuts,
        pytest_options=words,
    )
