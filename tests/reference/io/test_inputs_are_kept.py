"""An output replaces no input but the main one, and never undoes another job's edit of that."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import weightcast
from support.command import refused, run
from support.faults import in_view, leftovers, paused, resume
from support.graphs import save_matmul
from support.importance import write_imatrix
from support.libraries import load, read, save
from support.outputs import model_folder

ZEROS = {f"l{i}.weight": torch.zeros(32, 32) for i in (1, 2)}
SHARDS = ["--shard-size", "5KB"]


def lora(layer):
    """It adds 1 to each weight of that layer."""
    factors = {"up": torch.ones(32, 1), "down": torch.ones(1, 32)}
    tensors = {f"l{layer}.lora_{name}.weight": value for name, value in factors.items()}
    return save(tensors, f"lora{layer}.safetensors")


@pytest.mark.parametrize(
    ("start", "model", "output", "options"),
    [
        ([], "m.safetensors", "m.safetensors", []),
        (SHARDS, "m.safetensors.index.json", "m.safetensors", SHARDS),
        ([], "m.safetensors", "m.safetensors", SHARDS),
        ([], "m", "m/", []),
        (SHARDS, "m", "m/", []),
    ],
)
def test_of_two_jobs_in_place_the_slower_fails(start, model, output, options):
    run("convert", save(ZEROS, "zeros.safetensors"), output, *start)
    slow, quick = (
        ["convert", model, output, "--force", "--lora", lora(i), *options] for i in (1, 2)
    )
    with paused(slow, ["write"]) as process:
        run(*quick)
        status, messages = resume(process)
    assert (status, leftovers()) == (2, [])
    assert "run this job again" in messages
    result = read(model if Path(model).exists() else f"{model}.index.json")
    assert [result[name].unique().item() for name in ZEROS] == [0, 1]


def test_nor_is_an_edit_of_a_lora_lost():
    both = lora(1)
    with paused(["lora", "resize", both, both, "--rank", 1, "--force"], ["write"]) as process:
        run("lora", "combine", both, lora(2), both, "--force")
        assert resume(process)[0] == 2
    assert {name.partition(".")[0][-2:] for name in load(both)} == {"l1", "l2"}


def test_python_does_not_write_an_old_model_over_its_successor():
    model = weightcast.open(save(ZEROS, "m.safetensors"))
    weightcast.convert("m.safetensors", "m.safetensors", loras=[lora(1)], force=True)
    for source in [model, dict(model)]:
        with pytest.raises(weightcast.IoError, match="changed since it was opened"):
            weightcast.convert(source, "m.safetensors", force=True)
    weightcast.save(dict(weightcast.open("m.safetensors")), "m.safetensors", force=True)
    assert load("m.safetensors")["l1.weight"].unique().item() == 1


@pytest.fixture
def inputs():
    save(ZEROS, "m.safetensors")
    save(ZEROS | {"l1.weight": torch.eye(32)}, "tuned.safetensors")
    lora(1), lora(2)
    Path("link.safetensors").symlink_to("lora1.safetensors")
    write_imatrix("imatrix.gguf", {"l1.weight": np.ones((1, 32), np.float32)})
    shutil.copy(write_imatrix("old.dat", {"l1.weight": np.ones((1, 32), np.float32)}), "old.gguf")
    Path("toy.npz").write_text(json.dumps({"name": "toy", "signs": {"original": ["stem.weight"]}}))
    model_folder("like", 1)
    save_matmul("g.onnx", np.ones((4, 4), np.float32))
    np.save("x.npy", np.ones((1, 4), np.float32))
    return in_view(".")


@pytest.mark.parametrize(
    "line",
    [
        "convert m.safetensors lora1.safetensors --lora lora1.safetensors",
        "convert m.safetensors like/../lora1.safetensors --lora link.safetensors --dry-run",
        "convert m.safetensors lora1.safetensors --lora lora1.safetensors --shard-size 5KB",
        "convert m.safetensors imatrix.gguf --type q4_0 --imatrix imatrix.gguf",
        "convert m.safetensors old.gguf --type q4_0 --imatrix old.gguf",
        "convert m.safetensors toy.npz --family toy.npz",
        "convert m.safetensors like/ --like like",
        "lora convert lora1.safetensors m.safetensors --base m.safetensors",
        "lora combine lora1.safetensors lora2.safetensors lora2.safetensors",
        "lora extract m.safetensors tuned.safetensors tuned.safetensors",
        "diff m.safetensors tuned.safetensors --html m.safetensors",
        "run g.onnx --input x.npy --output x.npy",
    ],
)
def test_force_replaces_no_side_input(inputs, line):
    assert "is an input of this job" in refused(*line.split(), "--force")
    assert in_view(".") == inputs


def test_nor_does_it_in_python(inputs):
    m, tuned, first = "m.safetensors", "tuned.safetensors", "lora1.safetensors"
    for job in [
        lambda: weightcast.convert(m, first, loras=[first], force=True),
        lambda: weightcast.save(ZEROS, first, loras=[first], force=True),
        lambda: weightcast.convert(m, "old.gguf", type="q4_0", imatrix="old.gguf", force=True),
        lambda: weightcast.diff(m, tuned, html=tuned, force=True),
        lambda: weightcast.lora.convert(first, m, base=m, force=True),
        lambda: weightcast.lora.extract(m, tuned, m, force=True),
    ]:
        with pytest.raises(weightcast.UsageError, match="is an input of this job"):
            job()
    assert in_view(".") == inputs


def test_a_page_may_be_written_again_into_a_model_s_folder():
    run("convert", save(ZEROS, "zeros.safetensors"), "m/")
    for _ in range(2):
        run("diff", "m", "zeros.safetensors", "--html", "m/page.html", "--force")
