"""The tables of ops and layers agree with their implementations, and with upstream's."""

from inspect import signature as python_signature
from unittest.mock import MagicMock

import coremltools as ct
import pytest
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.ops.registry import SSAOpRegistry
from coremltools.proto import NeuralNetwork_pb2

from coreml_reference.mil.registry import OPS
from coreml_reference.mil.signatures import op_names, signature, versions
from coreml_reference.nn.registry import LAYERS
from coreml_reference.nn.signatures import ONE_TO_ONE, SIGNATURES

# The converter writes it, from an op of its own.
NOT_DEFINED = {"write_state"}


def upstream_inputs(name, ios):
    definition = SSAOpRegistry.core_ops[name].get(getattr(ct.target, f"iOS{ios}"))
    inputs = definition.input_spec.input_types if definition else {}
    return definition, {key: value for key, value in inputs.items() if not key.startswith("_")}


@pytest.mark.parametrize("ios", [15, 16, 17, 18])
def test_each_op_takes_what_upstream_defines(ios):
    for name in op_names() - NOT_DEFINED:
        definition, theirs = upstream_inputs(name, ios)
        ours = signature(name, ios) or {}
        assert ours.keys() == theirs.keys(), name
        for key, parameter in ours.items():
            defined = theirs[key]
            assert (parameter.constant, parameter.optional) == (defined.const, defined.optional), (
                name,
                key,
            )
            if not hasattr(defined, "type_domain"):
                continue
            domain = defined.type_domain_id
            allowed = definition.type_domains[domain] if domain else defined.type_domain
            assert parameter.types == set(map(types.builtin_to_string, allowed)), (name, key)
            alike = {
                k for k in theirs if domain and getattr(theirs[k], "type_domain_id", None) == domain
            }
            grouped = {k for k in ours if parameter.group and ours[k].group == parameter.group}
            # The table says why batch_norm differs.
            assert grouped | {key} == alike | {key} or name == "batch_norm", (name, key)


@pytest.mark.parametrize("ios", [15, 16, 17, 18])
def test_each_op_has_the_defaults_that_upstreams_builder_writes(ios):
    for name in op_names() - NOT_DEFINED:
        if not (definition := upstream_inputs(name, ios)[0]):
            continue
        # Some defaults depend on the shape of another input.
        operation = MagicMock(spec=definition)
        operation.x = operation.weight = MagicMock(rank=4, shape=(1, 1, 1, 1), dtype=types.fp32)
        operation.return_indices = None
        defaults = dict(definition.default_inputs(operation).items())
        ours = signature(name, ios)
        theirs = {key for key in ours if ours[key].optional and defaults.get(key) is not None}
        assert {key for key in ours if ours[key].has_default} == theirs, name


def test_each_op_is_implemented_with_all_its_inputs():
    assert OPS.keys() == op_names()
    for name, implementation in OPS.items():
        compute = python_signature(implementation.compute)
        extra = {key: None for key in ("opset", "blocks") if key in compute.parameters}
        for parameters in versions(name).values():
            compute.bind(**dict.fromkeys(parameters), **extra)
            compute.bind(**{key: None for key, p in parameters.items() if not p.optional}, **extra)


def test_each_layer_exists_and_takes_as_many_inputs_as_its_signature_allows():
    fields = NeuralNetwork_pb2.NeuralNetworkLayer.DESCRIPTOR.oneofs_by_name["layer"].fields
    assert {*LAYERS, *SIGNATURES} <= {field.name for field in fields}
    for name, definition in LAYERS.items():
        for count in SIGNATURES.get(name, ONE_TO_ONE).inputs[:8]:
            python_signature(definition.compute).bind("parameters", *range(count))
