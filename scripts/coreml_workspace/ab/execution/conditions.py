"""Everything outside the tree that a case's outcome depends on."""

import ast
import functools
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from coreml_workspace.ab.execution.options import Options
from coreml_workspace.ab.execution.store import Store, digest
from coreml_workspace.ab.execution.tree import Tree
from coreml_workspace.ab.results import ids
from coreml_workspace.ab.results.document import Environment
from coreml_workspace.ab.results.ids import NodeId
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

TOOL, REFERENCE, CONFORMANCE = PACKAGES = [
    Path(__file__).parents[3] / f"coreml_{name}"
    for name in ("workspace", "reference", "conformance")
]
# Tests see these variables and no others, so that none can narrow the matrix unseen.
KEYED_VARIABLES = re.compile(
    r"COMPUTE_UNITS|RUN_BACKWARD_COMPATIBILITY|(SWEEP|OPENBLAS|LD|DYLD|LC)_\w+|LANG"
)
PLAIN_VARIABLES = ("PATH", "HOME", "USER", "TERM")
FIXED_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "TQDM_DISABLE": "1",
}
PROBE = """
import json, os, platform, sys
names = [name for path in sys.path if os.path.isdir(path) for name in os.listdir(path)]
found = (name.removesuffix(".dist-info") for name in names if name.endswith(".dist-info"))
print(json.dumps({
    "python": platform.python_version(),
    "platform": " ".join(filter(None, [sys.platform, platform.mac_ver()[0], platform.machine()])),
    "packages": dict(sorted(name.lower().partition("-")[::2] for name in found)),
}))
"""
BYTECODE_FILES = 3000
# The code that takes part in making a stored result. An edit to a report, say, costs no rerun.
RECORDING_CODE = [
    *(TOOL / "ab" / part for part in ("code", "execution", "worker")),
    *(TOOL / file for file in ("ab/results/cases.py", "ab/results/ids.py", "series/trees.py")),
    CONFORMANCE / "judgement.py",
    REFERENCE,
]
# These lie among it, but no worker imports them and they decide nothing about reuse.
WITHOUT_EFFECT = [
    *(TOOL / "ab/execution" / file for file in ("progress.py", "queue.py")),
    *(REFERENCE / part for part in ("__main__.py", "cli.py", "calibration")),
]


class Conditions:
    """The keys under which answers are stored. Under other conditions, none is found."""

    def __init__(self, workspace: Workspace, options: Options, store: Store) -> None:
        self.workspace = workspace
        self.recorder_id = code_id(store, RECORDING_CODE)
        self.environment = environment = describe(workspace)
        for_all = {k: v for k, v in environment.variables.items() if not k.startswith("SWEEP_")}
        machine = [environment.python, environment.platform, environment.packages, for_all]
        self._upstream = digest([machine, self.recorder_id, options.runtime, options.tight_fp16])
        self._generated = digest([self._upstream, code_id(store, [CONFORMANCE])])
        self._sweeps = digest([self._generated, environment.sweeps, environment.variables])
        self._native: dict[Tree, str] = {}

    def key(self, tree: Tree, target: NodeId, name: str) -> str:
        """Make the key of an answer about a target. All trees with these libraries share it."""
        kind = self._upstream
        if target.is_sweep:
            kind = self._sweeps
        elif target.is_generated:
            kind = self._generated
        if tree not in self._native:
            self._native[tree] = self._libraries(tree)
        return f"{kind[:16]} {self._native[tree][:16]} {name}"

    def everything(self, tree: Tree) -> str:
        """Make a key that changes with any condition, and with any file of this tool."""
        return self.key(tree, ids.SWEEPS, tool_id())

    def still_hold(self) -> bool:
        same_libraries = all(self._libraries(tree) == was for tree, was in self._native.items())
        return same_libraries and describe(self.workspace) == self.environment

    def _libraries(self, tree: Tree) -> str:
        folder = tree.folder or libraries.folder(self.workspace, tree.native_id)
        return _files_id(folder, [folder / name for name in libraries.found_in(folder)])


def keyed_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if KEYED_VARIABLES.fullmatch(name)}


def variables() -> dict[str, str]:
    plain = {name: os.environ[name] for name in PLAIN_VARIABLES if name in os.environ}
    return plain | keyed_variables() | FIXED_VARIABLES


def describe(workspace: Workspace) -> Environment:
    try:
        probe = subprocess.run(
            [workspace.python, "-I", "-c", PROBE], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise WorkspaceError(
            f"{workspace.python} does not run: run `build` to repair it"
        ) from error
    return Environment(
        **json.loads(probe.stdout),
        variables=keyed_variables(),
        tool=tool_id(),
        sweeps=contents_id([workspace.sweeps]),
    )


@functools.cache
def tool_id() -> str:
    return contents_id(PACKAGES)


def code_id(store: Store, places: list[Path]) -> str:
    """Digest these parts of the tool. Comments and layout of Python files do not count."""

    def by_syntax() -> str:
        files = [file for place in places for file in _files_in(place) or [place]]
        used = [file for file in files if set(WITHOUT_EFFECT).isdisjoint([file, *file.parents])]
        return digest([[file.name, _syntax(file)] for file in used])

    return store.memo(["code", tool_id(), list(map(str, places))], by_syntax)


def _syntax(file: Path) -> str:
    text = file.read_bytes()
    return ast.dump(ast.parse(text)) if file.suffix == ".py" else text.hex()


def contents_id(folders: Iterable[Path]) -> str:
    return digest([_files_id(folder, _files_in(folder)) for folder in folders])[:16]


def _files_in(folder: Path) -> list[Path]:
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        if not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
    ]


def _files_id(folder: Path, files: list[Path]) -> str:
    return digest(
        [[str(f.relative_to(folder)), hashlib.sha256(f.read_bytes()).hexdigest()] for f in files]
    )


def link_packages(folder: Path) -> Path:
    """Make a PYTHONPATH entry with only our packages, which may lie in a whole site-packages."""
    folder.mkdir()
    for package in PACKAGES:
        (folder / package.name).symlink_to(package)
    return folder


def bytecode_folder(workspace: Workspace) -> Path:
    """Return the folder where workers keep the trees' compiled modules."""
    return workspace.cache / "bytecode"


def prepare_bytecode(conditions: Conditions) -> None:
    """Drop what another Python or recorder compiled, and all but the files that were used last."""
    folder = bytecode_folder(conditions.workspace)
    folder.mkdir(parents=True, exist_ok=True)
    stamp = folder / f"by-{conditions.environment.python}-{conditions.recorder_id}"
    kept = BYTECODE_FILES if stamp.exists() else 0
    for file in sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime)[kept:]:
        file.unlink()
    stamp.touch()


def drop_stale_bytecode(folder: Path) -> None:
    """Python trusts a file's size and whole-second mtime, which an edit can leave as they were."""
    for compiled in folder.glob("**/__pycache__/*.pyc"):
        source = compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py"
        if not source.exists() or source.stat().st_ctime_ns >= compiled.stat().st_mtime_ns:
            compiled.unlink()
