"""Convert a PyTorch model, predict with it, and compare every output with eager torch.

    @every_cell
    @cases({"reflect": Case(nn.ReflectionPad1d(2), Input((1, 2, 5), flexible={-1: (3, 9)}))})
    def test_reflect(case, frontend, decompose, backend):
        check(case, backend, frontend, decompose)

Keep `every_cell` outermost: `backend` then varies fastest, and one export serves all backends.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import coremltools as ct
import hypothesis
import numpy as np
import pytest
import torch
from coremltools.converters.mil import testing_reqs
from coremltools.converters.mil.frontend.torch.utils import TorchFrontend

from coreml_conformance import Cell, Kind, judging
from coreml_conformance.judgement import NotRight
from coreml_conformance.judging import capture, comparison, conversion
from coreml_conformance.judging.inputs import copied, runs_of

BACKENDS = testing_reqs.backends
# (frontend, whether torch.export's default decompositions are run)
FRONTENDS = {
    "trace": (TorchFrontend.TORCHSCRIPT, False),
    "export": (TorchFrontend.TORCHEXPORT, False),
    "decomposed": (TorchFrontend.TORCHEXPORT, True),
}
# For results that involve arithmetic, relative to the largest expected magnitude.
TOLERANCE = {"fp16": 4e-3, "fp32": 1e-5}


@dataclass(frozen=True)
class Input:
    """One model input. The model is captured at `shape` and run there first.

    `flexible` maps an axis to further sizes: run i uses the i-th size of every such axis.
    `values(shape)` replaces the default data.
    """

    shape: tuple
    dtype: torch.dtype = torch.float32
    flexible: dict = field(default_factory=dict)
    enumerated: bool = False
    memory_format: torch.memory_format = torch.contiguous_format
    values: Callable | None = None

    def shapes(self):
        rank = len(self.shape)
        shapes = [tuple(self.shape)]
        for sizes in zip(*self.flexible.values(), strict=True):
            changed = {axis % rank: size for axis, size in zip(self.flexible, sizes, strict=True)}
            shapes.append(tuple(changed.get(axis, size) for axis, size in enumerate(self.shape)))
        return shapes

    def tensor(self, run):
        shape = self.shapes()[run] if self.flexible else self.shape
        data = self.values(shape) if self.values else _shuffled(shape, self.dtype, seed=run)
        return data.to(self.dtype).contiguous(memory_format=self.memory_format)

    def judged(self, runs):
        """As the judge takes it, for this many predictions."""
        return judging.Input(
            tuple(self.tensor(run) for run in range(runs)),
            frozenset(axis % len(self.shape) for axis in self.flexible),
            self.enumerated,
            declared=self.dtype if self.dtype in (torch.float32, torch.float16) else torch.int32,
        )

    def coreml_type(self, name):
        return self.judged(len(self.shapes())).coreml_type(name)


@dataclass(frozen=True, eq=False)
class Case:
    """A module or function, with one `Input` or a tuple of them.

    `exact` is for models that only move data. `script` scripts the model instead of tracing it.
    `target` is the mlprogram deployment target; neuralnetwork has no choice of one.
    """

    model: Callable
    inputs: Input | tuple
    exact: bool = True
    script: bool = False
    target: ct.target | None = None

    @property
    def input_list(self):
        return [self.inputs] if isinstance(self.inputs, Input) else list(self.inputs)

    @functools.cached_property
    def judged_inputs(self):
        runs = max(len(spec.shapes()) for spec in self.input_list)
        return [spec.judged(runs) for spec in self.input_list]

    def runs(self):
        """The input tensors of each prediction."""
        for run in runs_of(self.judged_inputs):
            yield list(copied(run))


def cases(by_id):
    """Parametrize `case` over a {test id: Case} mapping."""
    return pytest.mark.parametrize("case", by_id.values(), ids=by_id.keys())


def cells(*frontends, backends=BACKENDS):
    """Parametrize `frontend`, `decompose` and `backend`, given keys of FRONTENDS."""
    by_frontend = pytest.mark.parametrize(
        ("frontend", "decompose"), [FRONTENDS[name] for name in frontends], ids=frontends
    )
    by_backend = pytest.mark.parametrize("backend", backends, ids="-".join)
    return lambda test: by_backend(by_frontend(test))


every_cell = cells(*FRONTENDS)


def sampled_cells(*frontends):
    """Like `cells` for costly cases: one backend for each frontend, unless SWEEP_CELLS=all."""
    if os.environ.get("SWEEP_CELLS") == "all":
        return cells(*frontends)
    chosen = [
        (name, ("neuralnetwork", "fp32") if name == "export" else ("mlprogram", "fp16"))
        for name in frontends
    ]
    return pytest.mark.parametrize(
        ("frontend", "decompose", "backend"),
        [(*FRONTENDS[name], backend) for name, backend in chosen],
        ids=["-".join([name, *backend]) for name, backend in chosen],
    )


def sweep_settings(examples):
    """Decorate a Hypothesis test: repeatable, with `examples` examples in each cell.

    SWEEP_EXAMPLES overrides the count, SWEEP_SEED draws other examples, SWEEP_SHRINK=1 shrinks.
    """
    phases = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
    if os.environ.get("SWEEP_SHRINK") == "1":
        phases.append(hypothesis.Phase.shrink)
    seed = os.environ.get("SWEEP_SEED")
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("SWEEP_EXAMPLES", examples)),
        derandomize=seed is None,
        database=None,
        deadline=None,
        phases=phases,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return settings if seed is None else lambda test: hypothesis.seed(int(seed))(settings(test))


def convert(case, backend, frontend, decompose=False):
    program = _capture(case, frontend, decompose)
    cell = _cell(case, backend, frontend, decompose)
    return conversion.convert(program, case.judged_inputs, cell, case.target)


def check(case, backend, frontend, decompose=False):
    """Assert torch's shapes, dtypes and values at every input size. Returns the MLModel."""
    mlmodel = convert(case, backend, frontend, decompose)
    cell = _cell(case, backend, frontend, decompose)
    tolerance = judging.Tolerance(of_largest=0 if case.exact else TOLERANCE[cell.precision])
    for run in case.runs():
        actual = conversion.in_order(mlmodel, mlmodel.predict(conversion.feed(mlmodel, run)))
        expected = [comparison.as_array(tensor) for tensor in capture.outputs(case.model, run)]
        judgement = comparison.compare(actual, expected, cell, tolerance)
        if judgement.kind != Kind.RIGHT:
            raise NotRight(judgement)
    return mlmodel


