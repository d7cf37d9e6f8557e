import json
import os
import pty
import signal
import struct
import subprocess
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from support.command import COMMAND, convert, peak_mib, refused, report, run, tensors
from support.hub import TOKEN, sha256
from support.hub_fixtures import MIB, read_folder, weights, write_folder
from support.loopback import Reply, cut

NAMES = [f"layers.{i}.weight" for i in range(40)]
MODEL = {"model.safetensors": weights(512, NAMES), "config.json": b'{"model_type": "t"}'}
PIPELINE = {
    "model_index.json": b'{"unet": ["diffusers", "U"], "vae": ["diffusers", "V"]}',
    "everything.safetensors": weights(1, seed=1),
    "scheduler/scheduler_config.json": b"{}",
    "unet/config.json": b'{"_class_name": "U"}',
    "unet/diffusion_pytorch_model.bin": b"not to be touched",
    "unet/diffusion_pytorch_model.safetensors": weights(2),
    "unet/diffusion_pytorch_model.fp16.safetensors": weights(3),
    "vae/config.json": b'{"_class_name": "V"}',
    "vae/diffusion_pytorch_model.safetensors": weights(4),
}


def touched(hub):
    return {request.match["path"] for request in hub.requests("resolve")}


def cached():
    return set(read_folder(next(Path("home/hub").glob("*/snapshots/*"))))


@pytest.mark.parametrize("suffix", ["safetensors", "gguf", "pt"])
def test_inspect_reads_headers_alone(hub, suffix):
    convert(write_folder("m", MODEL), name := f"model.{suffix}")
    hub.add("ada/m", {name: Path(name).read_bytes()})
    assert tensors(f"hf://ada/m/{name}") == tensors(name)
    assert hub.sent("download") < MIB / 4
    assert len(hub.requests("download")) <= 4
    assert not Path("home").exists()
    assert tensors(f"hf://ada/m/{name}", "--hash") == tensors(name, "--hash")
    assert cached() == {name}


def test_a_long_header_takes_few_requests(hub):
    model = {f"{'long.' * 10}{i}": np.zeros(1, np.float32) for i in range(20_000)}
    safetensors.numpy.save_file(model, "m.safetensors")
    convert("m.safetensors", "m.gguf")
    hub.add("ada/m", {"m.gguf": Path("m.gguf").read_bytes()})
    assert len(tensors("ada/m")) == len(model)
    assert len(hub.requests("download")) <= 6


def test_inspect_stops_if_the_range_is_ignored(hub):
    hub.add("ada/m", MODEL)
    hub.honours_ranges = False
    # Were it to read on, it would meet silence and never give this error.
    hub.fail("download", cut(1000, stalls=True))
    assert "ignores range requests" in refused("inspect", "ada/m")
    run("pull", "ada/m")
    assert len(tensors("ada/m")) == len(NAMES)


def test_convert_goes_through_the_cache_and_then_works_offline(hub):
    hub.add("ada/m", MODEL | {"pytorch_model.bin": b"no", "README.md": b"no"})
    convert(write_folder("m", MODEL), "local.gguf", "--type", "q8_0")
    convert("ada/m", "remote.gguf", "--type", "q8_0")
    assert touched(hub) == cached() == set(MODEL)
    hub.log.clear()
    assert "offline, and without 'README.md'" in str(
        convert("ada/m", "offline.gguf", "--type", "q8_0", "--offline")["notes"]
    )
    assert not hub.log
    assert len({Path(f"{name}.gguf").read_bytes() for name in ["local", "remote", "offline"]}) == 1
    assert huggingface_hub.hf_hub_download(
        "ada/m", "model.safetensors", cache_dir="home/hub", local_files_only=True
    )


def test_what_headers_reveal_is_refused_before_the_download(hub):
    hub.add("ada/m", MODEL)
    Path("out.gguf").touch()
    assert "already exists" in refused("convert", "ada/m", "out.gguf")
    run("convert", "ada/m", "new.gguf", "--type", "q4_k", "--dry-run")
    assert hub.sent("download") < MIB


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--component", "vae"], ["vae/config.json", "vae/diffusion_pytorch_model.safetensors"]),
        (
            ["--variant", "fp16"],
            [
                name
                for name in PIPELINE
                if name.startswith("vae") or name.endswith((".json", ".fp16.safetensors"))
            ],
        ),
    ],
)
def test_only_the_chosen_parts_of_a_pipeline_are_fetched(hub, options, expected):
    hub.add("ada/m", PIPELINE)
    convert("hf://ada/m", "remote/", *options)
    convert(write_folder("m", PIPELINE), "local/", *options)
    assert read_folder("remote") == read_folder("local")
    assert touched(hub) == cached() == set(expected)
    run("pull", "ada/m", "--to", "pulled", *options)
    assert set(read_folder("pulled")) == set(expected)


def test_only_the_shards_that_hold_the_chosen_tensors_are_downloaded(hub):
    convert(write_folder("m", MODEL), "sharded/", "--shard-size", "6MB")
    hub.add("ada/m", files := read_folder("sharded"))
    convert("ada/m", "one.safetensors", "--include", NAMES[0])
    shard = json.loads(files["model.safetensors.index.json"])["weight_map"][NAMES[0]]
    assert cached() == {"config.json", "model.safetensors.index.json", shard}
    run("diff", "m", f"hf://ada/m/{shard}")
    assert cached() == set(files)


