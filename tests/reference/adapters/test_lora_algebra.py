"""lora combine, resize and extract, judged by dense arithmetic and torch's SVD."""

import copy

import peft
import pytest
import torch
import transformers

from support import models
from support.adapters import (
    assert_same_change,
    merged,
    merged_by_peft,
    mixed_config,
    pair,
    with_peft,
)
from support.command import convert, refused, report, run
from support.libraries import load, randn, relative_error, save
from support.models import weights_of


def change_in(path, stem):
    tensors = load(path)
    down, up = (tensors[f"{stem}.lora_{each}.weight"].flatten(1) for each in ("down", "up"))
    return tensors[f"{stem}.alpha"] / len(down) * up.float() @ down.float()


def with_spectrum(rows, columns, values):
    left, right = (torch.linalg.qr(randn(n, len(values), seed=n))[0] for n in (rows, columns))
    return left * values, right.T.contiguous()


def least_error(matrix, rank):
    values = torch.linalg.svdvals(matrix.double())
    return (values[rank:].norm() / values.norm()).item()


def test_combining_is_exact_across_dialects_namings_and_signs():
    model = models.flux(num_layers=1, num_single_layers=1)
    base = weights_of(model)
    changes = []
    for seed, targets in enumerate([["to_q", "proj_mlp", "norm_out.linear"], ["to_q", "to_v"]]):
        config = peft.LoraConfig(r=2 + seed, lora_alpha=5, target_modules=targets)
        adapted = with_peft(model, config, seed)
        adapted.save_pretrained(f"adapter{seed}")
        changes.append({k: v - base[k] for k, v in merged_by_peft(adapted).items()})
    run("lora", "convert", "adapter1", "kohya.safetensors", "--dialect", "kohya")
    expected = {k: v + 0.7 * changes[0][k] - changes[1][k] for k, v in base.items()}

    summary = report("lora", "combine", "adapter0:0.7", "kohya.safetensors:-1", "both/")
    assert summary["relative_error"] == 0
    both = peft.PeftModel.from_pretrained(copy.deepcopy(model), "both")
    assert_same_change(merged_by_peft(both), expected, base)
    run("lora", "combine", "kohya.safetensors:-1", "adapter0:0.7", "both.safetensors")
    assert_same_change(merged(base, "both.safetensors"), expected, base)


def test_an_adapter_of_a_text_encoder_is_combined_at_the_text_strength():
    lora, change = pair("base_model.model.text_model.encoder.layers.0.mlp.fc1", 8, 8, alpha=4.0)
    given = f"{save(lora, 'lora.safetensors')}:1:0.25"
    run("lora", "combine", given, given, "out.safetensors", "--dialect", "kohya")
    combined = change_in("out.safetensors", "lora_te_text_model_encoder_layers_0_mlp_fc1")
    assert relative_error(combined, change / 2) < 1e-6


def test_a_bias_is_left_out_with_its_factors():
    lora = pair("unet.q", 8, 8)[0] | pair("unet.k", 8, 8)[0]
    lora |= {"unet.q.dora_scale": randn(1, 8), "unet.q.diff_b": randn(8)}
    command = ["lora", "convert", save(lora, "lora.safetensors"), "out.safetensors"]
    assert [each["name"] for each in report(*command, "--allow-unmatched")["modules"]] == ["k"]


def test_what_depends_on_the_base_or_is_for_another_is_not_combined():
    lora, _ = pair("lora_unet_a", 8, 8)
    save(lora, "a.safetensors")
    save(lora | {"lora_unet_a.dora_scale": randn(8, 1)}, "dora.safetensors")
    save(pair("lora_unet_a", 8, 9)[0], "other.safetensors")
    command = ["lora", "combine", "a.safetensors"]
    assert "lora extract" in refused(*command, "dora.safetensors", "out.safetensors")
    assert "same model" in refused(*command, "other.safetensors", "out.safetensors")