def check_refused(case, backend, frontend, decompose=False, *, match):
    """Assert that torch runs the model and that conversion says why it cannot."""
    case.model(*(spec.tensor(0) for spec in case.input_list))
    _capture(case, frontend, decompose)
    with pytest.raises((ValueError, NotImplementedError), match=match):
        convert(case, backend, frontend, decompose)


def is_exportable(case, frontend, decompose):
    """Whether torch's own capture of the model is right at every size.

    torch.export may specialise on the example, say on the sign of a computed amount.
    """
    if frontend == TorchFrontend.TORCHSCRIPT or not any(s.flexible for s in case.input_list):
        return True
    try:
        program = _capture(case, frontend, decompose)
        capture.assert_faithful(program, case.model, case.judged_inputs)
    except Exception:  # torch has no common type for its guard and constraint errors
        return False
    return True


def _shuffled(shape, dtype, seed):
    """Values that differ from their neighbours, are mostly negative, and are never zero.

    Floats are exact in fp16. Ints are odd and too large for fp16 or int16, but exact in fp32.
    """
    order = torch.randperm(int(np.prod(shape)), generator=torch.Generator().manual_seed(seed))
    odd = 2 * (order.reshape(shape) % 1024) + 1 - 2 * min(3 * order.numel() // 4, 768)
    return odd / 64 if dtype.is_floating_point else odd + 70_000 * odd.sign()


def _frontend_name(case, frontend, decompose):
    if frontend == TorchFrontend.TORCHSCRIPT:
        return "script" if case.script else "trace"
    if frontend == TorchFrontend.EXECUTORCH:
        return "executorch"
    return "decomposed" if decompose else "export"


def _cell(case, backend, frontend, decompose):
    convert_to, precision = backend
    name = "nn" if convert_to == "neuralnetwork" else precision
    return Cell(_frontend_name(case, frontend, decompose), name)


@functools.lru_cache(maxsize=4)
def _capture(case, frontend, decompose):
    name = _frontend_name(case, frontend, decompose)
    return capture.capture(case.model, case.judged_inputs, name)
