"""The zoo's models from timm."""

from typing import Any

from coreml_conformance.generating.zoo.entry import Architecture, Data, fixed_image, image

IMAGE, FIXED = image(64, 64, "x"), fixed_image(64, "x")
FOUR = (1, 1, 1, 1)


def _model(name: str, model: str, inputs: dict[str, Data] = IMAGE, **options: Any) -> Architecture:
    return Architecture(name, model, dict(num_classes=10, **options), inputs, library="timm")


BY_TASK = {
    "vision": [
        _model("edgenext", "edgenext_xx_small", depths=FOUR),
        _model("efficientvit", "efficientvit_b0", depths=(1, 1, 1, 1, 1)),
        _model("eva02", "eva02_tiny_patch14_224", fixed_image(56, "x"), img_size=56, depth=1),
        _model("fastvit", "fastvit_sa12", layers=FOUR, embed_dims=(32, 32, 32, 32)),
        _model("maxvit", "maxvit_pico_rw_256", FIXED, img_size=64, depths=FOUR),
        _model("mobilenet-v4", "mobilenetv4_conv_small_050"),
        _model("nfnet", "test_nfnet"),
        _model("xcit", "xcit_nano_12_p16_224", depth=1, cls_attn_layers=1),
    ],
}