@pytest.mark.parametrize(
    ("options", "rank"),
    [(["--rank", 3], 3), (["--rank", 99], 8), (["--energy", 0.99], 4), (["--energy", 0.7], 1)],
)
def test_resizing_has_the_error_of_the_dense_svd_and_reports_it(options, rank):
    up, down = with_spectrum(50, 36, 0.5 ** torch.arange(8.0))
    mixing = torch.eye(8) + 0.2 * randn(8, 8)
    lora = {
        "lora_unet_conv.lora_down.weight": (mixing.inverse() @ down).reshape(8, 4, 3, 3),
        "lora_unet_conv.lora_up.weight": (up @ mixing).reshape(50, 8, 1, 1),
        "lora_unet_conv.alpha": torch.tensor(2.0),
        "lora_unet_idle.lora_down.weight": randn(8, 5),
        "lora_unet_idle.lora_up.weight": torch.zeros(5, 8),
    }
    summary = report("lora", "resize", save(lora, "in.safetensors"), "out.safetensors", *options)
    assert load("out.safetensors")["lora_unet_conv.lora_down.weight"].shape == (rank, 4, 3, 3)
    error = relative_error(change_in("out.safetensors", "lora_unet_conv"), up @ down / 4)
    assert error == pytest.approx(least_error(up @ down, rank), abs=1e-5)
    assert summary["relative_error"] == pytest.approx(error, abs=1e-5)
    assert not change_in("out.safetensors", "lora_unet_idle").any()


def test_resizing_needs_a_sensible_limit():
    command = ["lora", "resize", save(pair("lora_unet_a", 8, 8)[0], "in.safetensors"), "o.pt"]
    assert "--rank" in refused(*command)
    assert "at least 1" in refused(*command, "--rank", 0)
    assert "share" in refused(*command, "--energy", 95)


@pytest.mark.parametrize("decay", [0.5, 0.97])
def test_extracting_comes_close_to_the_dense_svd_and_reports_its_error(decay):
    left, right = with_spectrum(300, 500, decay ** torch.arange(200.0))
    base = {"a.weight": 0.01 * randn(300, 500), "same.weight": randn(4, 4)}
    save(base, "base.safetensors")
    save(base | {"a.weight": base["a.weight"] + left @ right}, "tuned.safetensors")
    files = ["base.safetensors", "tuned.safetensors", "out.safetensors"]
    summary = report("lora", "extract", *files, "--rank", 8)
    assert [each["name"] for each in summary["modules"]] == ["a"]
    error = relative_error(change_in("out.safetensors", "lora_unet_a"), left @ right)
    assert error < 1.01 * least_error(left @ right, 8)
    assert summary["relative_error"] == pytest.approx(error, rel=1e-3)


def test_extracting_recovers_a_lora_with_norms_and_biases_across_namings():
    model = models.flux(num_layers=1, num_single_layers=1)
    base = weights_of(model)
    tuned = merged_by_peft(with_peft(model, mixed_config(model)))
    for name in ("transformer_blocks.0.attn.norm_q.weight", "transformer_blocks.0.attn.to_k.bias"):
        tuned[name] = tuned[name] + 0.1
    save(base, "hub.safetensors")
    convert("hub.safetensors", "original.safetensors", "--layout", "original")
    save(tuned, "tuned.safetensors")
    for source in ("hub", "original"):
        files = [f"{source}.safetensors", "tuned.safetensors", f"{source}.lora.safetensors"]
        assert report("lora", "extract", *files, "--rank", 16)["relative_error"] < 1e-4
        for name, weight in merged(base, files[-1]).items():
            torch.testing.assert_close(weight, tuned[name], atol=1e-5, rtol=0)

    summary = report("lora", "extract", "hub.safetensors", "tuned.safetensors", "adapter/")
    assert len(summary["skipped"]) == 2
    ours = merged_by_peft(peft.PeftModel.from_pretrained(model, "adapter"))
    missed = sum((ours[k] - tuned[k]).square().sum() for k in base)
    whole = sum((base[k] - tuned[k]).square().sum() for k in base)
    assert summary["relative_error"] == pytest.approx((missed / whole).sqrt().item(), rel=1e-2)


def test_extracting_from_conv1d_layers_gives_what_peft_loads():
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=30, n_positions=8)
    model = models.randomised(transformers.GPT2Model(config))
    targets = ["c_attn", "c_proj", "wte"]
    tuned = merged_by_peft(with_peft(model, peft.LoraConfig(r=2, target_modules=targets)))
    base = weights_of(model)
    files = [save(base, "base.safetensors"), save(tuned, "tuned.safetensors"), "adapter/"]
    summary = report("lora", "extract", *files, "--energy", 0.999999)
    assert {each["rank"] for each in summary["modules"]} == {2}
    assert_same_change(
        merged_by_peft(peft.PeftModel.from_pretrained(model, "adapter")), tuned, base
    )
    assert "do not differ" in refused("lora", "extract", files[0], files[0], "none.safetensors")
