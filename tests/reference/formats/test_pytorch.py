import argparse
import collections
import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from support.command import convert, dtypes, refused, report, run, tensors
from support.libraries import assert_same, load, randn, raw_bytes, read, save

pytestmark = pytest.mark.filterwarnings("ignore")
CONTAINERS = pytest.mark.parametrize("zipped", [True, False], ids=["zip", "stream"])


def views():
    base = randn(6, 8, 10)
    tagged = randn(3)
    tagged.note = "a Python attribute"
    pairs = torch.complex(randn(3), randn(3, seed=1))
    return {
        "whole": base,
        "offset": base[2:4],
        "transposed": base[1].T,
        "permuted": base.permute(2, 0, 1),
        "stepped": base[::2, 1::3, ::4],
        "column": base[:, 3, 4],
        "scalar": base[1, 2, 3],
        "empty": base[:0],
        "expanded": base[0, :1].expand(5, 10),
        "overlapping": base.flatten().unfold(0, 7, 2),
        "channels_last": randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "large_transposed": randn(1500, 1501).half().T,
        "float8_view": base.to(torch.float8_e4m3fn)[1:, 2],
        "uint16_view": torch.arange(24).to(torch.uint16).reshape(4, 6)[1:, 2:].T,
        "parameter": nn.Parameter(randn(2, 2)),
        "tagged": tagged,
        "conjugate": pairs.conj(),
        "negated": pairs.clone().conj().imag,
    }


@CONTAINERS
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_views_strides_and_shared_storage(zipped, protocol):
    torch.save(views(), "in.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_same(read("in.pt"), views())


@CONTAINERS
def test_protocol_0(zipped):
    weights = {"é\\\n权": randn(2, 3).T, "b": torch.arange(3)}
    torch.save(
        {"state_dict": weights, "lr": 0.5, "on": True},
        "in.pt",
        pickle_protocol=0,
        _use_new_zipfile_serialization=zipped,
    )
    assert_same(read("in.pt"), weights)
    assert report("inspect", "in.pt")["metadata"] == {"lr": 0.5, "on": True}


def test_ties_are_known_and_written_once():
    shared = randn(64, 64)
    save({"embed.weight": shared, "head.weight": shared, "half": shared[:32]}, "in.pt")
    described = report("inspect", "in.pt")
    assert [entry.get("tied_to") for entry in described["tensors"]] == [None, "embed.weight", None]
    assert (described["parameters"], described["tied_parameters"]) == (2 * 4096 + 2048, 4096)
    convert("in.pt", "out.pt", "--type", "bf16")
    loaded = load("out.pt")
    assert loaded["embed.weight"].data_ptr() == loaded["head.weight"].data_ptr()
    assert torch.equal(loaded["head.weight"], shared.bfloat16())


def test_our_archive_is_sound_and_aligned():
    convert(
        save({"a": randn(300, 1000), "b": torch.zeros(0), "c": randn(3)}, "in.safetensors"),
        "out.pt",
    )
    with zipfile.ZipFile("out.pt") as archive:
        assert archive.testzip() is None
    assert torch.load("out.pt", mmap=True)["c"].data_ptr() % 64 == 0


def network():
    model = nn.Sequential(
        collections.OrderedDict(
            model=nn.Linear(3, 3), norm=nn.BatchNorm1d(3), head=nn.Linear(3, 2, bias=False)
        )
    )
    model.norm.register_buffer("cache", torch.ones(2), persistent=False)
    model.head.scratch = torch.ones(4)
    return model.eval()


def test_a_training_checkpoint_gives_its_weights_and_plain_values():
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 3)).sum().backward()
    optimizer.step()
    checkpoint = {
        "state_dict": {f"module.{name}": tensor for name, tensor in model.state_dict().items()},
        "optimizer_states": [optimizer.state_dict()],
        "callbacks": {argparse.Namespace: {"best": torch.tensor(1.0)}},
        "global_step": 2**40,
        "loss": np.float32(0.25),
        "args": argparse.Namespace(name="run", sizes=[1, 2], fast=False, nothing=None),
    }
    torch.save(checkpoint, "in.ckpt")
    assert_same(read("in.ckpt"), model.state_dict())
    described = report("inspect", "in.ckpt")
    assert described["metadata"] == {
        "global_step": 2**40,
        "loss": 0.25,
        "args.name": "run",
        "args.sizes": [1, 2],
        "args.fast": False,
    }
    assert "under 'state_dict'" in described["notes"][0]
    assert "left out 16 tensors under 'callbacks', 'optimizer_states'" in described["notes"][2]
    assert "optimizer_states.0.state.0.exp_avg" in tensors("in.ckpt", "--raw")
    assert set(read("in.ckpt", "--root", "optimizer_states.0.state.0")) == {
        "step",
        "exp_avg",
        "exp_avg_sq",
    }
    assert "--root 'nowhere'" in refused("inspect", "in.ckpt", "--root", "nowhere")


