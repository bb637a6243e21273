"""A patch that lets a model convert, but with wrong numbers, is worse than main's error."""

from real_workspace import ROOT

# Core ML reflects only the last two axes. Like coremltools' pull request 2701, this change gets
# round that. It pads integers as floats, which fp16 then rounds.
PAD = "def pad(context, node):\n"
PAD_AS_FLOATS = """\
def pad(context, node):
    x = context[node.inputs[0]]
    if types.is_int(x.dtype):
        x = mb.transpose(x=mb.cast(x=x, dtype="fp32"), perm=[0, 1, 4, 3, 2])
        x = mb.transpose(x=mb.pad(x=x, pad=[1, 1], mode="reflect"), perm=[0, 1, 4, 3, 2])
        context.add(mb.cast(x=x, dtype="int32", name=node.name))
        return
"""
MODEL = """\
import torch

model = torch.nn.ReflectionPad3d((0, 0, 0, 0, 1, 1))
inputs = (torch.arange(5001, 5009, dtype=torch.int32).reshape(1, 1, 2, 2, 2),)
"""
TEST = """\
class TestPadOfIds(TorchBaseTest):
    @pytest.mark.parametrize("backend", backends)
    def test_it(self, backend):
        ids = torch.arange(5001, 5009, dtype=torch.int32).reshape(1, 1, 2, 2, 2)
        model = nn.ReflectionPad3d((0, 0, 0, 0, 1, 1))
        self.run_compare_torch(ids, model, input_as_shape=False, backend=backend)
"""


def traced_verdicts(results):
    cases = (case for case in results["tests"] if case["frontend"] != "torchexport")
    return {(case["precision"], case["verdict"]) for case in cases}


def test_in_a_users_model(on_pin, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    on_pin.replace(PAD, PAD_AS_FLOATS)
    results = on_pin.test("--model", tmp_path / "model.py", status=1)
    assert traced_verdicts(results) == {("fp16", "regressed"), ("fp32", "fixed")}
    assert " on main, wrong now" in (ROOT / ".work/report/report.md").read_text()


def test_in_a_test_written_as_upstream_does(on_pin):
    on_pin.replace(PAD, PAD_AS_FLOATS)
    on_pin.append(TEST)
    results = on_pin.test("TestPadOfIds::test_it", status=1)
    assert traced_verdicts(results) == {("fp16", "regressed"), ("fp32", "fixed")}
