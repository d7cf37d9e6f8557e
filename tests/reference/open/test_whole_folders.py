"""A folder that is written loads as the new model, and one that is read is taken whole."""

import json
import shutil
from pathlib import Path

import diffusers
import pytest
import torch

from support.command import convert, refused, report, run
from support.libraries import load, randn, save


def model_folder(name, seed=0):
    Path(name).mkdir(parents=True)
    Path(name, "config.json").write_text(json.dumps({"model_type": "toy"}))
    return save({"fc.weight": randn(8, 8, seed=seed)}, f"{name}/model.safetensors")


def adapter(folder):
    Path(folder).mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2, "target_modules": ["fc"]}
    Path(folder, "adapter_config.json").write_text(json.dumps(config))
    factors = {"lora_A": randn(2, 8), "lora_B": randn(8, 2)}
    tensors = {f"base_model.model.fc.{name}.weight": each for name, each in factors.items()}
    return save(tensors, f"{folder}/adapter_model.safetensors")


@pytest.mark.parametrize("output", ["m/", "m/model.safetensors"])
@pytest.mark.parametrize("rival", ["model.fp16.safetensors", "pytorch_model.bin"])
def test_a_merge_is_refused_while_old_weights_would_stay_beside_it(rival, output):
    save(load(model_folder("m")), f"m/{rival}")
    line = ["convert", "m", output, "--force", "--lora", adapter("lora")]
    assert rival in refused(*line)
    Path("m", rival).unlink()
    run(*line)


def test_a_merge_does_not_land_beside_its_own_adapter():
    model_folder("m")
    assert "adapter_config.json" in refused(
        "convert", "m", "run/", "--force", "--lora", adapter("run")
    )


@pytest.mark.parametrize("rival", ["tokenizer.json", "generation_config.json", "model_index.json"])
def test_the_old_model_s_other_files_do_not_stay_in_charge(rival):
    model_folder("old")
    model_folder("new", seed=1)
    Path("old", rival).write_text("{}")
    Path("new/vocab.json").write_text("{}")
    assert rival in refused("convert", "new", "old/", "--force")


def test_a_flat_pipeline_does_not_land_above_an_old_unet():
    model_folder("old/unet")
    model_folder("flat", seed=1)
    Path("flat/model_index.json").write_text(json.dumps({"unet": ["diffusers", "Toy"]}))
    assert "unet/" in refused("convert", "flat", "old/", "--force")


def test_newer_weights_of_the_same_folder_do_not_leave_an_old_variant():
    old = model_folder("m")
    save(load(old), "m/model.fp16.safetensors")
    newer = save({"fc.weight": randn(8, 8, seed=1)}, "m/pytorch_model.bin")
    assert "model.fp16.safetensors" in refused("convert", newer, old, "--force")


def test_a_cut_off_config_fails_verify_and_is_not_embedded():
    model_folder("m")
    Path("m/generation_config.json").write_text('{"eos_token_id": [1,')
    assert "generation_config.json" in report("verify", "m", status=1)["findings"][0]
    assert "generation_config.json" in refused("convert", "m", "out.safetensors")


def test_one_named_file_does_not_land_beside_old_shards():
    model_folder("old")
    save({f"{i}.weight": randn(8, 8) for i in range(2)}, "old/model.safetensors")
    convert("old", "m/", "--shard-size", "256")
    assert "index.json" in refused("convert", model_folder("new"), "m/model.safetensors")


def test_another_format_of_the_same_model_may_lie_beside_it():
    file = Path(model_folder("m"))
    weights = load(save(load(file), "m/pytorch_model.bin"))
    file.unlink()
    convert("m", "m/")
    assert torch.equal(load(file)["fc.weight"], weights["fc.weight"])