def test_optimizer_state_is_left_out_even_without_a_wrapper():
    torch.save(
        {
            "G": {"w": randn(2)},
            "D": {"w": randn(2)},
            "optimizerG": {"m": randn(2)},
            "rng_state": torch.get_rng_state(),
        },
        "in.pt",
    )
    assert list(tensors("in.pt")) == ["G.w", "D.w"]


def test_ema_from_a_wrapper():
    torch.save({"params": {"w": torch.zeros(2)}, "params_ema": {"w": torch.ones(2)}}, "in.pt")
    assert (read("in.pt")["w"].sum(), read("in.pt", "--ema")["w"].sum()) == (0, 2)
    assert "no EMA weights" in refused("inspect", save({"w": randn(2)}, "plain.pt"), "--ema")


@pytest.mark.parametrize("name", ["in.pt", "in.safetensors"])
def test_ema_from_stable_diffusion_s_twins(name):
    weights = {
        "model.diffusion_model.a.0.weight": torch.ones(2),
        "first_stage_model.weight": randn(2),
    }
    twins = {
        "model_ema.diffusion_modela0weight": torch.ones(2),
        "model_ema.decay": torch.tensor(0.9),
    }
    save(weights | twins | {"model.diffusion_model.a.0.weight": torch.zeros(2)}, name)
    assert_same(read(name, "--ema"), weights)


@CONTAINERS
def test_a_whole_module_gives_its_state_dict(zipped):
    model = network()
    torch.save(model, "in.pt", _use_new_zipfile_serialization=zipped)
    assert_same(read("in.pt"), model.state_dict())
    assert "'head.scratch', 'norm.cache'" in report("inspect", "in.pt")["notes"][0]


class WithAttribute(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 3)
        self.offset = torch.ones(3)
        self.sizes = [1, 2]

    def forward(self, x):
        return self.layer(x) + self.offset


def test_torchscript_gives_its_state_dict_and_frozen_constants():
    model = WithAttribute().eval()
    torch.jit.script(model).save("in.pt")
    assert report("inspect", "in.pt")["format"] == "torchscript"
    assert_same(read("in.pt"), model.state_dict())
    torch.jit.freeze(torch.jit.script(model)).save("frozen.pt")
    assert raw_bytes(model.layer.weight) in map(raw_bytes, read("frozen.pt").values())


def repack(source, target, change=lambda name, data: data, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in reversed(old.namelist()):
            if (data := change(name, old.read(name))) is not None:
                new.writestr(name, data)
    return target


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_rezipped_and_zip64_archives(compression, monkeypatch):
    save(views(), "in.pt")
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    repack("in.pt", "renamed.bin", compression=compression)
    assert b"PK\6\6" in Path("renamed.bin").read_bytes()
    assert_same(read("renamed.bin"), views())
    run("verify", "renamed.bin")


def test_big_endian_archives():
    weights = {
        "f": randn(3, 4).T,
        "c": torch.complex(randn(3), randn(3, seed=1)),
        "i": torch.arange(5).int(),
    }
    save(weights, "in.pt")

    def swap(name, data):
        if "/data/" in name:
            return np.frombuffer(data, "u4").byteswap().tobytes()
        return b"big" if name.endswith("byteorder") else data

    assert sys.byteorder == "little"
    assert_same(torch.load(repack("in.pt", "big.pt", swap)), weights)
    assert_same(read("big.pt"), weights)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda name, data: data[:-4] if "/data/" in name else data,
            "should have 24 bytes but has 20",
        ),
        (lambda name, data: None if "/data/" in name else data, "no member"),
        (lambda name, data: None if name.endswith(".pkl") else data, "not a PyTorch checkpoint"),
        (lambda name, data: data.replace(b"K\2K\3\x86", b"K\2K\4\x86"), "outside its storage"),
    ],
)
def test_a_damaged_archive_is_refused(change, cause):
    assert cause in refused("inspect", repack(save({"w": randn(2, 3)}, "in.pt"), "bad.pt", change))


