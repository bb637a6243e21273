"""One pytest process on one tree, and the events that it writes."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from coreml_workspace.ab import conditions, selection
from coreml_workspace.ab.plan import Options
from coreml_workspace.ab.worker.job import JOB_VARIABLE, Job
from coreml_workspace.workspace import Workspace

SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_NEEDED = 4 * 2**30


class Pytest:
    def __init__(
        self,
        workspace: Workspace,
        tree: Path,
        targets: list[str],
        options: Options,
        workers: int,
        log: Path,
        first_batch: list[str] | None = None,
    ) -> None:
        self.scratch = tempfile.TemporaryDirectory(
            prefix="coreml-ab-", dir=_memory_folder(options), ignore_cleanup_errors=True
        )
        scratch = Path(self.scratch.name)
        (scratch / "events").touch()
        self.events = (scratch / "events").open("rb")
        self.unread = b""
        # xdist's workers end with their queue; a single process can stay for more.
        self.batches: int | None
        theirs, self.batches = os.pipe() if workers == 1 else (None, None)
        Job(
            tree=str(tree),
            paths=_paths(workspace, tree, targets),
            targets=targets,
            first_batch=first_batch,
            shard=options.shard,
            shortcuts=options.shortcuts,
            events=str(scratch / "events"),
            parent=os.getpid(),
            batches=theirs,
        ).write(scratch / "job")
        search_path = [tree, conditions.link_packages(scratch / "tool")]
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                _command(workspace, options, workers),
                cwd=workspace.work,
                env=conditions.variables()
                | {
                    JOB_VARIABLE: str(scratch / "job"),
                    "PYTHONPATH": os.pathsep.join(map(str, search_path)),
                    "TMPDIR": str(scratch),
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[] if theirs is None else [theirs],
                start_new_session=True,
            )
        if theirs is not None:
            os.close(theirs)

    def read(self) -> list[dict[str, Any]]:
        *lines, self.unread = (self.unread + self.events.read()).split(b"\n")
        return [json.loads(line) for line in lines]

    def send(self, test_ids: list[str]) -> None:
        assert self.batches is not None
        # If it has just died, the next poll finds that out.
        with (
            contextlib.suppress(BrokenPipeError),
            os.fdopen(self.batches, "w", closefd=False) as pipe,
        ):
            print(json.dumps(test_ids), file=pipe)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.events.close()
        if self.batches is not None:
            os.close(self.batches)
        self.scratch.cleanup()


def _memory_folder(options: Options) -> Path | None:
    """Every case writes a model and deletes it. A container's /dev/shm is too small for that."""
    usable = options.shortcuts and "TMPDIR" not in os.environ and os.access(SHARED_MEMORY, os.W_OK)
    roomy = usable and shutil.disk_usage(SHARED_MEMORY).free >= SHARED_MEMORY_NEEDED
    return SHARED_MEMORY if roomy else None


def _paths(workspace: Workspace, tree: Path, targets: list[str]) -> dict[str, str]:
    names = {target.partition("::")[0] for target in targets}
    outermost = [name for name in names if not any(str(p) in names for p in Path(name).parents)]
    located = {name: selection.locate(workspace, tree, name) for name in sorted(outermost)}
    return {name: str(path) for name, path in located.items() if path.exists()}


def _command(workspace: Workspace, options: Options, workers: int) -> list[str]:
    command = [str(workspace.python), "-P", "-m", "coreml_workspace.ab.worker"]
    command += ["-p", "coreml_workspace.ab.worker.plugin", "-p", "coreml_reference.pytest_plugin"]
    command += ["-p", "no:cacheprovider", "-q", "--disable-warnings", "--tb=native", "-rN"]
    command += ["-c", os.devnull, f"--rootdir={workspace.root}", f"--confcutdir={workspace.root}"]
    command += ["-o", f"faulthandler_timeout={options.timeout}"]
    command += ["-o", "faulthandler_exit_on_timeout=true", f"--coreml-runtime={options.runtime}"]
    if options.keyword:
        command.append(f"-k={options.keyword}")
    if options.shortcuts:
        # Rewriting the asserts of test_torch_ops.py takes seconds after every edit to it.
        command.append("--assert=plain")
    if workers > 1:
        # After a crash we start again with what is left, rather than let xdist replace the worker.
        command += [
            "-p",
            "xdist.plugin",
            f"-n{workers}",
            "--dist=worksteal",
            "--max-worker-restart=0",
        ]
    return command
