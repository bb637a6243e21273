"""Convert and save a torch module or a MIL program, and compare the reference with torch."""

import warnings

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil import Builder as mb

import coreml_reference

BACKENDS = {
    "fp16": {"convert_to": "mlprogram", "compute_precision": ct.precision.FLOAT16},
    "fp32": {"convert_to": "mlprogram", "compute_precision": ct.precision.FLOAT32},
    "neuralnetwork": {"convert_to": "neuralnetwork"},
}


class Outputs(torch.nn.Module):
    """Applies several functions or modules to one input, so that one conversion serves all."""

    def __init__(self, *parts):
        super().__init__()
        self.parts = parts
        self.held = torch.nn.ModuleList(p for p in parts if isinstance(p, torch.nn.Module))

    def forward(self, x):
        results = [part(x) for part in self.parts]
        return tuple(r[0] if isinstance(r, tuple) else r for r in results)


def convert(module, x, backend, folder, shape=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(module.eval(), x, check_trace=False)
    return _save(traced, backend, folder, inputs=[ct.TensorType("x", shape or x.shape)])


def convert_program(build, shapes, backend, folder, ios=17, optimize=True, **options):
    """`build` makes MIL ops from inputs of these shapes or specs."""
    target = ct.target.iOS14 if backend == "neuralnetwork" else getattr(ct.target, f"iOS{ios}")
    specs = [mb.TensorSpec(shape) if isinstance(shape, tuple) else shape for shape in shapes]
    options["pass_pipeline"] = None if optimize else ct.PassPipeline.EMPTY
    program = mb.program(specs, target)(build)
    return _save(program, backend, folder, minimum_deployment_target=target, **options)


def _save(source, backend, folder, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = ct.convert(source, skip_model_load=True, **BACKENDS[backend], **options)
    path = folder / ("model.mlmodel" if backend == "neuralnetwork" else "model.mlpackage")
    model.save(str(path))
    return path


def relative_errors(path, module, x):
    """For each output, its largest error as a share of torch's largest magnitude."""
    with torch.no_grad():
        expected = [result.numpy().astype(np.float64) for result in module(x)]
    model = coreml_reference.load(path)
    predicted = model.predict({"x": x.numpy()}).values()
    assert model.risks == []
    assert [p.shape for p in predicted] == [e.shape for e in expected]
    return [abs(p - e).max() / abs(e).max() for p, e in zip(predicted, expected, strict=True)]
