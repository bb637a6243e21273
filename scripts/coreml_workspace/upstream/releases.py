"""Upstream's released files: fetched by pip, checked by hash, and kept in .work/downloads."""

import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from coreml_workspace import environment, files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits
from coreml_workspace.git.commits import CommitData
from coreml_workspace.git.run import TOOL_IDENTITY, git, private_index
from coreml_workspace.output import note
from coreml_workspace.series.mail import UNDATED
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

# Packaging adds these to an sdist; upstream's commit does not have them.
_GENERATED = ("PKG-INFO", "setup.cfg", "coremltools.egg-info")


class NotReleased(WorkspaceError):
    """The index has no such file."""


def sdist(workspace: Workspace, version: str, sha256: str | None) -> Path:
    """With no hash, whatever the index serves is taken: that is how `bump` learns the hash."""
    options = ("--no-binary=coremltools", "--no-build-isolation")
    return _download(workspace, f"coremltools-{version}.tar.gz", version, sha256, *options)


def wheel(workspace: Workspace, version: str, tag: str, sha256: str | None) -> Path:
    python, _, platforms = tag.split("-")
    options = (
        "--only-binary=:all:",
        f"--python-version={python.removeprefix('cp')}",
        f"--platform={platforms.partition('.')[0]}",
    )
    return _download(workspace, f"coremltools-{version}-{tag}.whl", version, sha256, *options)


def _download(
    workspace: Workspace, name: str, version: str, sha256: str | None, *options: str
) -> Path:
    path = workspace.work / "downloads" / name
    if path.exists() and sha256 in (None, files.file_sha256(path)):
        return path
    note(f"Downloading {name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        # pip runs an sdist's setup.py, so pip itself must check the hash, and do it first.
        wanted = Path(folder, "requirements.txt")
        wanted.write_text(
            f"coremltools=={version}" + (f" --hash=sha256:{sha256}" if sha256 else "")
        )
        try:
            environment.pip(
                workspace, "download", "--no-deps", *options, "-r", wanted, "-d", folder
            )
        except WorkspaceError as error:
            if "DO NOT MATCH THE HASHES" in str(error):
                raise WorkspaceError(
                    f"{name} does not have the SHA-256 that workspace.toml gives, so it was not "
                    "used: check that file, and pip's index"
                ) from None
            if "No matching distribution" in str(error):
                raise NotReleased(
                    f"pip finds no {name}: check the version and the network ({error})"
                ) from None
            raise
        if not Path(folder, name).exists():
            raise NotReleased(f"coremltools {version} has no file {name}: check the version")
        return Path(folder, name).replace(path)


def ref_for(version: str) -> str:
    """Where .work/patched keeps a release that was fetched to be compared."""
    return f"refs/upstream/release/{version}"


def commit_of_sdist(workspace: Workspace, archive: Path) -> str:
    """The sdist's files as a commit in .work/patched, with the same id on every machine."""
    unpacked = workspace.work / "unpacked"
    shutil.rmtree(unpacked, ignore_errors=True)
    with tarfile.open(archive) as tar:
        tar.extractall(unpacked, filter="data")
    (top,) = unpacked.iterdir()
    with private_index() as env:
        env |= {"GIT_DIR": str(workspace.patched / ".git"), "GIT_WORK_TREE": str(top)}
        git(top, "add", "--force", "--", ".", *(f":!{name}" for name in _GENERATED), env=env)
        tree = git(top, "write-tree", env=env)
    shutil.rmtree(unpacked)
    like = CommitData(f"Import {archive.name}", *TOOL_IDENTITY, UNDATED)
    return commits.write(workspace.patched, like, tree, None)


def libraries_in(wheel_file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(wheel_file) as archive:
        return {
            name: archive.read(name) for name in filter(libraries.is_native, archive.namelist())
        }
