"""A risk was reported on some Macs, is disputed, or fails in upstream's own tests.

A risk never stops a model. Each pattern is as narrow as its source, so an ordinary model has none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from coreml_reference.sources import EXECUTORCH, OP_TESTS, OPS, RUSTNN, TORCH, TORCH_TESTS, UPSTREAM

_found: ContextVar[set[str]] = ContextVar("risks")


@dataclass(frozen=True)
class Risk:
    name: str
    statement: str
    source: str

    def __str__(self) -> str:
        # Nothing of the model is in it, so that the risks of two models can be compared.
        return f"{self.statement} [{self.name}: {self.source}]"

    def note(self, applies: object = True) -> None:
        if applies:
            _found.get().add(str(self))


@contextmanager
def collecting(found: set[str]) -> Iterator[None]:
    token = _found.set(found)
    try:
        yield
    finally:
        _found.reset(token)


_TF_TESTS = "coremltools/converters/mil/frontend/tensorflow/test/test_ops.py"
_TF2_TESTS = "coremltools/converters/mil/frontend/tensorflow2/test/test_v2_ops.py"
_COMPRESSION_TESTS = "coremltools/test/optimize/coreml/test_post_training_quantization.py"

# Any op or model
DEFAULT_LEFT_OUT = Risk(
    "default-left-out",
    "an op leaves out an input that Apple's builder fills in, and such ops have failed to load",
    f"{UPSTREAM}/issues/2127, {RUSTNN}/pull/102",
)
STATE_FIXED_AND_RANGE = Risk(
    "state-fixed-and-range",
    "a model with a state, an input of fixed shape and one with a range crashed the process",
    f"{UPSTREAM}/issues/2548",
)
STATE_COLOR_OUTPUT = Risk(
    "state-color-output",
    "a model with a state and a color image as an output fails",
    f"rdar://138957606 in {TORCH}/test/test_torch_stateful_model.py",
)

# Padding and pooling
PAD_SIZE = Risk(
    "pad-size",
    "reflect by more than size - 1, or replicate by more than size, runs with undefined values",
    f"{OPS}/iOS15/tensor_operation.py",
)
PAD_DYNAMIC = Risk(
    "pad-dynamic",
    "a pad above rank 1 whose amounts are computed at run time is said to fail, though "
    "upstream's TensorFlow tests run one",
    f"{TORCH}/ops.py, {_TF_TESTS}",
)
AVG_POOL_7_4_3 = Risk(
    "avg-pool-7-4-3",
    "a 2-D average with kernel 7, stride 4 and padding 3 gave wrong values",
    f"{UPSTREAM}/issues/1901",
)
POOL_SAME_LOWER = Risk(
    "pool-same-lower",
    "1-D pooling with same_lower padding gives wrong values",
    f"rdar://98852008 in {OP_TESTS}/iOS14/test_pool.py",
)

# Integers
LARGE_INTEGERS = Risk(
    "large-integers",
    "integer arithmetic and select were seen to run in fp32, and so to be inexact past 2^24",
    f"{RUSTNN}/pull/183, {RUSTNN}/pull/235",
)
NETWORK_INTEGERS = Risk(
    "network-integers",
    "off the CPU a neural network computes in fp16, which rounds indices and other integers "
    "past 2,048",
    "docs-guides/source/typed-execution.md",
)
NARROW_CAST = Risk(
    "narrow-cast",
    "a value that a 16-bit integer cannot hold wrapped on one Mac and not on another",
    f"{UPSTREAM}/pull/2626, {UPSTREAM}/issues/2222",
)
INT32_MATMUL = Risk(
    "int32-matmul",
    "an int32 matrix product failed to load, though upstream's tests run one",
    f"{EXECUTORCH}/issues/11691, {OP_TESTS}/iOS17/test_linear.py",
)
INT8_FEATURES = Risk(
    "int8-features",
    "a model with int8 inputs or outputs fails",
    f"rdar://155895085 in {TORCH}/test/test_torch_conversion_api.py",
)
UINT8_IMAGE = Risk(
    "uint8-image",
    "a grayscale image taken as uint8 fails in a model that returns a tensor",
    f"rdar://145013834 in {TORCH}/test/test_torch_conversion_api.py",
)

# Slices and shapes
EMPTY_SLICE = Risk(
    "empty-slice",
    "a slice with an empty range does not compile",
    "slice_op_builder.cc in https://github.com/microsoft/onnxruntime",
)
EMPTY_CONCAT = Risk(
    "empty-concat", "a concat above rank 1 is said not to allow an empty tensor", f"{TORCH}/ops.py"
)
SLICE_ZERO_BOUND = Risk(
    "slice-zero-bound",
    "a slice of a flexible tensor failed at run time when an input's lower bound was 0",
    f"{UPSTREAM}/issues/2516",
)
SLICE_BACKWARDS = Risk(
    "slice-backwards",
    "a slice with a negative stride and explicit bounds on an axis of size 1 fails",
    f"rdar://99664032 in {OP_TESTS}/iOS14/test_tensor_transformation.py",
)
SLICE_AFTER_INNER_PRODUCT = Risk(
    "slice-after-inner-product",
    "a slice layer that cuts the first columns off an innerProduct's result did not compile",
    f"{UPSTREAM}/issues/1373",
)
SCALAR_UPDATE = Risk(
    "scalar-update",
    "slice_update does not support a scalar update",
    f"rdar://128221986 in {OP_TESTS}/iOS18/test_tensor_transformation.py",
)
SLICE_UPDATE_BOUNDS = Risk(
    "slice-update-bounds",
    "a slice_update of a fixed-shape tensor fails when its bounds are computed at run time and "
    "its update is constant or of flexible shape",
    f"rdar://133494070 in {TORCH_TESTS}",
)
SLICE_UPDATE_OFF_CPU = Risk(
    "slice-update-off-cpu",
    "off the CPU, a slice_update that writes a constant at an integer index fails",
    f"rdar://128024502 in {TORCH_TESTS}",
)
STATE_SLICE_UPDATE = Risk(
    "state-slice-update",
    "writing a slice_update's result to a state fails or crashes, though one of upstream's tests "
    "runs it",
    f"rdar://138957299 in {OP_TESTS}/iOS18/test_states.py, "
    f"rdar://152066678 in {TORCH}/test/test_torch_conversion_api.py",
)
FLEXIBLE_SPLIT = Risk(
    "flexible-split",
    "on the GPU, an ML Program's split of a flexible tensor fails",
    f"rdar://97398133 in {_TF_TESTS}",
)
SQUEEZE_SIZE = Risk(
    "squeeze-size",
    "a squeeze of an axis whose size is not 1 fails on the CPU, and in a neural network",
    f"rdar://124555262 in {OP_TESTS}/iOS14/test_tensor_transformation.py",
)
EXPANDED_SCALAR = Risk(
    "expanded-scalar",
    "a neural network gives a squeezed scalar one axis too many when it is expanded",
    f"rdar://134723147 in {TORCH_TESTS}",
)

# Indices
UNDEFINED_INDEX = Risk(
    "undefined-index",
    "from iOS 17, a negative or too large index that is not validated gives undefined values",
    f"{OPS}/iOS17/scatter_gather.py",
)
SCATTER_VALIDATION = Risk(
    "scatter-validation",
    "on iOS 18, a scatter does not refuse a negative index under validate_indices as it should",
    f"rdar://128089254 in {OP_TESTS}/iOS17/test_scatter_gather.py",
)
SCATTER_ONE_CONSTANT = Risk(
    "scatter-one-constant",
    "a scatter of one constant at an index that is computed at run time fails",
    f"rdar://139220143 in {TORCH_TESTS}",
)
SCATTER_ND_COMPUTED = Risk(
    "scatter-nd-computed",
    "from iOS 17, a scatter_nd that adds or writes whole slices at several coordinates computed "
    "at run time fails, though upstream's tests run others like it",
    f"rdar://133476254 in {TORCH_TESTS}",
)
MASK_GATHER = Risk(
    "mask-gather",
    "a gather_nd at the positions that non_zero finds aborted the process",
    f"test_index_bool_indices in {TORCH_TESTS}",
)
ALONG_AXIS_SIZES = Risk(
    "along-axis-sizes",
    "a gather or scatter along an axis is defined only where the other axes of its data and "
    "indices are equal",
    f"{OPS}/iOS15/scatter_gather.py",
)
SORT_TIES = Risk(
    "sort-ties",
    "the indices of equal values may come in any order from a sort or a topk",
    f"{OPS}/iOS15/tensor_operation.py, {UPSTREAM}/pull/2782",
)

# Precision
FP16_ACCUMULATION = Risk(
    "fp16-accumulation",
    "Core ML may add in fp16, where a sum of 1,024 terms or more drifts and a large one overflows",
    f"{UPSTREAM}/issues/2625",
)
ROUND_HALVES = Risk(
    "round-halves",
    "a half is rounded up or down, depending on the compute unit",
    "https://github.com/webmachinelearning/webnn/issues/817",
)
LOG_EPSILON = Risk(
    "log-epsilon",
    "a neural network's log of a value near 0 depends on an epsilon that is documented only for "
    "division",
    "coremltools/models/neural_network/builder.py",
)
INTERPOLATED_INFINITY = Risk(
    "interpolated-infinity",
    "nothing defines linear interpolation of an infinity, so it may be NaN even at the same size",
    f"{OPS}/iOS15/image_resizing.py",
)
SOFTPLUS_OVERFLOW = Risk(
    "softplus-overflow",
    "on the Neural Engine, an fp16 softplus drops to 0 above 10.4",
    f"{UPSTREAM}/issues/2687",
)
LOG_SUM_EXP_OVERFLOW = Risk(
    "log-sum-exp-overflow",
    "reduce_log_sum_exp was wrong where the sum of exponentials overflows its type",
    f"{UPSTREAM}/issues/2690, {RUSTNN}/pull/183",
)
RANGE_STEP = Risk(
    "range-step",
    "a range with a step of 1e-6 or less is inexact",
    f"rdar://88998831 in {TORCH_TESTS}",
)
TINY_EPSILON = Risk(
    "tiny-epsilon",
    "on Intel Macs, a batchnorm layer with an epsilon of 1e-10 or less fails",
    f"rdar://108739991 in {_TF_TESTS}",
)
LOW_BIT_INNER_PRODUCT = Risk(
    "low-bit-inner-product",
    "an innerProduct layer with 3-bit linear or 1-bit palettized weights fails",
    "rdar://101370330 in coremltools/test/neural_network/test_nn_builder.py",
)

# Single ops
GROUPED_DILATED_CONV = Risk(
    "grouped-dilated-conv",
    "a convolution with groups and a dilation crashed the process",
    f"{UPSTREAM}/issues/2574, {EXECUTORCH}/issues/11688",
)
CONV_WEIGHT_INPUT = Risk(
    "conv-weight-input",
    "on the GPU, a convolution whose weight is computed at run time fails",
    f"rdar://97398343 in {OP_TESTS}/iOS14/test_conv.py",
)
BATCH_NORM_3D = Risk(
    "batch-norm-3d",
    "an fp16 batch_norm of rank 5 crashed the process",
    f"{EXECUTORCH}/issues/11701",
)
PRELU_RANK = Risk(
    "prelu-rank",
    "a prelu of rank 3 or 5 whose slopes differ fails",
    f"rdar://91442339 in {OP_TESTS}/iOS14/test_activation.py",
)
GRU_RESET_AFTER = Risk(
    "gru-reset-after",
    "a gru with reset_after does not match torch",
    f"rdar://128479517 in {OP_TESTS}/iOS18/test_recurrent.py",
)
SPARSE_LSTM_80 = Risk(
    "sparse-lstm-80",
    "an lstm of 80 units with pruned weights gave wrong values once they were quantized too",
    f"rdar://137003019 in {_COMPRESSION_TESTS}",
)
FLEXIBLE_MASK = Risk(
    "flexible-mask",
    "scaled_dot_product_attention fails with a mask of flexible shape",
    f"rdar://139460266 in {TORCH_TESTS}",
)
ATTENTION_INT8_GATHER = Risk(
    "attention-int8-gather",
    "no compute unit runs scaled_dot_product_attention beside a gather from an int8 constant",
    f"test_skip_bool in {_COMPRESSION_TESTS}",
)
FLEXIBLE_EINSUM = Risk(
    "flexible-einsum",
    "an einsum of flexible shapes fails after macOS 14.2",
    f"rdar://120386990 in {TORCH_TESTS}",
)
QUANTIZED_VECTOR_PALETTE = Risk(
    "quantized-vector-palette",
    "a quantized palette of vectors fails when it has groups on another axis than its vectors'",
    f"rdar://148464551 in {OP_TESTS}/iOS18/test_compression.py",
)
RESIZE_INHERITED = Risk(
    "resize-inherited",
    "a resize whose shape holds a 0 fails",
    f"rdar://112418424 in {OP_TESTS}/iOS17/test_image_resizing.py",
)
BILINEAR_RANK_3 = Risk(
    "bilinear-rank-3",
    "a bilinear resize of rank 3 fails or crashes, unless its mode is unalign_corners",
    f"rdar://78343191 and rdar://85318710 in {OP_TESTS}/iOS14/test_image_resizing.py",
)
FRACTIONAL_NEAREST = Risk(
    "fractional-nearest",
    "on the GPU, a nearest upsample by a fractional factor fails",
    f"rdar://97398448 in {OP_TESTS}/iOS15/test_image_resizing.py",
)
NEAREST_TO_SIZE = Risk(
    "nearest-to-size",
    "on the GPU, resize_nearest_neighbor fails",
    f"rdar://97399545 in {_TF2_TESTS}",
)
NESTED_LOOPS = Risk(
    "nested-loops",
    "a loop inside a loop fails in a neural network",
    f"rdar://96862073 in {OP_TESTS}/iOS14/test_control_flow.py",
)
