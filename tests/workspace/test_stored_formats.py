"""What the first release stored still opens, and a damaged results.json gets one line."""

import io
import json
import subprocess
import tarfile
from dataclasses import replace

import pytest

from ab_samples import FAILED, PASSED, case, conclude, full_matrix
from ab_sandbox import FILES, commit_fix, results, verdicts
from coreml_workspace.ab.results import codec
from coreml_workspace.ab.results.cases import CaseRun, Size
from coreml_workspace.ab.results.document import ChangedCode
from coreml_workspace.errors import WorkspaceError
from sandbox import SCRIPTS, Sandbox

FORMAT_1 = "e5c59af"
# The sandbox borrows the running environment, which already has what every release installs.
RECORD_THE_VENV = """
import pathlib, sys
from coreml_workspace import environment, workspace
contents = environment.Contents("{}.{}".format(*sys.version_info), environment.pinned("trees"))
environment.record(workspace.Workspace(pathlib.Path.cwd()), contents)
"""


@pytest.fixture
def first_release(tmp_path):
    """The environment in which the command line is that release's."""
    archive = subprocess.run(
        ["git", "archive", FORMAT_1, "scripts"], cwd=SCRIPTS.parent, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"needs this project's history, with the commit {FORMAT_1}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "old", filter="data")
    return {"PYTHONPATH": str(tmp_path / "old/scripts")}


def test_a_workspace_and_shards_of_the_first_release_open(first_release, tmp_path):
    ws = Sandbox.create(tmp_path / "workspace", FILES | {"coremltools/test/conftest.py": None})
    ws.cli(launcher=("-c", RECORD_THE_VENV), env=first_release)
    ws.cli("build", env=first_release)
    commit_fix(ws)
    ws.cli("save", env=first_release)
    ws.edit(ws.with_result("pool", "+x"))
    shards = [tmp_path / f"{number}.json" for number in (1, 2)]
    for number, shard in enumerate(shards, 1):
        ws.cli("test", "--shard", f"{number}/2", env=first_release)
        (ws.workspace.report / "results.json").rename(shard)
    ws.cli("merge", *shards, env=first_release)
    theirs, their_verdicts, stored = results(ws), verdicts(ws), (ws.patches(), ws.sources())
    assert "changed_code" not in theirs

    assert "GOOD: 1 fixed, 0 regressed, 5 still passing" in ws.run("merge", *shards)
    assert is_within(theirs, results(ws))
    ws.stamp_the_venv()
    assert "Up to date" in ws.run("build")
    assert "uncommitted coremltools/ops.py" in ws.run("status")
    ws.run("test")
    assert (verdicts(ws), (ws.patches(), ws.sources())) == (their_verdicts, stored)


def is_within(old, new):
    """Whether `new` only has more keys. A time of 0 may be left out."""
    if isinstance(old, dict):
        return all(is_within(v, new[k]) for k, v in old.items() if (k, v) != ("seconds", 0))
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.fixture
def shard():
    before, after = (
        CaseRun((a,), (text,), (Size(1, 2),)) for a, text in ((FAILED, "a"), (PASSED, "b"))
    )
    changed = [ChangedCode("ops.py", "pad", [[3]], [3], 1, 1)]
    cases = [*full_matrix(), case("test_fix", before, after)]
    return replace(conclude(cases, changed, shard=(1, 2)), notes=["a note"])


def test_results_come_back_as_they_were_written(shard):
    assert codec.decode(codec.encode(shard), "f") == shard


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_open_as_an_editor_or_a_shell_on_windows_saves_them(shard, encoding):
    text = json.dumps(json.loads(codec.encode(shard)), indent=2).replace("\n", "\r\n")
    assert codec.decode(text.encode(encoding), "f") == shard


def paths_in(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


@pytest.mark.parametrize("damage", ["gone", None, {"x": []}])
def test_any_damage_opens_or_gets_one_line(shard, damage):
    refused = set()
    for *parents, key in paths_in(json.loads(codec.encode(shard))):
        data = parent = json.loads(codec.encode(shard))
        for step in parents:
            parent = parent[step]
        parent.pop(key) if damage == "gone" else parent.__setitem__(key, damage)
        try:
            codec.decode(json.dumps(data).encode(), "f")
        except WorkspaceError as error:
            assert "\n" not in str(error)
            refused.add(key)
    assert {"format", "valid", "size", "outcome", "verdict", "base", "id", "shard"} - refused <= (
        {"shard"} if damage is None else set()
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace(b"a note", b"caf\xe9"), "can't decode"),
        (lambda text: text[:-40], "not a whole results.json"),
        (lambda text: text.replace(b'"base"', b'"bass"'), "missing required field `base`"),
        (lambda text: text.replace(b'"format":1', b'"format":2'), "upgrade this one"),
    ],
)
def test_the_line_names_the_cause(shard, change, cause):
    with pytest.raises(WorkspaceError, match=cause):
        codec.decode(change(codec.encode(shard)), "f")