def test_a_folder_with_a_model_and_an_adapter_is_neither():
    model, lora = model_folder("m"), adapter("m")
    assert "both a model and an adapter" in refused("convert", "m", "out.safetensors")
    convert(model, "out/", "--lora", lora)
    assert not Path("out/adapter_config.json").exists()
    change = load("out/model.safetensors")["fc.weight"] - load(model)["fc.weight"]
    torch.testing.assert_close(change, randn(8, 2) @ randn(2, 8))


def toy_pipeline():
    for name in ["unet", "vae", "safety_checker"]:
        model_folder(f"p/{name}")
    Path("p/tokenizer").mkdir()
    Path("p/tokenizer/vocab.json").write_text("{}")
    listed = dict.fromkeys(["unet", "vae", "safety_checker", "tokenizer"], ("diffusers", "Toy"))
    Path("p/model_index.json").write_text(json.dumps(listed))


@pytest.mark.parametrize("component", ["vae", "tokenizer"])
@pytest.mark.parametrize("damage", ["gone", "empty", "dangling", "unfinished"])
def test_a_missing_component_fails_verify_and_does_not_drop_out(component, damage):
    toy_pipeline()
    folder = Path("p", component)
    if damage == "unfinished":
        (file,) = (each for each in folder.iterdir() if each.name != "config.json")
        file.unlink()
    else:
        shutil.rmtree(folder)
    if damage == "empty":
        folder.mkdir()
    if damage == "dangling":
        folder.symlink_to("unmounted")
    assert component in report("verify", "p", status=1)["findings"][0]
    assert f"--exclude '{component}/*'" in refused("convert", "p", "out/")
    convert("p", "out/", "--exclude", f"{component}/*")
    convert("p", "unet/", "--component", "unet")


def test_a_component_without_tensors_counts_as_missing():
    toy_pipeline()
    save({}, "p/vae/model.safetensors")
    assert "'vae'" in refused("convert", "p", "out/")


def test_a_pipeline_without_its_safety_checker_converts():
    toy_pipeline()
    shutil.rmtree("p/safety_checker")
    assert len(convert("p", "out/")["tensors"]) == 2


@pytest.mark.parametrize("options", [[], ["--component", "unet"]])
def test_a_pipeline_with_its_one_model_at_the_top_converts(options):
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet = diffusers.UNet2DModel(block_out_channels=(32,), layers_per_block=1, **blocks)
    unet.save_pretrained("flat")
    diffusers.DDPMScheduler().save_pretrained("flat")
    diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()).save_config("flat")
    convert("flat", "out/", "--type", "f16", *options)
    loaded = diffusers.DDPMPipeline.from_pretrained("out").unet
    assert torch.equal(loaded.conv_in.weight.half(), unet.conv_in.weight.half())


def test_a_file_is_not_written_beside_a_config_that_contradicts_it():
    file = model_folder("m")
    save({"fc.weight": randn(64, 64)}, file)
    assert "ignore its scales" in refused("convert", file, file, "--force", "--type", "fp8_scaled")
    bare = save(load(file), "bare.safetensors")
    assert "ignore its scales" in refused("convert", bare, "m/", "--force", "--type", "fp8_scaled")
    convert(file, file, "--type", "f16")

    other = model_folder("other")
    Path("m/config.json").write_text(json.dumps({"model_type": "toy", "vocab_size": 8}))
    Path("other/config.json").write_text(json.dumps({"model_type": "toy", "vocab_size": 9}))
    assert "vocab_size" in refused("convert", other, file, "--force")


def test_a_peft_adapter_is_not_parted_from_its_config():
    file, other = adapter("run"), adapter("other")
    assert "ending in /" in refused("lora", "resize", file, file, "--rank", "1", "--force")
    config = Path("other/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 16}))
    assert "lora_alpha" in refused("convert", other, file, "--force")


def test_an_adapter_does_not_inherit_the_old_one_s_alphas():
    file, other = adapter("run"), adapter("other")
    config = Path("run/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"alpha_pattern": {"fc": 16}}))
    assert "alpha_pattern" in refused("convert", other, file, "--force")
