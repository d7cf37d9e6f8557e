import json
import os
from pathlib import Path

import diffusers
import pytest
import torch
import transformers

from support.command import convert, refused, report, run, tensors
from support.libraries import assert_same, load, randn, read, save

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def model():
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=64,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    return transformers.BertModel(config)


@pytest.fixture
def sharded(model):
    model.save_pretrained("m", max_shard_size="50KB")
    return sorted(Path("m").glob("model-*"))


def test_a_folder_its_index_and_any_shard_open_as_one_model(model, sharded):
    assert len(sharded) > 2
    for path in ["m", "m/", "m/model.safetensors.index.json", sharded[1]]:
        assert_same(read(path), model.state_dict())
        assert report("inspect", path)["config"]["hidden_size"] == 32
    assert set(tensors(sharded[1], "--raw")) == set(load(sharded[1]))
    os.remove("m/model.safetensors.index.json")
    assert_same(read("m"), model.state_dict())


def test_a_missing_shard_is_named(sharded):
    sharded[1].unlink()
    assert f"{sharded[1]} is missing" in refused("convert", "m", "out.gguf")
    assert f"{sharded[1]} is missing" in run("verify", "m", status=1).stdout


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("../outside.safetensors", "not a file inside"),
        ("/outside.safetensors", "not a file inside"),
        (None, "missing from its shard"),
    ],
)
def test_a_wrong_index_is_refused(sharded, file, cause):
    save({"ghost": randn(2)}, "outside.safetensors")
    path = Path("m/model.safetensors.index.json")
    index = json.loads(path.read_text())
    index["weight_map"]["ghost"] = file or sharded[0].name
    path.write_text(json.dumps(index))
    assert cause in refused("inspect", "m")