@pytest.mark.parametrize("threads", [1, 5])
def test_no_cache_streams_each_byte_once_and_stores_nothing(hub, threads):
    hub.add("ada/m", MODEL, private=True)
    hub.fail("download", None, cut(1000), Reply(503))
    options = ["--type", "q8_0", "--threads", threads]
    convert("ada/m", "remote.gguf", *options, "--no-cache", "--token", TOKEN)
    assert os.listdir() == ["remote.gguf"]
    assert hub.sent("download") == len(MODEL["model.safetensors"]) + 65536
    convert(write_folder("m", MODEL), "local.gguf", *options)
    assert Path("remote.gguf").read_bytes() == Path("local.gguf").read_bytes()


def test_streaming_takes_a_fixed_amount_of_memory(hub):
    hub.add("ada/m", {"m.safetensors": safetensors.numpy.save({"a": np.zeros(320 * MIB, "u1")})})
    assert peak_mib("inspect", "ada/m", "--hash", "--no-cache") < 200


@pytest.mark.parametrize("options", [[], ["--no-cache"], ["--no-cache", "--threads", 8]])
def test_wrong_bytes_never_become_an_output(hub, options):
    hub.add("ada/m", MODEL)
    data = MODEL["model.safetensors"]
    hub.objects[sha256(data)] = data[: 9 * MIB] + b"rot" + data[9 * MIB + 3 :]
    assert "but the Hub lists" in run("convert", "ada/m", "out.gguf", *options, status=2).stderr
    assert not Path("out.gguf").exists()


@pytest.mark.parametrize("options", [[], ["--no-cache"]])
def test_a_stalled_download_shows_progress_and_can_be_interrupted(hub, options):
    hub.add("ada/m", MODEL)
    hub.fail("download", None, None, cut(MIB, stalls=True))
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [COMMAND, "convert", "ada/m", "out.gguf", *options],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    while (b"converting [" if options else b"downloading [") not in shown:
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 2
    os.close(screen)
    assert len(hub.requests("download")) <= 4
    assert not Path("out.gguf").exists()


def test_verify_blames_the_model_for_a_bad_cached_copy_but_not_for_the_network(hub):
    hub.add("ada/m", {"model.safetensors": (data := weights(100))})
    hub.fail("describe", Reply(503))
    hub.fail("download", cut(10))
    assert report("verify", "ada/m")["tensors"] == 1
    next(Path("home").rglob(sha256(data))).write_bytes(data[:-4] + bytes(4))
    assert "does not match its hash" in run("verify", "ada/m", status=1).stdout
    run("verify", "ada/m", "--force-download")
    run("verify", "ada/m")


def test_a_local_path_comes_first(hub):
    hub.add("ada/m", MODEL)
    write_folder("ada/m", {"model.safetensors": weights(1)})
    assert list(tensors("ada/m")) == ["a.weight"]
    assert "No such file" in refused("inspect", "ada/typo.safetensors")
    assert not hub.log
    assert len(tensors("hf://ada/m")) == len(NAMES)
    assert "there is no 'ada/typo' here" in refused("inspect", "ada/typo")
    assert "has no such file" in refused("inspect", "hf://ada/m/typo.gguf")


def test_a_gated_model_says_so(hub):
    hub.add("ada/m", MODEL, gated=True)
    assert "is gated" in refused("inspect", "ada/m")
    assert len(tensors("ada/m", "--token", TOKEN)) == len(NAMES)


def test_diff_reaches_the_hub_as_told_when_only_one_side_has_the_component(hub):
    name = "vae/diffusion_pytorch_model.safetensors"
    hub.add("ada/vae", {"model.safetensors": PIPELINE[name]}, private=True)
    command = ["diff", write_folder("m", PIPELINE), "ada/vae", "--component", "vae"]
    run(*command, "--token", TOKEN, "--no-cache")
    assert os.listdir() == ["m"]
    run(*command, "--token", TOKEN, "--cache-dir", "given")
    hub.log.clear()
    run(*command, "--offline", "--cache-dir", "given")
    assert not hub.log


def test_a_file_beside_the_model_is_fetched_when_a_format_asks_for_it(hub):
    # A record of Paddle's, F32 of shape [65536], whose name only the program has.
    record = struct.pack("<IQIi", 0, 0, 0, 6) + b"\x08\x05\x10\x80\x80\x04" + bytes(4 << 16)
    operation = {"#": "p", "A": [0, 0, 0, "bias"], "O": {"TT": {"D": [{}, [1 << 16]]}}}
    program = {"program": {"regions": [{"blocks": [{"ops": [operation]}]}]}}
    files = {"a/net.pdiparams": record, "a/net.json": json.dumps(program).encode()}
    hub.add("ada/m", files | {"net.json": b"no", "a/other.json": b"no"})
    assert list(tensors("hf://ada/m/a/net.pdiparams", "--hash")) == ["bias"]
    assert touched(hub) == cached() == set(files)
    offline = report("inspect", "hf://ada/m/a/net.pdiparams", "--offline")
    assert [tensor["name"] for tensor in offline["tensors"]] == ["bias"]
    assert not any("offline" in note for note in offline["notes"])


def test_a_retry_for_a_side_file_is_announced(hub):
    hub.add("ada/m", {"model.safetensors": weights(1), "vocab.txt": b"a"})
    run("pull", "ada/m", "--include", "*.safetensors")
    hub.fail("resolve", Reply(503))
    assert "trying again" in run("convert", "ada/m", "out/").stderr
    assert Path("out/vocab.txt").read_bytes() == b"a"
