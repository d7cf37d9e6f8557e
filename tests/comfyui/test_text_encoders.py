"""ComfyUI's own code runs the text encoders that we write, and agrees with transformers."""

import pytest
import torch
import transformers

from support import encoders
from support.comfyui import comfy, gguf_nodes
from support.command import convert
from support.libraries import relative_error

# ComfyUI's config, whose sizes are replaced by ours, and what it detects.
CLASSES = {
    "qwen2.5-vl": ("Qwen25_7BVLI_Config", None),
    "qwen3-vl": ("Qwen3VL_8BConfig", "QWEN3VL_8B"),
    "gemma2": ("Gemma2_2B_Config", "GEMMA_2_2B"),
    "gemma3": ("Gemma3_4B_Vision_Config", "GEMMA_3_4B_VISION"),
    "mistral-wide": ("Mistral3Small24BConfig", "MISTRAL3_24B_PRUNED_FLUX2"),
}
IDS = torch.arange(3, 15)[None]


def tensors_of(path):
    if path.endswith(".gguf"):
        return gguf_nodes().loader.gguf_clip_loader(f"./{path}"), gguf_nodes().ops.GGMLOps
    return comfy().utils.load_torch_file(path), comfy().ops.manual_cast


def encode(name, settings, tensors, operations):
    llama = comfy().text_encoders.llama
    config = getattr(llama, CLASSES[name][0])()
    for field in [*encoders.TEXT, "rms_norm_eps"]:
        setattr(config, field, getattr(settings, field, None) or encoders.TEXT[field])
    rope = settings.rope_parameters
    if "rope_theta" in rope:
        config.rope_theta, config.rope_dims = rope["rope_theta"], None
    config.rope_scale, config.lm_head, config.final_norm = None, False, True
    model = llama.Llama2_(config, device="cpu", dtype=torch.float32, ops=operations)
    own = {key[6:]: value for key, value in tensors.items() if key.startswith("model.")}
    assert not model.load_state_dict(own, strict=False).missing_keys
    return model(IDS, dtype=torch.float32)[0]


FILES = [(name, "one.safetensors") for name in CLASSES]
# ComfyUI-GGUF reads no Gemma 2, and Gemma 3 only in its versions of 2026.
FILES += [(name, "one.gguf") for name in CLASSES if not name.startswith("gemma")]


@pytest.mark.parametrize(("name", "file"), FILES)
def test_an_encoder_gives_transformers_hidden_states(name, file):
    model = encoders.saved(name, "model")
    convert("model", file, "--for", "comfyui")
    tensors, operations = tensors_of(file)
    if detected := CLASSES[name][1]:
        assert comfy().sd.detect_te_model(tensors).name == detected
    with torch.no_grad():
        expected = model(input_ids=IDS, output_hidden_states=True).hidden_states[-1]
        actual = encode(name, model.config.get_text_config(), tensors, operations)
    assert relative_error(actual, expected) < 1e-5


def test_mistrals_tokenizer_gives_transformers_tokens():
    encoders.saved("mistral-wide", "model")
    convert("model", "one.safetensors", "--for", "comfyui")
    tekken = tensors_of("one.safetensors")[0]["tekken_model"]
    tokenizer = comfy().text_encoders.flux.load_mistral_tokenizer(tekken)["tokenizer_object"]
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained("model")
    text = "The house is wonderful, in Köln 权重"
    assert tokenizer(text)["input_ids"][-len(theirs.encode(text)) :] == theirs.encode(text)
