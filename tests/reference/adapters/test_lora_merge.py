"""convert --lora, judged by PEFT, LyCORIS and the formulas."""

import copy
import json
from pathlib import Path

import lycoris
import peft
import pytest
import safetensors.torch
import torch
import transformers

from support import models
from support.adapters import (
    assert_same_change,
    layers_of,
    merged,
    merged_by_peft,
    mixed_config,
    pair,
    trained,
    with_peft,
)
from support.command import convert, download, dtypes, peak_mib, refused, report, run
from support.libraries import assert_same, load, randn, read, relative_error, save
from support.models import weights_of


class Layers(torch.nn.Module):
    """Of no family: square and oblong matrices, kernels, a table, and a name that ends another."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(20, 12)
        self.l = torch.nn.Linear(12, 12)
        self.xl = torch.nn.Linear(12, 24)
        self.point = torch.nn.Conv2d(24, 24, 1)
        self.wide = torch.nn.Conv2d(24, 16, 3, padding=1)
        self.head = torch.nn.Linear(16, 6)
        models.randomised(self)

    def forward(self, tokens):
        grid = self.xl(self.l(self.table(tokens))).permute(0, 3, 1, 2)
        return self.head(self.wide(self.point(grid)).permute(0, 2, 3, 1))


LAYERS = ["l", "xl", "point", "wide"]
PEFT_CONFIGS = {
    "plain": peft.LoraConfig(r=4, lora_alpha=6, target_modules=LAYERS),
    "rslora": peft.LoraConfig(r=4, lora_alpha=6, target_modules=LAYERS, use_rslora=True),
    "patterns": peft.LoraConfig(
        r=4, target_modules=LAYERS, rank_pattern={"l": 2, "w.*": 3}, alpha_pattern={"xl": 1}
    ),
    "dora": peft.LoraConfig(r=4, lora_alpha=6, target_modules=LAYERS, use_dora=True),
    "bias": peft.LoraConfig(r=4, lora_alpha=6, target_modules=LAYERS, lora_bias=True),
    "embedding": peft.LoraConfig(r=4, lora_alpha=6, target_modules=["table", "l"]),
    "embedding-dora": peft.LoraConfig(r=4, target_modules=["table", "l"], use_dora=True),
    "saved": peft.LoraConfig(r=4, target_modules=LAYERS, modules_to_save=["head"]),
    "loha": peft.LoHaConfig(r=3, alpha=5, target_modules=LAYERS),
    "loha-tucker": peft.LoHaConfig(r=3, alpha=5, target_modules=LAYERS, use_effective_conv2d=True),
    "lokr": peft.LoKrConfig(r=2, alpha=5, target_modules=LAYERS),
    "lokr-whole": peft.LoKrConfig(r=8, alpha=5, target_modules=LAYERS),
    "lokr-split": peft.LoKrConfig(
        r=1, alpha=5, target_modules=LAYERS, decompose_both=True, use_effective_conv2d=True
    ),
}


@pytest.mark.parametrize("kind", PEFT_CONFIGS)
def test_a_peft_folder_merges_as_peft_does_and_so_does_its_kohya_form(kind):
    model = Layers()
    adapted = with_peft(model, PEFT_CONFIGS[kind])
    adapted.save_pretrained("adapter")
    base, expected = weights_of(model), merged_by_peft(adapted)
    assert_same_change(merged(base, "adapter"), expected, base, 1e-4)

    command = ["lora", "convert", "adapter", "other.safetensors", "--dialect", "kohya"]
    if kind == "saved":
        assert "cannot replace a bias" in refused(*command)
    else:
        run(*command)
        assert_same_change(merged(base, "other.safetensors"), expected, base, 1e-4)

    run("lora", "convert", "adapter", "again/", "--base", "base.safetensors")
    again = peft.PeftModel.from_pretrained(copy.deepcopy(model), "again")
    assert_same_change(merged_by_peft(again), expected, base, 1e-4)


def test_the_first_pattern_in_the_file_wins():
    model = Layers()
    with_peft(model, PEFT_CONFIGS["plain"]).save_pretrained("adapter")
    path = Path("adapter/adapter_config.json")
    config = json.loads(path.read_text()) | {"alpha_pattern": {"xl": 1, ".*l": 20}}
    path.write_text(json.dumps(config))
    expected = merged_by_peft(peft.PeftModel.from_pretrained(copy.deepcopy(model), "adapter"))
    assert_same_change(merged(weights_of(model), "adapter"), expected, weights_of(model))


def test_a_peft_adapter_keeps_its_scale_as_one_file():
    model = Layers()
    adapted = with_peft(model, PEFT_CONFIGS["patterns"])
    adapted.save_pretrained("adapter", safe_serialization=False)
    convert("adapter", "alone.safetensors")
    for lora in ("adapter/adapter_model.bin", "alone.safetensors"):
        base = weights_of(model)
        assert_same_change(merged(base, lora), merged_by_peft(adapted), base)

    Path("adapter/adapter_config.json").unlink()
    error = refused("convert", "base.safetensors", "out.safetensors", "--lora", "adapter")
    assert "adapter_config.json" in error


LYCORIS = {
    "locon": {"algo": "lora"},
    "tucker": {"algo": "lora", "use_tucker": True},
    "loha": {"algo": "loha"},
    "loha-tucker": {"algo": "loha", "use_tucker": True},
    "lokr": {"algo": "lokr", "factor": 2},
    "lokr-whole": {"algo": "lokr", "full_matrix": True},
    "lokr-tucker": {"algo": "lokr", "factor": 2, "use_tucker": True},
    "dora-outputs": {"algo": "lora", "dora_wd": True, "wd_on_output": True},
    "dora-inputs": {"algo": "lora", "dora_wd": True, "wd_on_output": False},
    "loha-dora-inputs": {"algo": "loha", "dora_wd": True, "wd_on_output": False},
    "lokr-dora": {"algo": "lokr", "factor": 2, "dora_wd": True, "wd_on_output": True},
}


@pytest.mark.parametrize("kind", LYCORIS)
@torch.no_grad()
def test_a_merge_gives_the_forward_pass_of_lycoris(kind):
    model, tokens = Layers(), torch.arange(18).reshape(1, 3, 6)
    base, before = weights_of(model), model(tokens)
    lycoris.LycorisNetwork.apply_preset({"target_name": LAYERS, "target_module": []})
    network = lycoris.create_lycoris(
        model, 1.0, linear_dim=2, linear_alpha=3, conv_dim=3, conv_alpha=1, **LYCORIS[kind]
    )
    network.apply_to()
    trained(network, ("lora_", "hada_", "lokr_"))
    save({name: each.clone() for name, each in network.state_dict().items()}, "lyco.safetensors")
    expected = model(tokens)

    outputs = ["kohya.safetensors"] + ([] if "inputs" in kind else ["diffusers.safetensors"])
    base_file = save(base, "base.safetensors")
    for output in outputs:
        options = ["--dialect", Path(output).stem, "--base", base_file]
        run("lora", "convert", "lyco.safetensors", output, *options)
    for lora in ["lyco.safetensors", *outputs]:
        ours = Layers()
        ours.load_state_dict(merged(base, lora))
        assert relative_error(ours(tokens) - before, expected - before) < 2e-3, lora


@pytest.mark.parametrize("use_dora", [False, True])
def test_conv1d_layers_are_turned_even_where_the_dialect_cannot_say_so(use_dora):
    config = transformers.GPT2Config(n_layer=2, n_embd=16, n_head=2, vocab_size=30, n_positions=8)
    model = models.randomised(transformers.GPT2Model(config))
    targets = ["c_attn", "c_proj", "c_fc"]
    adapted = with_peft(
        model, peft.LoraConfig(r=2, target_modules=targets, fan_in_fan_out=True, use_dora=use_dora)
    )
    adapted.save_pretrained("adapter")
    run("lora", "convert", "adapter", "kohya.safetensors", "--dialect", "kohya")
    base = weights_of(model)
    for lora in ("adapter", "kohya.safetensors"):
        assert_same_change(merged(base, lora), merged_by_peft(adapted), base)


@torch.no_grad()
def test_a_lora_on_the_real_gpt2_merges_to_the_same_logits():
    folder = download("openai-community/gpt2", "config.json", "model.safetensors")
    model = transformers.GPT2LMHeadModel.from_pretrained(folder)
    tokens = torch.tensor([[464, 3139, 286, 4881, 318]])
    before = model(tokens).logits
    config = peft.LoraConfig(
        r=8, lora_alpha=2, target_modules=["c_attn", "c_proj"], fan_in_fan_out=True
    )
    adapted = trained(peft.get_peft_model(model, config), ["lora_"])
    adapted.save_pretrained("adapter")
    expected = adapted(tokens).logits

    assert len(convert(folder, "merged/", "--lora", "adapter")["loras"][0]["applied"]) == 36
    ours = transformers.GPT2LMHeadModel.from_pretrained("merged")(tokens).logits
    assert relative_error(ours - before, expected - before) < 1e-3


def test_llama_takes_a_lora_in_llamacpps_row_order():
    model = models.language_model(num_hidden_layers=2)
    model.save_pretrained("model")
    adapted = with_peft(model, mixed_config(model))
    adapted.save_pretrained("adapter")
    convert("model", "model.gguf")
    actual = merged("model.gguf", "adapter", options=["--layout", "transformers"])
    assert_same_change(actual, merged_by_peft(adapted), weights_of(model))


def one_layer(dtype=torch.float32, shape=(64, 256), size=0.1):
    base = {"a.weight": (0.02 * randn(*shape, seed=7)).to(dtype), "b.weight": randn(64, 256)}
    lora, change = pair("lora_unet_a", *shape, alpha=2.0, size=size)
    save(base, "base.safetensors")
    save(lora, "lora.safetensors")
    return base, change


@pytest.mark.parametrize("shape", [(1, 1), (5, 37), (131, 1003), (3, 140_000)])
def test_any_shape_gives_the_same_bytes_on_any_threads_and_instruction_set(shape, monkeypatch):
    base, change = one_layer(shape=shape)
    first = merged("base.safetensors", "lora.safetensors")
    assert_same_change(first, base | {"a.weight": base["a.weight"] + change}, base)
    monkeypatch.setenv("WEIGHTCAST_ISA", "plain")
    assert_same(merged("base.safetensors", "lora.safetensors", options=["--threads", 1]), first)


def test_several_loras_are_summed_and_rounded_once():
    base, _ = one_layer(torch.bfloat16)
    save(pair("lora_unet_a", 64, 256, rank=8, seed=5)[0], "with:colon.safetensors")
    loras = ["lora.safetensors:0.5", "with:colon.safetensors:-1.5"]
    changes = [pair("", 64, 256, alpha=2.0)[1], pair("", 64, 256, rank=8, seed=5)[1]]
    exact = merged("base.safetensors", *loras, options=["--type", "f32"])["a.weight"]
    expected = base["a.weight"].float() + 0.5 * changes[0] - 1.5 * changes[1]
    assert relative_error(exact, expected) < 1e-6
    assert_same(merged("base.safetensors", *loras), base | {"a.weight": exact.bfloat16()})

    save(base | {"a.weight": exact}, "exact.safetensors")
    convert("exact.safetensors", "two_steps.gguf", "--type", "q4_k")
    options = ["--lora", loras[0], "--lora", loras[1], "--type", "q4_k"]
    convert("base.safetensors", "one_step.gguf", *options)
    assert_same(load("one_step.gguf"), load("two_steps.gguf"))


@pytest.mark.parametrize(("kind", "name"), [("q8_0", "q.gguf"), ("fp8_scaled", "q.safetensors")])
def test_a_quantized_base_keeps_its_types_and_its_other_tensors(kind, name):
    _, change = one_layer()
    convert("base.safetensors", name, "--type", kind)
    summary = convert(name, f"merged_{name}", "--lora", "lora.safetensors")
    assert dtypes(f"merged_{name}") == dtypes(name)
    before, after = read(name, "--type", "f32"), read(f"merged_{name}", "--type", "f32")
    assert torch.equal(after["b.weight"], before["b.weight"])
    assert relative_error(after["a.weight"], before["a.weight"] + change) < 0.04
    assert summary["survived"] == pytest.approx(1, abs=0.02)


def test_dora_at_a_strength_moves_towards_the_trained_weight():
    base, change = one_layer()
    lengths = 1 + 0.1 * randn(64, 1)
    save(load("lora.safetensors") | {"lora_unet_a.dora_scale": lengths}, "dora.safetensors")
    weight = base["a.weight"]
    whole = lengths * torch.nn.functional.normalize(weight + change, dim=1)
    expected = base | {"a.weight": weight + 0.25 * (whole - weight)}
    assert_same_change(merged("base.safetensors", "dora.safetensors:0.25"), expected, base)


def test_dense_patches_take_no_alpha_and_an_alpha_of_zero_is_the_rank():
    base = {"a.weight": randn(8, 8), "a.bias": randn(8), "norm.weight": randn(8, seed=1)}
    lora, change = pair("diffusion_model.a", 8, 8, alpha=0)
    dense = {"diffusion_model.a.diff_b": randn(8, seed=2), "diffusion_model.norm.diff": randn(8)}
    save(lora | dense, "lora.safetensors")
    added = dict(zip(base, [change, *dense.values()], strict=True))
    expected = {name: base[name] + 0.5 * added[name] for name in base}
    assert_same_change(merged(base, "lora.safetensors:0.5"), expected, base)


def test_unmatched_modules_are_an_error_unless_allowed():
    base, change = one_layer()
    strays = pair("lora_unet_c", 4, 4)[0] | pair("lora_unet_b", 64, 8)[0] | {"odd": randn(1)}
    save(load("lora.safetensors") | strays, "partly.safetensors")
    command = ["convert", "base.safetensors", "out.safetensors", "--lora"]
    error = refused(*command, "partly.safetensors")
    for words in ("no such layer: 'lora_unet_c'", "[64, 8]", "'odd'", "--allow-unmatched"):
        assert words in error

    (lora,) = report(*command, "partly.safetensors", "--allow-unmatched")["loras"]
    assert lora["applied"] == ["lora_unet_a"]
    assert {each["module"] for each in lora["skipped"]} == {"lora_unet_b", "lora_unet_c", "odd"}
    assert_same_change(
        load("out.safetensors"), base | {"a.weight": base["a.weight"] + change}, base
    )

    save(strays, "wrong.safetensors")
    assert "none of its" in refused(*command, "wrong.safetensors", "--allow-unmatched", "--force")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lora_unet_a.lora_up.weight": None}, "factors is missing"),
        ({"lora_unet_a.lora_up.weight": randn(64, 5)}, "do not multiply"),
        ({"lora_unet_a.lora_up.weight": torch.full((64, 4), torch.nan)}, "NaN"),
        ({"lora_unet_a.lora_up.weight": torch.ones(64, 4, dtype=torch.int8)}, "I8"),
        ({"lora_unet_a.alpha": randn(2)}, "alpha is not one number"),
        ({"lora_unet_a.dora_scale": randn(7)}, "magnitude"),
        ({"lora_unet_b.alpha": randn(1)}, "alpha without factors"),
        ({"lora_unet_b.oft_blocks": randn(2, 2, 2)}, "OFT"),
        ({"lora_unet_b.a1.weight": randn(2, 2)}, "GLoRA"),
    ],
)
def test_a_damaged_or_unknown_adapter_is_refused_with_the_cause(changes, cause):
    one_layer()
    tensors = load("lora.safetensors") | changes
    save({name: each for name, each in tensors.items() if each is not None}, "bad.safetensors")
    assert cause in refused("convert", "base.safetensors", "o.gguf", "--lora", "bad.safetensors")


def test_a_model_is_no_lora_and_a_strength_is_a_number():
    one_layer()
    command = ["convert", "base.safetensors", "out.safetensors", "--lora"]
    assert "it is no LoRA" in refused(*command, "base.safetensors")
    assert "a number such as 0.8" in refused(*command, "lora.safetensors:0,8")


def test_a_text_towers_adapter_does_not_land_on_another_tower():
    model = models.clip(num_hidden_layers=1)
    lora = {}
    for name in layers_of(model)[:2]:
        name = "vision_model." + name.removeprefix("text_model.")
        lora |= pair(f"base_model.model.{name}", 64, 64)[0]
    safetensors.torch.save_file(lora, "lora.safetensors", {"alpha": "4"})
    save(weights_of(model), "base.safetensors")
    assert "none of" in refused("convert", "base.safetensors", "o.pt", "--lora", "lora.safetensors")


def test_a_module_that_the_base_lacks_does_not_land_on_its_namesake():
    lora, change = pair("diffusion_model.blocks.0.q", 8, 8)
    extra, _ = pair("diffusion_model.side.blocks.0.q", 8, 8)
    base = {"blocks.0.q.weight": randn(8, 8)}
    command = ["convert", save(base, "base.safetensors"), "out.pt", "--lora"]
    assert "no such layer" in refused(*command, save(lora | extra, "both.safetensors"))
    base["side.blocks.0.q.weight"] = randn(8, 8, seed=1)
    expected = base | {"blocks.0.q.weight": base["blocks.0.q.weight"] + change}
    assert_same_change(merged(base, save(lora, "one.safetensors")), expected, base)

    experts = pair("transformer.blocks.0.q", 8, 8)[0] | pair("transformer_2.blocks.0.q", 8, 8)[0]
    assert "two models" in refused(*command, save(experts, "experts.safetensors"))


@pytest.mark.parametrize(
    ("stem", "component"),
    [("controlnet.q", "controlnet"), ("q", "transformer"), ("unet._orig_mod.q", "unet")],
)
def test_the_scale_in_diffusers_metadata_reaches_keys_under_any_prefix(stem, component):
    lora, change = pair(stem, 8, 8)
    config = json.dumps({f"{component}.r": 4, f"{component}.lora_alpha": 12})
    safetensors.torch.save_file(lora, "lora.safetensors", {"lora_adapter_metadata": config})
    base = {"q.weight": randn(8, 8)}
    expected = {"q.weight": base["q.weight"] + 3 * change}
    assert_same_change(merged(base, "lora.safetensors"), expected, base)


@pytest.mark.parametrize("layer", ["embed_tokens", "lm_head", "q_proj"])
def test_a_tied_head_is_changed_apart_from_its_embedding(layer):
    model = models.language_model(num_hidden_layers=1, tie_word_embeddings=True)
    model.save_pretrained("model")
    adapted = with_peft(model, peft.LoraConfig(target_modules=[layer]))
    adapted.save_pretrained("adapter", save_embedding_layers=False)
    convert("model", "merged/", "--lora", "adapter")
    ours = transformers.AutoModelForCausalLM.from_pretrained("merged")
    assert ours.config.tie_word_embeddings == (layer == "q_proj")
    assert relative_error(models.output_of(ours), models.output_of(adapted.base_model.model)) < 1e-5


def test_memory_does_not_grow_with_the_model():
    weight = torch.zeros(4096, 4096, dtype=torch.bfloat16)
    save({f"l{i}.weight": weight.clone() for i in range(8)}, "base.safetensors")
    lora = {}
    for i in range(8):
        lora |= pair(f"lora_unet_l{i}", 4096, 4096, rank=32)[0]
    save(lora, "lora.safetensors")
    options = ["--lora", "lora.safetensors", "--threads", 2]
    assert peak_mib("convert", "base.safetensors", "out.safetensors", *options) < 64
