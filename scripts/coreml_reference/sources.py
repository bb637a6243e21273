"""Where rules and risks come from. A path is one in apple/coremltools."""

OPS = "coremltools/converters/mil/mil/ops/defs"
OP_TESTS = "coremltools/converters/mil/mil/ops/tests"
TORCH = "coremltools/converters/mil/frontend/torch"
TORCH_TESTS = f"{TORCH}/test/test_torch_ops.py"
VALIDATORS = "mlmodel/src/Validation"
UPSTREAM = "https://github.com/apple/coremltools"
EXECUTORCH = "https://github.com/pytorch/executorch"