def test_json_as_windows_and_python_write_it(model, sharded):
    Path("m/config.json").write_text('{"limit": [-Infinity, NaN], "text": "NaN"}')
    for path in Path("m").glob("*.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert_same(read("m"), model.state_dict())
    assert report("inspect", "m")["config"] == {"limit": [None, None], "text": "NaN"}
    Path("m/config.json").write_text("{,}")
    assert "config.json: invalid JSON" in refused("inspect", "m")


def test_the_hub_cache_s_links_are_followed(model, sharded):
    os.mkdir("blobs")
    for number, path in enumerate(list(Path("m").iterdir())):
        path.rename(f"blobs/{number}")
        path.symlink_to(f"../blobs/{number}")
    assert_same(read(sharded[0]), model.state_dict())


def test_one_format_and_variant_is_chosen_and_named():
    os.mkdir("m")
    for number, name in enumerate(
        ["model.safetensors", "model.fp16.safetensors", "pytorch_model.bin", "optimizer.pt"]
    ):
        save({"w": torch.tensor(number)}, f"m/{name}")
    assert (read("m")["w"], read("m", "--variant", "fp16")["w"]) == (0, 1)
    assert report("inspect", "m")["notes"] == [
        "read 'model.safetensors', and not 'pytorch_model.bin', 'model.fp16.safetensors'"
    ]
    assert "variant 'bf16'" in refused("inspect", "m", "--variant", "bf16")


def test_a_folder_of_several_models_or_none_is_refused():
    os.mkdir("m")
    assert "no weight file" in refused("inspect", "m")
    save({"w": randn(2)}, "m/cat.safetensors")
    assert list(tensors("m")) == ["w"]
    save({"w": randn(2)}, "m/dog.pt")
    assert "several models" in refused("inspect", "m")


@pytest.mark.parametrize("shard_size", ["10GB", "50 kb"])
@pytest.mark.parametrize("kind", ["safetensors", "pytorch"])
def test_transformers_loads_the_folder_that_we_write(model, sharded, kind, shard_size):
    Path("m/vocab.txt").write_text("[PAD]\n")
    summary = convert("m", "out/", "--format", kind, "--type", "bf16", "--shard-size", shard_size)
    assert (len(summary["files"]) > 3) == (shard_size != "10GB")
    assert_same(
        transformers.BertModel.from_pretrained("out").state_dict(), model.bfloat16().state_dict()
    )
    assert Path("out/vocab.txt").read_text() == "[PAD]\n"


def test_variant_shards_get_the_names_that_transformers_expects(model, sharded):
    os.mkdir("out")
    Path("out/config.json").write_text(Path("m/config.json").read_text())
    convert("m", "out/model.fp16.safetensors", "--shard-size", "50KB")
    assert_same(
        transformers.BertModel.from_pretrained("out", variant="fp16").state_dict(),
        model.state_dict(),
    )


@pytest.mark.parametrize(
    "single", ["one.gguf", "one.safetensors", "one.pt", "one.npz", "one.pdparams"]
)
def test_the_config_travels_in_a_single_file(model, sharded, single):
    convert("m", single)
    convert(single, "back/")
    assert Path("back/config.json").read_text() == Path("m/config.json").read_text()
    assert_same(transformers.BertModel.from_pretrained("back").state_dict(), model.state_dict())


def test_force_replaces_the_old_weights_and_nothing_else(sharded):
    Path("m/notes.txt").write_text("mine")
    save({"w": randn(2)}, "m/other.safetensors")
    save({"a": randn(4), "b": randn(4)}, "new.pt")
    assert "--force" in refused("convert", "new.pt", "m/")
    others = ["config.json", "notes.txt", "other.safetensors"]
    convert("new.pt", "m/")
    assert sorted(os.listdir("m")) == sorted([*others, "model.safetensors"])
    convert("m", "m/", "--shard-size", 16)
    shards = [
        "model-00001-of-00002.safetensors",
        "model-00002-of-00002.safetensors",
        "model.safetensors.index.json",
    ]
    assert sorted(os.listdir("m")) == sorted(others + shards)
    assert_same(read("m"), load("new.pt"))


@pytest.fixture
def pipeline():
    torch.manual_seed(0)
    unet = diffusers.UNet2DModel(
        sample_size=8,
        block_out_channels=(32,),
        layers_per_block=1,
        down_block_types=["DownBlock2D"],
        up_block_types=["UpBlock2D"],
    )
    made = diffusers.LDMPipeline(diffusers.VQModel(), unet, diffusers.DDIMScheduler())
    made.save_pretrained("p")
    return made


def test_a_pipeline_is_a_bundle_of_components(pipeline):
    described = report("inspect", "p")
    assert [component["name"] for component in described["components"]] == ["unet", "vqvae"]
    assert "unet/conv_in.weight" in tensors("p")
    assert_same(read("p", "--component", "unet"), pipeline.unet.state_dict())
    assert "unet, vqvae" in refused("convert", "p", "out.safetensors")
    assert "unet, vqvae" in refused("inspect", "p", "--component", "vae")
    run("diff", "p", "read.safetensors", "--component", "unet")
    run("verify", "p")
    os.remove("p/vqvae/diffusion_pytorch_model.safetensors")
    assert "'vqvae' is missing" in run("verify", "p", status=1).stdout


@pytest.mark.parametrize("options", [[], ["--shard-size", "200KB"], ["--format", "pytorch"]])
def test_diffusers_loads_the_bundle_that_we_write(pipeline, options):
    convert("p", "out/", "--type", "f16", "--rule", "^vqvae/=keep", *options)
    written = diffusers.DiffusionPipeline.from_pretrained("out")
    assert_same(written.unet.state_dict(), pipeline.unet.half().float().state_dict())
    assert_same(written.vqvae.state_dict(), pipeline.vqvae.state_dict())
    assert isinstance(written.scheduler, diffusers.DDIMScheduler)


def test_force_spares_a_variant_that_was_not_read():
    os.mkdir("m")
    save({"w": randn(2)}, "m/model.safetensors")
    save({"w": randn(2).half()}, "m/model.fp16.safetensors")
    assert "was not read" in refused("convert", "m", "m/", "--variant", "fp16", "--force")
