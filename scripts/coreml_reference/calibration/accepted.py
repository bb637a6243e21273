"""Cases that fail after making a model, for a reason that is no fault of the reference."""

import re
from typing import NamedTuple

from coreml_reference.sources import OPS


class Accepted(NamedTuple):
    """`cases` is searched for in a case's id, and `failure` in its error."""

    cases: str
    failure: str
    reason: str
    source: str

    def covers(self, test_id: str, message: str) -> bool:
        return bool(re.search(self.cases, test_id) and re.search(self.failure, message))


_FP32 = "'mlprogram', (precision=)?'fp32'"
_OFF_BY_DEFAULT = "INCLUDE_MIL_FP32_UNIT_TESTS in coremltools/converters/mil/testing_reqs.py"

ACCEPTED = [
    Accepted(
        rf"^(?=.*{_FP32}).*(float16|fp16)",
        r"Max absolute difference among violations: 0\.00",
        "fp16 tensors are held to fp32's tolerance, in cases that upstream does not run by default",
        _OFF_BY_DEFAULT,
    ),
    Accepted(
        rf"(test_gather_nd_int16_indices|TestResample::test_builder_to_backend_smoke).*{_FP32}",
        r"assert (False|0 == \d)",
        "an fp32 model is asked for the casts of an fp16 one, in cases that upstream does not run "
        "by default",
        _OFF_BY_DEFAULT,
    ),
    Accepted(
        rf"TestNormalizationLocalResponseNorm::test_builder_to_backend_smoke.*{_FP32}",
        "Not equal to tolerance",
        "the expected values normalise along axis 0, as a neural network does at rank 3; the op's "
        "definition and its stress test use axis 1",
        f"{OPS}/iOS15/normalization.py",
    ),
    Accepted(
        "test_stable_sort_program_does_not_underflow_output",
        "array_equal",
        "the test unpacks the outputs by position, and expects the reverse of the model's order",
        "coremltools/converters/mil/mil/passes/tests/test_quantization_passes.py",
    ),
    Accepted(
        "NewLayersSimpleTest::test_topk_cpu",
        "to be within",
        "the expected indices come from a sort that is not stable, among ties",
        "coremltools/test/neural_network/test_numpy_nn_layers.py",
    ),
    Accepted(
        "MLModelTest::test_rename_(input_bad|output)",
        'Provided key "feature_1"',
        "an earlier test ends at a glmRegressor, which is not implemented, before it undoes its "
        "change to the model that the class shares",
        "coremltools/test/neural_network/test_model.py",
    ),
    Accepted(
        "TestConcatToPixelShuffle::test_nested",
        "unexpected keyword argument 'newshape'",
        "the test itself uses an argument that NumPy has removed",
        "coremltools/converters/mil/mil/passes/tests/test_passes.py",
    ),
]
