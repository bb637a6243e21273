"""Fetches upstream's released files with pip, checks them, and keeps them in .work/downloads."""

import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

from coreml_workspace import environment, files
from coreml_workspace.errors import WorkspaceError
from coreml_workspace.git import commits
from coreml_workspace.git.commits import CommitData
from coreml_workspace.git.run import git, private_index
from coreml_workspace.output import note
from coreml_workspace.upstream import libraries
from coreml_workspace.workspace import Workspace

# Packaging adds these to an sdist; upstream's commit does not have them.
_GENERATED = ("PKG-INFO", "setup.cfg", "coremltools.egg-info")


def sdist(workspace: Workspace, version: str, sha256: str | None) -> Path:
    """With no hash, take whatever the index serves. That is how `bump` learns the hash."""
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
        checked = f" --hash=sha256:{sha256}" if sha256 else ""
        wanted.write_text(f"coremltools=={version}{checked}")
        purpose = f"fetch {name}" + (" with the SHA-256 in workspace.toml" if sha256 else "")
        options += ("--no-deps", "--requirement", str(wanted), "--dest", folder)
        environment.pip(workspace, purpose, "download", *options)
        if not Path(folder, name).exists():
            raise WorkspaceError(f"coremltools {version} has no file {name}: check the version")
        return Path(folder, name).replace(path)


def ref_for(version: str) -> str:
    """Return the ref under which .work/patched keeps a release that was fetched for a review."""
    return f"refs/upstream/release/{version}"


def commit_of_sdist(workspace: Workspace, archive: Path) -> str:
    """Commit the sdist's files in .work/patched, with the same id on every machine."""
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
    like = CommitData(f"Import {archive.name}")
    return commits.write(workspace.patched, like, tree, None)


def libraries_in(wheel_file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(wheel_file) as archive:
        names = filter(libraries.is_native, archive.namelist())
        return {name: archive.read(name) for name in names}
