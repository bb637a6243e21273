"""The zoo's models from transformers. One layer of each kind is enough."""

from typing import Any

from coreml_conformance.generating.zoo.entry import (
    VOCABULARY,
    Architecture,
    Data,
    fixed_image,
    image,
)
from coreml_conformance.judgement import Kind

Options = dict[str, Any]

LAYER: Options = dict(
    hidden_size=32, intermediate_size=48, num_attention_heads=4, num_hidden_layers=1
)
TOKENS: Options = dict(vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=2)
TEXT = LAYER | TOKENS | dict(max_position_embeddings=32)
DECODER = TEXT | dict(num_key_value_heads=2, head_dim=8)
EXPERTS = DECODER | dict(num_experts=4, num_local_experts=4, num_experts_per_tok=2)
STATE_SPACE = TOKENS | dict(hidden_size=16, state_size=4, num_hidden_layers=1)
GPT: Options = TOKENS | dict(n_embd=32, n_head=4, n_layer=1)
TWO_STACKS: Options = dict(
    d_model=32,
    encoder_layers=1,
    decoder_layers=1,
    encoder_attention_heads=4,
    decoder_attention_heads=4,
    encoder_ffn_dim=48,
    decoder_ffn_dim=48,
)
TRANSLATOR = TWO_STACKS | TOKENS | dict(max_position_embeddings=32, decoder_start_token_id=1)
VIT = LAYER | dict(image_size=32, patch_size=8)
SWIN: Options = dict(image_size=32, embed_dim=8, depths=[2, 1], num_heads=[2, 2], window_size=4)
WAV2VEC = LAYER | dict(
    conv_dim=(16, 16),
    conv_kernel=(10, 3),
    conv_stride=(5, 2),
    num_conv_pos_embeddings=8,
    num_conv_pos_embedding_groups=2,
)
RESNET: Options = dict(
    model_type="resnet", embedding_size=8, hidden_sizes=[8, 16, 32], depths=[1, 1, 1]
)
PYRAMID: Options = dict(
    num_encoder_blocks=2,
    depths=[1, 1],
    hidden_sizes=[8, 16],
    num_attention_heads=[1, 2],
    sr_ratios=[2, 1],
    patch_sizes=[7, 3],
    strides=[4, 2],
    mlp_ratios=[2, 2],
)
STAGES = ["stage1", "stage2", "stage3"]
FOUR_STAGES: Options = dict(depths=[1, 1, 1, 1], hidden_sizes=[8, 16, 24, 32])

SENTENCES = {
    "input_ids": Data("tokens", (2, 12), (2, 17)),
    "attention_mask": Data("mask", (2, 12), (2, 17)),
}
# A state-space model loops over its tokens in Python, so a capture fixes their number.
FEW_TOKENS = {"input_ids": Data("tokens", (1, 4))}
REPLY = {"decoder_input_ids": Data("tokens", (1, 5), (1, 8))}
SENTENCE_PAIRS = SENTENCES | {"decoder_input_ids": Data("tokens", (2, 5), (2, 8))}
WAVE = {"input_values": Data("floats", (1, 400), (1, 555))}
CLIP = {"pixel_values": Data("floats", (1, 4, 3, 32, 32))}

NO_EXPORT = {"export": Kind.UNCAPTURED, "export/flexible": Kind.UNCAPTURED}
# Such a capture fails at the second size, or differs from eager torch there.
TRACE_FIXES_SIZES = {"trace/flexible": Kind.UNCAPTURED}
EXPORT_FIXES_SIZES = {"export/flexible": Kind.UNCAPTURED}


def next_tokens(heads: int) -> dict[str, Data]:
    """Two new tokens, after five or nine whose keys and values are in the cache."""
    past = Data("floats", (1, heads, 5, 8), (1, heads, 9, 8))
    return {"input_ids": Data("tokens", (1, 2)), "past_keys": past, "past_values": past}


