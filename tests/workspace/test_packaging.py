"""The two wheels: the patched coremltools, and this tool with what `init` needs."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from packaging.utils import parse_wheel_filename

import fake_upstream
from coreml_workspace import config
from coreml_workspace.series import series_file, stack
from coreml_workspace.workspace import Workspace
from sandbox import SCRIPTS, Sandbox, read, write

PROJECT = Workspace(SCRIPTS.parent)


def test_the_wheel_has_the_patched_files_the_libraries_and_the_licence(sandbox):
    sandbox.edit(sandbox.with_result("pool", "1"))
    sandbox.workspace.wheel_page.write_text("pool gives 1")
    warning, path = sandbox.run("wheel").splitlines()
    assert "includes uncommitted edits" in warning
    assert Path(path).parent == sandbox.root / "dist"
    _, version, _, tags = parse_wheel_filename(Path(path).name)
    assert str(version) == f"1.0+patched.g{stack.load(sandbox.workspace).working_tree[:10]}"
    assert list(map(str, tags)) == [fake_upstream.TAG]
    with zipfile.ZipFile(path) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    assert {name: files[f"coremltools/{name}"] for name in sandbox.sources()} == sandbox.sources()
    assert b"licence of upstream" in files[f"coremltools-{version}.dist-info/licenses/LICENSE.txt"]
    assert files["coremltools/README.md"] == b"pool gives 1"


def test_the_wheels_page_names_each_patch_and_no_other():
    rows = re.findall(r"^\| .* \| ([a-z0-9, -]+) \|$", PROJECT.wheel_page.read_text(), re.MULTILINE)
    named = {slug for row in rows for slug in row.split(", ")} - {"---"}
    assert named == set(series_file.read(PROJECT)) - {"pad-tests"}


def test_the_tools_own_wheel_makes_a_workspace(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT.root, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert (tmp_path / "site/coreml_workspace/versions.toml").exists()
    Sandbox(tmp_path).cli("init", "new", env={"PYTHONPATH": str(tmp_path / "site")})
    made = Workspace(tmp_path / "new")
    assert config.load(made) == config.load(PROJECT)
    assert read(made.patches) == read(PROJECT.patches)
    sweeps = {name: data for name, data in read(PROJECT.sweeps).items() if name.endswith(".py")}
    assert read(made.sweeps) == sweeps != {}


def test_an_empty_workspace_has_the_pin_and_no_patches(tmp_path):
    Sandbox(tmp_path).run("init", "--empty", "new")
    made = Workspace(tmp_path / "new")
    assert config.load(made) == config.load(PROJECT)
    assert (series_file.read(made), series_file.unlisted(made), made.sweeps.exists()) == (
        [],
        [],
        False,
    )


def test_init_finishes_its_own_work_but_overwrites_nobody_elses(tmp_path):
    here = Sandbox(tmp_path)
    here.run("init", ".")
    complete = read(tmp_path)
    write(tmp_path, {"workspace.toml": None})
    here.run("init", ".")
    assert read(tmp_path) == complete
    write(tmp_path, {"patches/series": "mine.patch\n"})
    assert "is not empty" in here.refused("init", ".")
