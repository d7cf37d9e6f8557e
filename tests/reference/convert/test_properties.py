"""Random models through random chains of formats and transforms, followed step by step in torch."""

import fnmatch
import os
import random
from pathlib import Path

import gguf
import pytest
import torch

from support.command import convert, report
from support.libraries import TORCH_TYPES, assert_same, gguf_tensors, load, random_bits, save

CHAINS = int(os.environ.get("WEIGHTCAST_CHAINS", "40"))
CASTS = ["F64", "F32", "F16", "BF16"]
INTEGERS = ["I8", "I16", "I32", "I64"]
HOLDS = {
    "safetensors": [*CASTS, *INTEGERS, "BOOL", "U8", "U32", "F8_E4M3", "F8_E5M2", "C64"],
    "pt": [*CASTS, *INTEGERS, "BOOL", "U8", "U32", "F8_E4M3", "F8_E5M2", "C64"],
    "npz": ["F64", "F32", "F16", *INTEGERS, "BOOL", "U8", "U32", "C64"],
    "gguf": [*CASTS, *INTEGERS],
}
WORDS = ["block", "attn", "mlp", "0", "17", "größe", "层", "a b", "x-y"]


def random_tensor(chance, dtype):
    extents = [1, 2, 3, 7, 32, 64] if chance.random() < 0.9 else [0, 1, 5]
    shape = [chance.choice(extents) for _ in range(chance.choice([0, 1, 2, 2, 2, 3, 4]))]
    if chance.random() < 0.1:
        shape = [chance.randint(500, 700), 288]  # Several chunks, the last one short.
    if dtype not in CASTS:
        return random_bits(TORCH_TYPES[dtype], shape)
    generator = torch.Generator().manual_seed(chance.getrandbits(32))
    # From F32, since torch rounds twice on its way from F64 to 16 bits.
    return torch.randn(shape, generator=generator).to(TORCH_TYPES[dtype])


def random_model(chance, types):
    names = {".".join(chance.choices(WORDS, k=3)) + ".weight" for _ in range(chance.randint(1, 12))}
    return {name: random_tensor(chance, chance.choice(types)) for name in sorted(names)}


def as_views(chance, model):
    """The same values, in storages that are transposed or have more around them."""

    def view(tensor):
        if tensor.dim() > 1 and chance.random() < 0.5:
            return tensor.transpose(0, -1).contiguous().transpose(0, -1)
        return torch.stack([tensor, tensor], dim=-1)[..., 1]

    return {name: view(tensor) for name, tensor in model.items()}


def keep(chance, model):
    return [], model


def exclude(chance, model):
    glob = f"*{chance.choice(chance.choice(list(model)).split('.')[:3])}*"
    left = {name: each for name, each in model.items() if not fnmatch.fnmatchcase(name, glob)}
    return (["--exclude", glob], left) if left else keep(chance, model)


def rename(chance, model):
    old, new = chance.choice(list(model)).split(".")[1], f"n{chance.getrandbits(16)}"
    renamed = {name.replace(old, new, 1): tensor for name, tensor in model.items()}
    return ["--rename", f"{old}={new}"], renamed


def cast(chance, model):
    names = [name for name, each in model.items() if each.is_floating_point() and each.itemsize > 1]
    if not names:
        return keep(chance, model)
    name, dtype = chance.choice(names), chance.choice(["F32", "F16"])
    return ["--rule", rf"^\Q{name}\E$={dtype}"], model | {name: model[name].to(TORCH_TYPES[dtype])}


def as_gguf_has_it(model):
    """GGUF's convention widens whatever is not a matrix."""
    narrow = (torch.float16, torch.bfloat16)
    return {n: t.float() if t.dim() < 2 and t.dtype in narrow else t for n, t in model.items()}


@pytest.mark.parametrize("seed", range(CHAINS))
def test_a_chain_of_conversions(seed):
    chance = random.Random(seed)
    formats = chance.choices(list(HOLDS), k=chance.randint(3, 5))
    model = random_model(chance, [t for t in HOLDS["pt"] if all(t in HOLDS[f] for f in formats)])
    path = save(as_views(chance, model) if formats[0] == "pt" else model, f"0.{formats[0]}")
    for step, kind in enumerate(formats[1:], 1):
        transform = chance.choice([keep, exclude, rename] + [cast] * (kind != "gguf"))
        options, model = transform(chance, model)
        model = as_gguf_has_it(model) if kind == "gguf" else model
        options += ["--threads", chance.randint(1, 5)]
        if kind != "npz" and chance.random() < 0.4:
            folder = f"{step}-shards/"
            convert(path, folder, *options, f"--format={'pytorch' if kind == 'pt' else kind}",
                    f"--shard-size={chance.choice([1, 2000, 500000])}")  # fmt: skip
            path, shards = folder, [f for f in Path(folder).iterdir() if f.suffix != ".json"]
        else:
            convert(path, f"{step}.{kind}", *options)
            path, shards = f"{step}.{kind}", [f"{step}.{kind}"]
        assert_same({name: t for shard in shards for name, t in load(shard).items()}, model)


@pytest.mark.parametrize("seed", range(CHAINS // 4))
def test_quantized_blocks_survive_shards_and_decode_as_gguf_does(seed):
    chance = random.Random(seed)
    kind = chance.choice(["Q8_0", "Q4_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q6_K", "IQ4_XS"])
    generator = torch.Generator().manual_seed(seed)
    model = {
        f"layer{i}.weight": torch.randn(chance.randint(8, 600), 256, generator=generator)
        for i in range(chance.randint(1, 4))
    }
    source = save(model, f"in.{chance.choice(list(HOLDS))}")
    summary = convert(source, "q.gguf", f"--rule=.={kind}", "--threads", chance.randint(1, 5))
    convert("q.gguf", "shards/", "--format=gguf", "--shard-size=1")
    convert("shards", "out.safetensors", "--type=f32")
    expected = {}
    for name, tensor in gguf_tensors("q.gguf").items():
        assert tensor.tensor_type.name == kind
        expected[name] = torch.from_numpy(gguf.dequantize(tensor.data, tensor.tensor_type))
    assert_same(load("out.safetensors"), expected)
    error = sum(((expected[n].double() - t) ** 2).sum() for n, t in model.items())
    error = (error / sum((t.double() ** 2).sum() for t in model.values())).sqrt().item()
    assert summary["relative_error"] == pytest.approx(error)
    assert report("diff", source, "q.gguf", status=1)["relative_error"] == pytest.approx(error)
