"""The graph passes that rewrite pads must keep a program's results, and keep it loadable.

Each program is written once, against a namespace that is either MIL's builder or NumPy.
"""

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder, testing_reqs

SHAPE = (1, 3, 4, 5)


class Mil:
    @staticmethod
    def pad(x, amounts, mode="constant"):
        return Builder.pad(x=x, pad=amounts, mode=mode)

    @staticmethod
    def slice(x, *slices):
        slices = (slice(None),) * (x.rank - len(slices)) + slices
        return Builder.slice_by_index(
            x=x,
            begin=[s.start or 0 for s in slices],
            end=[s.stop or 0 for s in slices],
            stride=[s.step or 1 for s in slices],
            begin_mask=[s.start is None for s in slices],
            end_mask=[s.stop is None for s in slices],
        )

    @staticmethod
    def concat(values, axis):
        return Builder.concat(values=values, axis=axis)

    @staticmethod
    def sum_channels(x, perm):
        x = Builder.transpose(x=x, perm=perm)
        return Builder.conv(x=x, weight=np.ones((1, x.shape[1], 1, 1), np.float32))


class NumPy:
    concat = staticmethod(np.concatenate)

    @staticmethod
    def pad(x, amounts, mode="constant"):
        amounts = np.reshape([0] * (2 * x.ndim - len(amounts)) + amounts, (-1, 2))
        return np.pad(x, amounts, "edge" if mode == "replicate" else mode)

    @staticmethod
    def slice(x, *slices):
        return x[(..., *slices)]

    @staticmethod
    def sum_channels(x, perm):
        return x.transpose(perm).sum(axis=1, keepdims=True)


FIRST, LAST, ALL = slice(1, 2), slice(-2, -1), slice(None)


def shared_slice(ops, x):
    left = ops.slice(x, FIRST)
    return [ops.concat([left, x, ops.slice(x, LAST)], -1), ops.concat([left, left], -1)]


def one_slice_on_both_sides(ops, x):
    x = ops.slice(x, slice(0, 3))
    middle = ops.slice(x, FIRST)
    return [ops.concat([middle, x, middle], -1)]


def other_axis_reversed(ops, x):
    return [ops.concat([ops.slice(x, FIRST, ALL), x, ops.slice(x, LAST, slice(None, None, -1))], 2)]


def first_pad_is_an_output(ops, x):
    first = ops.pad(x, [1, 2])
    return [first, ops.pad(first, [2, 1])]


def one_branch_cannot_move(ops, x):
    x = ops.pad(x, [1, 1, 1, 1], "reflect")
    return [ops.sum_channels(x, [0, 1, 3, 2]), ops.sum_channels(x, [0, 3, 1, 2])]


PROGRAMS = {
    "slices-real-reflection": lambda ops, x: [
        ops.concat([ops.slice(x, FIRST), x, ops.slice(x, LAST)], -1)
    ],
    "slices-input-twice": lambda ops, x: [ops.concat([ops.slice(x, FIRST), x, x], -1)],
    "slices-shared": shared_slice,
    "slices-same-on-both-sides": one_slice_on_both_sides,
    "slices-other-axis-reversed": other_axis_reversed,
    "merge-reflect-too-wide": lambda ops, x: [
        ops.pad(ops.pad(x, [3, 0], "reflect"), [0, 6], "reflect")
    ],
    "merge-replicate-too-wide": lambda ops, x: [
        ops.pad(ops.pad(x, [3, 0], "replicate"), [0, 6], "replicate")
    ],
    "merge-first-is-output": first_pad_is_an_output,
    "conv-illegal-axes": lambda ops, x: [
        ops.sum_channels(ops.pad(x, [0, 0, 0, 0, 1, 1, 1, 1], "reflect"), [0, 3, 1, 2])
    ],
    "conv-short-amounts": lambda ops, x: [ops.sum_channels(ops.pad(x, [1, 1]), [0, 3, 1, 2])],
    "conv-one-branch": one_branch_cannot_move,
}


@pytest.mark.parametrize("backend", testing_reqs.backends, ids="-".join)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS.keys())
def test_passes_keep_results(program, backend):
    convert_to, precision = backend
    mil = Builder.program(input_specs=[Builder.TensorSpec(SHAPE)])(lambda x: program(Mil, x))
    options = {}
    if convert_to == "mlprogram":
        options["compute_precision"] = ct.precision("float" + precision.removeprefix("fp"))
    mlmodel = ct.convert(mil, convert_to=convert_to, **options)

    x = np.random.default_rng(0).permutation(60).reshape(SHAPE).astype(np.float32) + 1
    predicted = mlmodel.predict({"x": x})
    outputs = mlmodel.get_spec().description.output
    for output, expected in zip(outputs, program(NumPy, x), strict=True):
        np.testing.assert_array_equal(predicted[output.name], expected)