BY_TASK = {
    "text encoder": [
        Architecture(
            "albert", "AlbertModel", inputs=SENTENCES, options=TEXT | dict(embedding_size=16)
        ),
        Architecture("bert", "BertModel", inputs=SENTENCES, options=TEXT),
        Architecture("clip-text", "CLIPTextModel", inputs=SENTENCES, options=TEXT),
        Architecture(
            "convbert",
            "ConvBertModel",
            inputs=SENTENCES,
            options=TEXT | dict(embedding_size=32, conv_kernel_size=3),
        ),
        Architecture(
            "deberta-v2",
            "DebertaV2Model",
            inputs=SENTENCES,
            options=TEXT
            | dict(relative_attention=True, position_buckets=8, pos_att_type=["p2c", "c2p"]),
        ),
        Architecture(
            "distilbert", "DistilBertModel", inputs=SENTENCES, options=TEXT | dict(hidden_dim=48)
        ),
        Architecture(
            "mobilebert",
            "MobileBertModel",
            inputs=SENTENCES,
            options=TEXT | dict(embedding_size=16, intra_bottleneck_size=16),
        ),
        # Its second layer has a window so narrow that a padded query sees only masked keys.
        Architecture(
            "modernbert",
            "ModernBertModel",
            inputs=SENTENCES,
            options=TEXT | dict(num_hidden_layers=2, local_attention=4),
        ),
        Architecture("mpnet", "MPNetModel", inputs=SENTENCES, options=TEXT),
        Architecture("roberta", "RobertaModel", inputs=SENTENCES, options=TEXT),
    ],
    "decoder": [
        Architecture(
            "bloom",
            "BloomForCausalLM",
            inputs=SENTENCES,
            options=TOKENS | dict(hidden_size=32, n_head=4, n_layer=1),
        ),
        Architecture("falcon", "FalconForCausalLM", inputs=SENTENCES, options=TEXT),
        Architecture(
            "gemma2",
            "Gemma2ForCausalLM",
            inputs=SENTENCES,
            options=DECODER | dict(num_hidden_layers=2, sliding_window=4),
        ),
        Architecture(
            "gemma3",
            "Gemma3ForCausalLM",
            inputs=SENTENCES,
            options=DECODER | dict(sliding_window=4),
        ),
        Architecture("gpt-neox", "GPTNeoXForCausalLM", inputs=SENTENCES, options=TEXT),
        Architecture("gpt2", "GPT2LMHeadModel", inputs=SENTENCES, options=GPT),
        Architecture(
            "gptj",
            "GPTJForCausalLM",
            inputs=SENTENCES,
            options=GPT | dict(rotary_dim=4, n_positions=32),
        ),
        Architecture("llama", "LlamaForCausalLM", inputs=SENTENCES, options=DECODER),
        Architecture(
            "mistral",
            "MistralForCausalLM",
            inputs=SENTENCES,
            options=DECODER | dict(sliding_window=4),
        ),
        Architecture(
            "mixtral",
            "MixtralForCausalLM",
            inputs=SENTENCES,
            options=DECODER | dict(num_local_experts=4),
        ),
        Architecture(
            "opt",
            "OPTForCausalLM",
            inputs=SENTENCES,
            options=TEXT | dict(ffn_dim=48, word_embed_proj_dim=16),
        ),
        Architecture("phi3", "Phi3ForCausalLM", inputs=SENTENCES, options=DECODER),
        Architecture("qwen3", "Qwen3ForCausalLM", inputs=SENTENCES, options=DECODER),
    ],
    "mixture of experts": [
        Architecture(
            "deepseek-v3",
            "DeepseekV3ForCausalLM",
            inputs=SENTENCES,
            options=TEXT
            | dict(num_key_value_heads=4, first_k_dense_replace=0, moe_intermediate_size=16)
            | dict(n_routed_experts=8, n_group=2, topk_group=1, num_experts_per_tok=2)
            | dict(
                kv_lora_rank=8, q_lora_rank=8, qk_rope_head_dim=4, qk_nope_head_dim=4, v_head_dim=8
            ),
        ),
        Architecture(
            "gpt-oss",
            "GptOssForCausalLM",
            inputs=SENTENCES,
            options=EXPERTS | dict(sliding_window=4),
        ),
        Architecture("granite-moe", "GraniteMoeForCausalLM", inputs=SENTENCES, options=EXPERTS),
        Architecture("olmoe", "OlmoeForCausalLM", inputs=SENTENCES, options=EXPERTS),
        Architecture(
            "qwen3-moe",
            "Qwen3MoeForCausalLM",
            inputs=SENTENCES,
            options=EXPERTS | dict(moe_intermediate_size=16),
        ),
    ],
    "state space or hybrid": [
        Architecture(
            "falcon-mamba", "FalconMambaForCausalLM", inputs=FEW_TOKENS, options=STATE_SPACE
        ),
        Architecture(
            "jamba",
            "JambaForCausalLM",
            inputs=FEW_TOKENS,
            options=EXPERTS
            | dict(num_hidden_layers=2, attn_layer_period=2, attn_layer_offset=1)
            | dict(mamba_d_state=4, use_mamba_kernels=False),
        ),
        Architecture(
            "lfm2",
            "Lfm2ForCausalLM",
            inputs=SENTENCES,
            options=DECODER
            | dict(
                num_hidden_layers=2, layer_types=["conv", "full_attention"], block_multiple_of=8
            ),
        ),
        Architecture("mamba", "MambaForCausalLM", inputs=FEW_TOKENS, options=STATE_SPACE),
        Architecture(
            "mamba2",
            "Mamba2ForCausalLM",
            inputs={"input_ids": Data("tokens", (2, 10))},
            options=STATE_SPACE | dict(num_heads=4, head_dim=8, n_groups=2, chunk_size=4),
        ),
        # It has a buffer in bfloat16.
        Architecture(
            "recurrent-gemma",
            "RecurrentGemmaForCausalLM",
            inputs=FEW_TOKENS,
            options=DECODER
            | dict(num_hidden_layers=2, block_types=["recurrent", "attention"], lru_width=32),
        ),
    ],
    "decoder with a cache": [
        Architecture("gpt2-cache", "GPT2LMHeadModel", inputs=next_tokens(heads=4), options=GPT),
        Architecture(
            "llama-cache", "LlamaForCausalLM", inputs=next_tokens(heads=2), options=DECODER
        ),
        Architecture("phi-cache", "PhiForCausalLM", inputs=next_tokens(heads=2), options=DECODER),
        Architecture(
            "qwen2-cache", "Qwen2ForCausalLM", inputs=next_tokens(heads=2), options=DECODER
        ),
    ],
    "encoder-decoder": [
        Architecture(
            "bart", "BartForConditionalGeneration", inputs=SENTENCE_PAIRS, options=TRANSLATOR
        ),
        Architecture(
            "m2m100", "M2M100ForConditionalGeneration", inputs=SENTENCE_PAIRS, options=TRANSLATOR
        ),
        Architecture("marian", "MarianMTModel", inputs=SENTENCE_PAIRS, options=TRANSLATOR),
        Architecture(
            "t5",
            "T5ForConditionalGeneration",
            inputs=SENTENCE_PAIRS,
            options=TOKENS | dict(d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4),
        ),
    ],
    "audio": [
        Architecture(
            "ast-audio",
            "ASTModel",
            inputs={"input_values": Data("floats", (1, 24, 16))},
            options=LAYER
            | dict(max_length=24, num_mel_bins=16, patch_size=8, frequency_stride=4, time_stride=4),
        ),
        Architecture(
            "dac",
            "DacModel",
            inputs={"input_values": Data("floats", (1, 1, 64), (1, 1, 104))},
            options=dict(encoder_hidden_size=4, downsampling_ratios=[2, 4], decoder_hidden_size=16)
            | dict(n_codebooks=2, codebook_size=16, codebook_dim=4),
        ),
        Architecture(
            "encodec",
            "EncodecModel",
            inputs={"input_values": Data("floats", (1, 1, 64), (1, 1, 104))},
            options=dict(hidden_size=8, num_filters=4, upsampling_ratios=[4, 2], num_lstm_layers=1)
            | dict(codebook_size=16, sampling_rate=800, target_bandwidths=[0.8]),
            expected=NO_EXPORT,
        ),
        Architecture(
            "mimi",
            "MimiModel",
            inputs={"input_values": Data("floats", (1, 1, 64), (1, 1, 112))},
            options=LAYER
            | dict(num_key_value_heads=4, head_dim=8, num_filters=4, upsampling_ratios=[4, 2])
            | dict(codebook_size=16, codebook_dim=8, vector_quantization_hidden_dimension=8)
            | dict(num_quantizers=3, upsample_groups=32, sampling_rate=200),
            expected=NO_EXPORT,
        ),
        Architecture(
            "moonshine",
            "MoonshineForConditionalGeneration",
            inputs={"input_values": Data("floats", (1, 4000), (1, 5555))} | REPLY,
            options=TOKENS
            | dict(hidden_size=32, intermediate_size=48)
            | dict(encoder_num_hidden_layers=1, encoder_num_attention_heads=2)
            | dict(decoder_num_hidden_layers=1, decoder_num_attention_heads=2),
        ),
        Architecture("wav2vec2", "Wav2Vec2ForCTC", inputs=WAVE, options=WAV2VEC),
        Architecture("wav2vec2-conformer", "Wav2Vec2ConformerModel", inputs=WAVE, options=WAV2VEC),
        Architecture("wavlm", "WavLMModel", inputs=WAVE, options=WAV2VEC),
        Architecture(
            "whisper",
            "WhisperForConditionalGeneration",
            inputs={"input_features": Data("floats", (1, 8, 32))} | REPLY,
            options=TWO_STACKS
            | TOKENS
            | dict(num_mel_bins=8, max_source_positions=16, max_target_positions=16),
        ),
    ],
    "vision": [
        Architecture(
            "beit",
            "BeitModel",
            inputs=fixed_image(),
            options=VIT | dict(use_relative_position_bias=True),
        ),
        Architecture(
            "bit",
            "BitModel",
            inputs=image(),
            options=FOUR_STAGES | dict(embedding_size=8, num_groups=2, global_padding="same"),
            expected=TRACE_FIXES_SIZES,
        ),
        Architecture(
            "convnextv2",
            "ConvNextV2Model",
            inputs=image(),
            options=dict(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
        ),
        Architecture(
            "cvt",
            "CvtModel",
            inputs=image(),
            options=dict(embed_dim=[8, 12, 24], depth=[1, 2, 3]),
            expected=EXPORT_FIXES_SIZES,
        ),
        # At another size than it was trained for, as is usual, it resizes its position embeddings.
        Architecture("dinov2", "Dinov2Model", inputs=image(48, 40), options=VIT),
        Architecture("dinov3", "DINOv3ViTModel", inputs=image(48, 40), options=VIT),
        Architecture(
            "efficientnet",
            "EfficientNetModel",
            inputs=image(64, 64),
            options=dict(width_coefficient=0.25, depth_coefficient=0.25, hidden_dim=320),
        ),
        Architecture(
            "focalnet",
            "FocalNetModel",
            inputs=image(),
            options=dict(embed_dim=8, depths=[1, 1], image_size=32),
        ),
        Architecture(
            "hiera",
            "HieraModel",
            inputs=fixed_image(64),
            options=dict(
                image_size=[64, 64], embed_dim=8, depths=[1, 1, 1, 1], num_heads=[1, 2, 2, 4]
            ),
        ),
        Architecture(
            "levit",
            "LevitModel",
            inputs=fixed_image(64),
            options=dict(image_size=64, hidden_sizes=[16, 32, 48], num_attention_heads=[2, 2, 2])
            | dict(depths=[1, 1, 1], key_dim=[8, 8, 8]),
        ),
        Architecture(
            "mobilenet-v1",
            "MobileNetV1Model",
            inputs=image(64, 64),
            options=dict(depth_multiplier=0.25),
        ),
        Architecture(
            "mobilevit",
            "MobileViTModel",
            inputs=image(64, 64),
            options=dict(
                hidden_sizes=[8, 8, 8], neck_hidden_sizes=[8, 8, 8, 8, 8, 8, 16], expand_ratio=2.0
            ),
            expected=TRACE_FIXES_SIZES | EXPORT_FIXES_SIZES,
        ),
        Architecture("poolformer", "PoolFormerModel", inputs=image(64, 64), options=FOUR_STAGES),
        Architecture(
            "regnet",
            "RegNetModel",
            inputs=image(64, 64),
            options=FOUR_STAGES | dict(embedding_size=8, groups_width=4),
        ),
        Architecture(
            "resnet",
            "ResNetForImageClassification",
            inputs=image(64, 64),
            options=FOUR_STAGES | dict(embedding_size=8),
        ),
        Architecture("siglip-vision", "SiglipVisionModel", inputs=fixed_image(), options=VIT),
        Architecture(
            "swiftformer",
            "SwiftFormerModel",
            inputs=image(),
            options=dict(depths=[2, 1], embed_dims=[8, 16]),
        ),
        Architecture(
            "swin", "SwinModel", inputs=image(), options=SWIN, expected=EXPORT_FIXES_SIZES
        ),
        Architecture(
            "swinv2", "Swinv2Model", inputs=image(), options=SWIN, expected=EXPORT_FIXES_SIZES
        ),
        Architecture("vit", "ViTModel", inputs=fixed_image(), options=VIT),
    ],
    "detection": [
        Architecture(
            "detr",
            "DetrForObjectDetection",
            inputs=image(64, 48),
            options=TWO_STACKS
            | dict(backbone_config=RESNET | dict(out_features=STAGES[-1:]), num_queries=5),
        ),
        # Its longer text has its highest token twice, and MIL's argmax may give either.
        Architecture(
            "owlvit",
            "OwlViTForObjectDetection",
            inputs=SENTENCES | fixed_image(),
            options=dict(text_config=TEXT, vision_config=VIT, projection_dim=32),
            expected=dict.fromkeys(["trace/flexible", "export/flexible"], Kind.NO_NUMBERS),
        ),
        Architecture(
            "rt-detr",
            "RTDetrForObjectDetection",
            inputs=image(64, 64),
            options=TWO_STACKS
            | dict(
                backbone_config=RESNET | dict(model_type="rt_detr_resnet", out_features=STAGES[1:])
            )
            | dict(encoder_in_channels=[16, 32], feat_strides=[8, 16], encode_proj_layers=[1])
            | dict(
                encoder_hidden_dim=32,
                decoder_in_channels=[32, 32],
                num_feature_levels=2,
                num_queries=5,
            ),
            expected=EXPORT_FIXES_SIZES,
        ),
        Architecture(
            "yolos",
            "YolosForObjectDetection",
            inputs=image(48, 40),
            options=VIT | dict(image_size=[32, 32], num_detection_tokens=5),
        ),
    ],
    "segmentation or depth": [
        Architecture(
            "depth-anything",
            "DepthAnythingForDepthEstimation",
            inputs=image(48, 32),
            options=dict(
                backbone_config=VIT
                | dict(model_type="dinov2", num_hidden_layers=2)
                | dict(out_indices=[1, 2], reshape_hidden_states=False),
                patch_size=8,
                reassemble_hidden_size=32,
                reassemble_factors=[2, 0.5],
                neck_hidden_sizes=[8, 16],
                fusion_hidden_size=16,
                head_hidden_size=8,
            ),
            expected=TRACE_FIXES_SIZES | EXPORT_FIXES_SIZES,
        ),
        Architecture(
            "deeplab-v3",
            "MobileNetV2ForSemanticSegmentation",
            inputs=image(64, 64),
            options=dict(depth_multiplier=0.25, output_stride=16),
            expected=EXPORT_FIXES_SIZES,
        ),
        Architecture(
            "glpn",
            "GLPNForDepthEstimation",
            inputs=image(),
            options=PYRAMID | dict(decoder_hidden_size=8),
        ),
        Architecture(
            "segformer", "SegformerForSemanticSegmentation", inputs=image(), options=PYRAMID
        ),
        Architecture(
            "upernet",
            "UperNetForSemanticSegmentation",
            inputs=image(64, 64),
            options=dict(backbone_config=RESNET | dict(out_features=STAGES))
            | dict(hidden_size=16, use_auxiliary_head=False),
        ),
    ],
    "video": [
        Architecture(
            "timesformer", "TimesformerModel", inputs=CLIP, options=VIT | dict(num_frames=4)
        ),
        Architecture("videomae", "VideoMAEModel", inputs=CLIP, options=VIT | dict(num_frames=4)),
        Architecture(
            "vjepa2",
            "VJEPA2Model",
            inputs={"pixel_values_videos": CLIP["pixel_values"]},
            options=dict(hidden_size=32, num_attention_heads=2, num_hidden_layers=1)
            | dict(pred_hidden_size=32, pred_num_attention_heads=2, pred_num_hidden_layers=1)
            | dict(crop_size=32, patch_size=16, frames_per_clip=4),
        ),
        Architecture(
            "vivit",
            "VivitModel",
            inputs=CLIP,
            options=VIT | dict(num_frames=4, tubelet_size=[2, 8, 8]),
        ),
    ],
}
