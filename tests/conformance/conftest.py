import gc

import coremltools as ct
import pytest
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY


@pytest.fixture(scope="session", autouse=True)
def _without_core_ml():
    # These tests expect the reference's rules and roundings, and on a Mac the judge asks Core ML.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ct.models.model, "_MLModelProxy", None)
        yield


@pytest.fixture(autouse=True)
def _frozen_heap():
    # Every conversion ends in gc.collect(), which would walk all of torch's objects each time.
    gc.freeze()


@pytest.fixture
def translate(monkeypatch):
    """Plant a fault, so that no test leans on one that upstream may mend.

    `build(x, *others)` returns the op's result. None takes the translation away.
    """

    def plant(op, build, named=True):
        def translation(context, node):
            result = build(*(context[name] for name in node.inputs))
            if named:  # as most translations name their last op
                result.op.name = node.name
                result.set_name(node.name)
            context.add(result, node.name)

        translation.__name__ = f"planted_{op}"
        if build is None:
            monkeypatch.delitem(_TORCH_OPS_REGISTRY.name_to_func_mapping, op)
        else:
            monkeypatch.setitem(_TORCH_OPS_REGISTRY.name_to_func_mapping, op, translation)

    return plant
