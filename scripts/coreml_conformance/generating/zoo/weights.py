"""Draw weights under which a fault shows.

The libraries start with zero biases, tiny layer scales and normalisations that do nothing. A
converter could drop any of those, or a whole branch, and still match torch.
"""

import math
from typing import Any

import torch
from torch import nn

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d)
BIAS_DEVIATION = 0.2


def draw(model: Any, inputs: tuple[torch.Tensor, ...]) -> None:
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.squeeze().dim() > 1:
                parameter.normal_(std=1 / math.sqrt(parameter.shape[-1]))
            elif name.endswith("bias"):
                parameter.normal_(std=BIAS_DEVIATION)
            else:
                parameter.uniform_(0.5, 1.5)
        for name, buffer in model.named_buffers():
            if name.endswith("running_var"):
                buffer.uniform_(0.5, 1.5)
            elif name.endswith("running_mean"):
                buffer.normal_(std=BIAS_DEVIATION)
            elif name.endswith(("codebook.embed", "codebook.embed_sum")):
                buffer.normal_()
        layers = [each for each in model.modules() if isinstance(each, (nn.Linear, *_CONVOLUTIONS))]
        hooks = [layer.register_forward_pre_hook(_scale_to_unit_variance) for layer in layers]
        model(*inputs)
        for hook in hooks:
            hook.remove()


def _scale_to_unit_variance(layer: Any, arguments: tuple[torch.Tensor, ...]) -> None:
    """Keep the signal from fading or blowing up with depth, as LSUV initialisation does."""
    bias = layer.bias
    layer.bias = None
    size = layer.forward(*arguments).square().mean().sqrt()
    layer.bias = bias
    for name, parameter in layer.named_parameters():
        if name != "bias" and size > 0:
            parameter /= size
