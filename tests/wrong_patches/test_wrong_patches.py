"""Plausible wrong fixes, each of which the A/B must turn red, and for the right reason.

Each is one more commit on the real series, given to `test --patch`. It needs a built workspace.
"""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OPS = "coremltools/converters/mil/frontend/torch/ops.py"
TESTS = "coremltools/converters/mil/frontend/torch/test/test_torch_ops.py"
PASSES = "coremltools/converters/mil/mil/passes/defs/optimize_conv.py"

ANY_AXES = "TestPadAnyAxes::test_aten_ops"
PAD_OP = "    value = nptype_from_builtin(x.dtype)(value)\n"
POOL_OP = "        pool = _pool(mb.max_pool, x, kernel_sizes, strides, pad, ceil_mode, node.name)\n"
PAD_2D_TEST = "    def test_constant_pad_2d(self, compute_unit, backend, frontend):\n"
WRONG_VALUES = "Mismatched elements|further off than fp16 explains"
WRONG_SHAPE = "Items are not equal"
REFUSED = "more than two dimensions|Unsupported mode for Pad layer"


@dataclass
class Wrong:
    old: str
    new: str
    test: str
    cause: str
    file: str = OPS
    # The cells, of six, in which it must be caught.
    cells: int = 6


WRONG = {
    "reflect and replicate swapped": Wrong(
        PAD_OP,
        PAD_OP + '    mode = {"reflect": "replicate", "replicate": "reflect"}.get(mode, mode)\n',
        ANY_AXES,
        WRONG_VALUES,
    ),
    "three axes padded in chunks of two arbitrary axes": Wrong(
        PAD_OP,
        PAD_OP
        + """\
    axes = [axis for axis in range(x.rank) if any(pad[2 * axis : 2 * axis + 2])]
    for start in range(0, len(axes), 2):
        chunk = [n if i // 2 in axes[start : start + 2] else 0 for i, n in enumerate(pad)]
        x = mb.pad(x=x, pad=chunk, mode=mode, constant_val=value)
    return mb.identity(x=x, name=name)
""",
        ANY_AXES,
        REFUSED,
    ),
    "left and right swapped": Wrong(
        PAD_OP,
        PAD_OP + "    pad = [pad[i ^ 1] for i in range(len(pad))]\n",
        "TestPad::test_constant_pad_2d",
        WRONG_VALUES,
    ),
    "a fill off by 0.1": Wrong(
        PAD_OP, "    value += 0.1\n" + PAD_OP, "TestPad::test_constant_pad_2d", WRONG_VALUES
    ),
    "a wrong transpose back": Wrong(
        "mode=mode, constant_val=value)\n                x = mb.transpose(x=x, perm=perm)\n",
        """mode=mode, constant_val=value)
                back = [*range(axis), x.rank - 1, *range(axis, x.rank - 1)]
                x = mb.transpose(x=x, perm=back)
""",
        ANY_AXES,
        WRONG_SHAPE,
    ),
    "circular margins taken from the near side": Wrong(
        "    if at_end:\n        return _slice_axis(x, axis, 0, width)\n",
        "    if not at_end:\n        return _slice_axis(x, axis, 0, width)\n",
        "TestPadCircular::test_circular",
        WRONG_VALUES,
    ),
    "a reflect pad moved onto a leading axis by a graph pass": Wrong(
        'pad_op.mode.val != "constant" and np.any(pad_amounts_new[:-2])',
        "False",
        "TestPadAnyAxes::test_conv3d",
        REFUSED,
        file=PASSES,
    ),
    "zero padding before max_pool": Wrong(
        POOL_OP,
        "        x, pad = mb.pad(x=x, pad=pad, constant_val=0.0), 0 * pad\n" + POOL_OP,
        "TestMaxPool::test_max_pool1d",
        WRONG_VALUES,
    ),
    "a missing squeeze": Wrong(
        "    return mb.squeeze(x=x, axes=[0], name=name)\n",
        "    return mb.identity(x=x, name=name)\n",
        "TestPoolUnbatched",
        WRONG_SHAPE,
    ),
    "the index of the last of equal values": Wrong(
        "mb.greater(x=later, y=earlier)",
        "mb.greater_equal(x=later, y=earlier)",
        "TestMaxPoolBySlicing::test_return_indices",
        WRONG_VALUES,
    ),
    "an upstream test skipped": Wrong(
        PAD_2D_TEST,
        PAD_2D_TEST
        + '        if backend[0] == "neuralnetwork":\n            pytest.skip("slow")\n',
        "TestPad::test_constant_pad_2d",
        "Changes-Test: TestPad::test_constant_pad_2d",
        file=TESTS,
        cells=0,
    ),
    "an upstream test weakened": Wrong(
        "torch.nn.ConstantPad2d((5, 6, 3, 8), 3.5)",
        "torch.nn.ConstantPad2d((5, 5, 3, 3), 0.0)",
        "TestPad::test_constant_pad_2d",
        "Changes-Test: TestPad::test_constant_pad_2d",
        file=TESTS,
        cells=0,
    ),
}


def git(folder, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    command = ["git", "-C", folder, *identity, *args]
    return subprocess.run(command, check=True, capture_output=True).stdout


@pytest.fixture
def clone(tmp_path):
    git(tmp_path, "clone", ROOT / ".work" / "patched", "tree")
    return tmp_path / "tree"


def ab(clone, *tests):
    patch = clone.parent / "wrong.patch"
    patch.write_bytes(git(clone, "format-patch", "--stdout", "pin"))
    command = [sys.executable, "-m", "coreml_workspace", "test", "--patch", patch, *tests]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.returncode, json.loads((ROOT / ".work/report/results.json").read_text())


def test_the_series_itself_is_green(clone):
    assert ab(clone, ANY_AXES)[0] == 0


@pytest.mark.parametrize("wrong", WRONG.values(), ids=WRONG.keys())
def test_a_wrong_patch_is_red(clone, wrong):
    text = (clone / wrong.file).read_text()
    assert text.count(wrong.old) == 1, "the series has changed: aim this wrong patch anew"
    (clone / wrong.file).write_text(text.replace(wrong.old, wrong.new))
    git(clone, "commit", "--all", "--message", "A wrong fix")

    status, results = ab(clone, wrong.test)
    assert status == 1
    caught = {
        (case["backend"], case["precision"], case["frontend"])
        for case in results["tests"]
        if re.search(wrong.cause, case["patched"].get("detail", ""))
    }
    assert len(caught) == wrong.cells
    assert caught or any(wrong.cause in problem for problem in results["problems"])
