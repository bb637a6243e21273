"""One real network. Opt-in, since it needs `transformers` and downloads 100 MB of weights."""

import os

import pytest
import torch

from converted_models import BACKENDS, convert, relative_errors

pytestmark = pytest.mark.skipif(
    os.environ.get("COREML_REFERENCE_RESNET") != "1", reason="set COREML_REFERENCE_RESNET=1"
)


@pytest.mark.parametrize("backend", BACKENDS)
def test_resnet50_matches_torch(tmp_path, backend):
    from transformers import ResNetForImageClassification

    model = ResNetForImageClassification.from_pretrained("microsoft/resnet-50", return_dict=False)
    image = torch.rand(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    [error] = relative_errors(convert(model, image, backend, tmp_path), model, image)
    print(f"{backend}: the largest error is {error:.1e} of the largest logit")
    assert error <= (2e-2 if backend == "fp16" else 1e-4)
