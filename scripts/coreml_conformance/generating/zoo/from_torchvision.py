"""The zoo's models from torchvision."""

from typing import Any

from coreml_conformance.generating.zoo.entry import Architecture, Data, fixed_image, image

IMAGE = image(64, 64, "x")


def _model(name: str, model: str, inputs: dict[str, Data] = IMAGE, **options: Any) -> Architecture:
    return Architecture(name, model, options, inputs, library="torchvision")


BY_TASK = {
    "vision": [
        _model("densenet", "DenseNet", growth_rate=4, block_config=(2, 2), num_init_features=8),
        _model(
            "shufflenet-v2",
            "ShuffleNetV2",
            stages_repeats=[2, 1, 1],
            stages_out_channels=[8, 16, 16, 16, 32],
        ),
        _model("squeezenet", "squeezenet1_1", num_classes=10),
        _model(
            "swin-torchvision",
            "SwinTransformer",
            fixed_image(32, "x"),
            patch_size=[2, 2],
            embed_dim=8,
            depths=[2, 1],
            num_heads=[2, 2],
            window_size=[4, 4],
        ),
        _model(
            "vit-torchvision",
            "VisionTransformer",
            fixed_image(32, "x"),
            image_size=32,
            patch_size=8,
            num_layers=1,
            num_heads=4,
            hidden_dim=32,
            mlp_dim=48,
        ),
    ],
    "segmentation or depth": [
        _model(
            "lraspp",
            "segmentation.lraspp_mobilenet_v3_large",
            image(64, 64, "input"),
            weights_backbone=None,
        ),
    ],
}
