"""Everything outside the tree that a test's outcome depends on."""

import functools
import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from coreml_workspace.errors import WorkspaceError
from coreml_workspace.workspace import Workspace

PACKAGES = [
    Path(__file__).parents[2] / name
    for name in ("coreml_workspace", "coreml_conformance", "coreml_reference")
]
# Tests see these variables and no others, so that none can narrow the matrix unseen.
KEYED_VARIABLES = re.compile(
    r"COMPUTE_UNITS|RUN_BACKWARD_COMPATIBILITY|(SWEEP|OPENBLAS|LD|DYLD|LC)_\w+|LANG"
)
PLAIN_VARIABLES = ("PATH", "HOME", "USER")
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


def keyed_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if KEYED_VARIABLES.fullmatch(name)}


def variables() -> dict[str, str]:
    plain = {name: os.environ[name] for name in PLAIN_VARIABLES if name in os.environ}
    return plain | keyed_variables() | FIXED_VARIABLES


def describe(workspace: Workspace) -> dict[str, Any]:
    try:
        probe = subprocess.run(
            [workspace.python, "-I", "-c", PROBE], capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise WorkspaceError(
            f"{workspace.python} does not run: run `build` to repair it"
        ) from error
    described: dict[str, Any] = json.loads(probe.stdout)
    return described | {
        "variables": keyed_variables(),
        "tool": tool_id(),
        "sweeps": _contents_id([workspace.sweeps]),
    }


@functools.cache
def tool_id() -> str:
    return _contents_id(PACKAGES)


def _contents_id(folders: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if path.is_file() and not any(
                part.startswith((".", "__pycache__")) for part in name.parts
            ):
                digest.update(f"{name}\0".encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def link_packages(folder: Path) -> Path:
    """A path entry with only our packages, whose real folder may be a whole site-packages."""
    folder.mkdir()
    for package in PACKAGES:
        (folder / package.name).symlink_to(package)
    return folder


def drop_stale_bytecode(tree: Path) -> None:
    """Python trusts a file's size and whole-second mtime, which an edit can leave as they were."""
    for compiled in tree.glob("coremltools/**/__pycache__/*.pyc"):
        source = compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py"
        if not source.exists() or source.stat().st_ctime_ns >= compiled.stat().st_mtime_ns:
            compiled.unlink()