def test_quantized_tensors_dequantize_as_in_torch():
    values = randn(4, 6)
    scales, zeros = torch.linspace(0.01, 0.1, 6), torch.arange(6)
    quantized = {
        "int8": torch.quantize_per_tensor(values, 0.05, -3, torch.qint8),
        "uint8": torch.quantize_per_tensor(values, 0.05, 120, torch.quint8).T,
        "int32": torch.quantize_per_tensor(values, 1e-4, 7, torch.qint32),
        "uint4": torch.quantize_per_tensor(values, 0.3, 8, torch.quint4x2),
        "rows": torch.quantize_per_channel(values, scales[:4], zeros[:4], 0, torch.qint8),
        "columns": torch.quantize_per_channel(values, scales, zeros, 1, torch.qint8),
    }
    save(quantized, "in.pt")
    assert_same(
        read("in.pt", "--type", "f32"),
        {name: each.dequantize() for name, each in quantized.items()},
    )
    assert "--type f32" in refused("convert", "in.pt", "out.safetensors")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.ones(2, 3, device="meta"), "meta device"),
        (lambda: torch.eye(3).to_sparse(), "sparse"),
    ],
)
def test_a_tensor_without_plain_data_is_listed_and_refused(make, cause):
    save({"odd": make(), "fine": torch.ones(2)}, "in.pt")
    assert cause in tensors("in.pt")["odd"]["unreadable"]
    assert cause in refused("convert", "in.pt", "out.safetensors", "--dry-run")
    assert list(read("in.pt", "--exclude", "odd")) == ["fine"]


class Payload:
    def __reduce__(self):
        return os.mkdir, ("was_run",)


@CONTAINERS
def test_nothing_is_executed_and_the_danger_is_shown(zipped):
    torch.save(
        {"w": torch.ones(2), "extra": Payload()}, "in.pt", _use_new_zipfile_serialization=zipped
    )
    assert dtypes("in.pt") == {"w": "F32"}
    dangerous = [
        entry["name"] for entry in report("inspect", "in.pt")["globals"] if entry["could_run_code"]
    ]
    assert dangerous == ["posix.mkdir"]
    assert "could run code" in run("inspect", "in.pt").stdout
    assert list(read("in.pt")) == ["w"]
    assert not Path("was_run").exists()


def test_cycles_end_and_bombs_are_refused():
    cycle = {"w": torch.ones(2)}
    cycle["self"] = cycle
    assert list(tensors(save(cycle, "cycle.pt"))) == ["w"]
    bomb = [torch.ones(1)]
    for _ in range(60):
        bomb = [bomb, bomb]
    assert "unfold" in refused("inspect", save(bomb, "bomb.pt"))


def test_tensors_in_a_bare_pickle_are_not_dropped_in_silence():
    Path("in.pkl").write_bytes(pickle.dumps({"w": torch.ones(2)}))
    assert "torch.save" in refused("convert", "in.pkl", "out.safetensors")


def test_optimizers_are_known_by_their_shape_whatever_their_name():
    layer = nn.Linear(2, 2, bias=False)
    optimizer = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimizer.step()
    state = optimizer.state_dict()
    assert list(tensors(save({"optimal_head": layer.state_dict(), "adam": state}, "in.pt"))) == [
        "optimal_head.weight"
    ]
    assert list(tensors(save([layer.state_dict(), state], "in.pt"))) == ["0.weight"]


@pytest.mark.parametrize("root", ["model.diffusion_model", "state_dict.model.diffusion_model"])
def test_root_goes_by_either_name_and_with_ema(root):
    weights = {
        "model.diffusion_model.w": torch.zeros(2),
        "model_ema.diffusion_modelw": torch.ones(2),
    }
    save({"state_dict": weights}, "in.pt")
    assert_same(read("in.pt", "--root", root), {"w": torch.zeros(2)})
    assert_same(read("in.pt", "--root", root, "--ema"), {"w": torch.ones(2)})


def test_averaged_models_give_their_weights_and_nameless_averages_are_refused():
    layer = nn.Linear(2, 2)
    averaged = torch.optim.swa_utils.AveragedModel(layer)
    assert_same(
        read(save({"model": {"w": randn(1)}, "ema": averaged.state_dict()}, "in.pt"), "--ema"),
        layer.state_dict(),
    )
    assert "without names" in refused(
        "inspect", save({"ema": {"shadow_params": [randn(2)]}}, "in.pt"), "--ema"
    )


@pytest.mark.parametrize(
    ("beside", "is_kept"), [("head", True), ("discriminator", False), ("best", False)]
)
def test_layers_beside_the_wrapper_are_kept_unless_only_training_needs_them(beside, is_kept):
    body, other = {"fc.weight": randn(2, 2)}, {"fc.weight": randn(2 + (beside != "best"), 2)}
    torch.save({"model": body, beside: other}, "in.pt")
    both = {"model.fc.weight": body["fc.weight"], "head.fc.weight": other["fc.weight"]}
    assert_same(read("in.pt"), both if is_kept else body)
    assert_same(read("in.pt", "--root", "model"), body)
