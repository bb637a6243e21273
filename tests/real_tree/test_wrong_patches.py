"""Plausible wrong fixes, each of which the A/B must turn red, and for the right reason.

Each is one more commit on the real series, given to `test --patch`.
"""

import re
from dataclasses import dataclass

import pytest

from real_workspace import OPS, TESTS

PASSES = "coremltools/converters/mil/mil/passes/defs/optimize_conv.py"

ANY_AXES = "TestPad::test_pad_3d_aten_ops"
PAD_OP = "    value = nptype_from_builtin(x.dtype)(value)\n"
POOL_OP = "        pool = _pool(mb.max_pool, x, kernel_sizes, strides, pad, ceil_mode, node.name)\n"
PAD_2D_TEST = "    def test_constant_pad_2d(self, compute_unit, backend, frontend):\n"
WRONG_VALUES = "Mismatched elements|further off than fp16 explains"
WRONG_SHAPE = "Items are not equal"
REFUSED = "more than two dimensions|Unsupported mode for Pad layer"
# The series tests this pass on MIL programs, which have no frontend.
PAD_BEFORE_TRANSPOSE = """\
class TestPadBeforeTranspose(TorchBaseTest):
    @pytest.mark.parametrize("backend, frontend", itertools.product(backends, frontends))
    def test_it(self, backend, frontend):
        pad = ModuleWrapper(lambda x: nn.functional.pad(x, (1, 1, 1, 1), "reflect").transpose(1, 2))
        model = nn.Sequential(pad, nn.Conv2d(6, 1, 1))
        self.run_compare_torch((1, 3, 4, 5), model, backend=backend, frontend=frontend)
"""


@dataclass
class Wrong:
    old: str
    new: str
    test: str
    cause: str
    file: str = OPS
    # The cells, of six, in which it must be caught.
    cells: int = 6
    added_test: str = ""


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
        "TestPad::test_pad_circular",
        WRONG_VALUES,
    ),
    "a reflect pad moved onto a leading axis by a graph pass": Wrong(
        'pad_op.mode.val != "constant" and np.any(pad_amounts_new[:-2])',
        "False",
        "TestPadBeforeTranspose",
        REFUSED,
        file=PASSES,
        added_test=PAD_BEFORE_TRANSPOSE,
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
        "TestMaxPool::test_pool_unbatched",
        WRONG_SHAPE,
    ),
    "the index of the last of equal values": Wrong(
        "mb.greater(x=later, y=earlier)",
        "mb.greater_equal(x=later, y=earlier)",
        "TestMaxPool::test_max_pool_return_indices",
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


def test_the_series_itself_is_green(on_series):
    assert on_series.test(ANY_AXES, status=0)["counts"]["fixed"]


@pytest.mark.parametrize("wrong", WRONG.values(), ids=WRONG.keys())
def test_a_wrong_patch_is_red(on_series, wrong):
    on_series.replace(wrong.old, wrong.new, wrong.file)
    if wrong.added_test:
        on_series.append(wrong.added_test)
    results = on_series.test(wrong.test, status=1)
    caught = {
        (case["backend"], case["precision"], case["frontend"])
        for case in results["tests"]
        if re.search(wrong.cause, case["patched"].get("detail", ""))
    }
    assert len(caught) == wrong.cells
    assert caught or any(wrong.cause in problem for problem in results["problems"])
