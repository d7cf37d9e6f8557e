"""Small text encoders of today's denoisers, as transformers saves them."""

import re
from pathlib import Path

import transformers

from support import vocabularies
from support.models import randomised

TEXT = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
}
QWEN_TOWER = {
    "depth": 1,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_heads": 2,
    "out_hidden_size": 64,
}
TOWER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 28,
    "patch_size": 14,
}
# ComfyUI knows Mistral by its width, and ComfyUI-GGUF takes its heads for granted.
MISTRAL = TEXT | {
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 2,
    "sliding_window": None,
}
SECTIONS = {
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 6, 6]}
}

# ComfyUI scales attention by the size of a head, and caps no logits.
GEMMA = TEXT | {"query_pre_attn_scalar": 32, "attn_logit_softcapping": None}

MODELS = {
    "qwen2.5-vl": (
        "Qwen2_5_VLForConditionalGeneration",
        {"text_config": TEXT | SECTIONS, "vision_config": QWEN_TOWER},
    ),
    "qwen3-vl": (
        "Qwen3VLForConditionalGeneration",
        {
            "text_config": TEXT | SECTIONS,
            "vision_config": QWEN_TOWER | {"deepstack_visual_indexes": [0]},
        },
    ),
    "gemma2": ("Gemma2Model", GEMMA),
    "gemma3-text": ("Gemma3ForCausalLM", GEMMA),
    "gemma3": (
        "Gemma3ForConditionalGeneration",
        {
            "text_config": GEMMA,
            "vision_config": TOWER | {"vision_use_head": False},
            "mm_tokens_per_image": 4,
        },
    ),
    "gemma4": ("Gemma4ForCausalLM", TEXT | {"vocab_size_per_layer_input": 512}),
    "mistral": (
        "Mistral3ForConditionalGeneration",
        {
            "text_config": MISTRAL | {"model_type": "mistral"},
            "vision_config": TOWER | {"model_type": "pixtral"},
        },
    ),
    "mistral-wide": ("MistralForCausalLM", MISTRAL | {"hidden_size": 5120, "num_hidden_layers": 1}),
    "umt5": (
        "UMT5EncoderModel",
        {"vocab_size": 512, "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 2},
    ),
}

WANS_NAMES = {
    r"^shared": "token_embedding",
    r"^encoder\.final_layer_norm": "norm",
    r"^encoder\.block": "blocks",
    r"layer\.(\d)\.layer_norm": lambda found: f"norm{int(found[1]) + 1}",
    r"layer\.0\.SelfAttention\.relative_attention_bias": "pos_embedding.embedding",
    r"layer\.0\.SelfAttention": "attn",
    r"layer\.1\.DenseReluDense\.wi_0": "ffn.gate.0",
    r"layer\.1\.DenseReluDense\.wi_1": "ffn.fc1",
    r"layer\.1\.DenseReluDense\.wo": "ffn.fc2",
}


def saved(name, folder):
    kind, settings = MODELS[name]
    kind = getattr(transformers, kind)
    model = randomised(kind(kind.config_class(**settings))).eval()
    model.save_pretrained(folder)
    if name in {"gemma2", "gemma3", "gemma3-text", "umt5"}:
        vocabularies.save_sentencepiece(Path(folder))
    else:
        vocabularies.save_byte_level("qwen2", folder)
    return model


def in_wans_names(umt5):
    tensors = {}
    for name, tensor in umt5.state_dict().items():
        for pattern, replacement in WANS_NAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    del tensors["encoder.embed_tokens.weight"]
    return tensors
