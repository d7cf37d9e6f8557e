"""The formats that ComfyUI runs natively, judged by comfy-kitchen, and their look-alikes."""

from functools import partial
from pathlib import Path

import pytest
import torch

import weightcast
from support import comfyui_facts, kitchen
from support.adapters import pair
from support.command import convert, refused, report, run, tensors
from support.importance import write_imatrix
from support.kitchen import layer_in, stored
from support.libraries import assert_same, load, randn, read, relative_error, save


def comfy(name, **options):
    return partial(kitchen.encode, name=name, **options)


def smoothed(weight):
    factors = randn(weight.shape[1], seed=9).mul(0.5).exp().bfloat16()
    return kitchen.encode(weight / factors, "nvfp4") | {"pre_quant_scale": factors}


def with_byte_scales(weight):
    layer = kitchen.encode(weight, "asym_w4a8_int8")
    return layer | {"weight_s_rel": layer["weight_s_rel"].view(torch.uint8)}


# What each `--type` is called once it is stored, and comfy-kitchen's encoder of the same.
WRITTEN = {
    "int8_convrot": ("INT8_CONVROT", comfy("int8_tensorwise", per_channel=True, convrot=True)),
    "w4a8": ("W4A8", comfy("asym_w4a8_int8")),
    "w6a8": ("W6A8", comfy("w6a8_int8", bits=6)),
    "nvfp4": ("NVFP4_SCALED", comfy("nvfp4")),
    "mxfp8": ("MXFP8", comfy("mxfp8")),
    "fp8": ("FP8_SCALED", comfy("float8_e4m3fn", scale="recalculate")),
}
READ = WRITTEN | {
    "int8_by_row": ("INT8_SCALED", comfy("int8_tensorwise", per_channel=True)),
    "int8_by_tensor": ("INT8_SCALED", comfy("int8_tensorwise")),
    "w3a8": ("W3A8", comfy("w3a8_int8", bits=3)),
    "w5a8": ("W5A8", comfy("w5a8_int8", bits=5, convrot_groupsize=64)),
    "w6a8_by_32": ("W6A8", comfy("w6a8_int8", bits=6, group_size=32)),
    "w4a8_by_8_uniform": ("W4A8", comfy("asym_w4a8_int8", group_size=8, codebook=False)),
    "w4a8_f32_scales": ("W4A8", comfy("asym_w4a8_int8", scale_dtype=torch.float32)),
    "w4a8_byte_scales": ("W4A8", with_byte_scales),
    "w4a4": ("W4A4", comfy("convrot_w4a4")),
    "nvfp4_awq": ("NVFP4_SCALED", smoothed),
    "bfl_nvfp4": ("BFL_NVFP4", kitchen.encode_bfl_nvfp4),
    "fp8r": ("FP8_SCALED", kitchen.encode_fp8r),
}


def awkward(rows, columns):
    weight = 0.02 * randn(rows, columns)
    weight[:, 7::100] *= 30
    weight[[3, rows - 1]] = 0
    return weight


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-6 * expected.abs().max().item())


@pytest.mark.parametrize("kind", WRITTEN)
def test_comfy_kitchen_decodes_what_is_written_to_our_values(kind):
    shapes = [(288, 768), (160, 320), (96, 96), (48, 48), (37, 272), (40, 50)]
    weights = {f"fc{i}.weight": awkward(*shape) for i, shape in enumerate(shapes)}
    summary = convert(save(weights, "in.safetensors"), "out.safetensors", "--type", kind)
    written, ours = load("out.safetensors"), read("out.safetensors", "--type", "f32")
    errors = {entry["name"]: entry["relative_error"] for entry in summary["tensors"]}
    for name, weight in weights.items():
        layer = layer_in(written, name.removesuffix(".weight"))
        if "comfy_quant" not in layer:
            assert_same(layer, {"weight": weight})
            continue
        assert_close(ours[name], kitchen.decode(layer, weight.shape))
        assert not ours[name][3].any()
        assert errors[name] == pytest.approx(relative_error(ours[name], weight), rel=1e-3)

    reference = WRITTEN[kind][1](weights["fc0.weight"])
    assert errors["fc0.weight"] <= 1.0001 * relative_error(
        kitchen.decode(reference, shapes[0]), weights["fc0.weight"]
    )
    convert("in.safetensors", "threads.safetensors", "--type", kind, "--threads", "5")
    convert("in.safetensors", "alone.safetensors", "--type", kind, "--threads", "1")
    assert Path("threads.safetensors").read_bytes() == Path("alone.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("kind", "shape", "outcome"),
    [
        ("int8_convrot", (37, 272), "INT8_CONVROT"),
        ("int8_convrot", (40, 50), None),
        ("w4a8", (48, 48), "W4A8"),
        ("w6a8", (48, 48), "INT8_CONVROT"),
        ("w6a8", (40, 50), None),
        ("nvfp4", (48, 48), "NVFP4_SCALED"),
        ("nvfp4", (37, 272), "FP8_SCALED"),
        ("mxfp8", (48, 48), "FP8_SCALED"),
    ],
)
def test_a_shape_that_does_not_fit_goes_down_the_ladder(kind, shape, outcome):
    convert(save({"fc.weight": randn(*shape)}, "in.safetensors"), "out.safetensors", "--type", kind)
    assert tensors("out.safetensors")["fc.weight"].get("encoding") == outcome


@pytest.mark.parametrize("kind", READ)
def test_what_others_write_is_decoded_to_their_values(kind):
    name, encode = READ[kind]
    layer = encode(awkward(160, 768))
    save(stored({"fc": layer}), "in.safetensors")
    assert tensors("in.safetensors")["fc.weight"]["encoding"] == name
    decoded = read("in.safetensors", "--type", "f32")
    assert list(decoded) == ["fc.weight"]
    assert_close(decoded["fc.weight"], kitchen.decode(layer, (160, 768)))
    assert_same(read("in.safetensors"), stored({"fc": layer}))


@pytest.mark.parametrize("share", [0.004, 0.05, 1.0])
@pytest.mark.parametrize("kind", READ)
def test_a_lora_merges_and_leaves_the_kind(kind, share):
    shape, encode = (256, 1024), READ[kind][1]
    weight = randn(*shape)
    weight[5] = 0
    before = stored({"fc": encode(weight), "other": encode(randn(64, 256))})
    lora, change = pair("fc", *shape, size=(share / 2) ** 0.5)
    save(lora, "lora.safetensors")
    convert(save(before, "in.safetensors"), "out.safetensors", "--lora", "lora.safetensors")

    after = load("out.safetensors")
    assert_same(layer_in(after, "other"), layer_in(before, "other"))
    assert {k: (t.dtype, t.shape) for k, t in after.items()} == {
        k: (t.dtype, t.shape) for k, t in before.items()
    }
    old, new = (kitchen.decode(layer_in(each, "fc"), shape) for each in (before, after))
    assert ((new - old) * change).sum() / change.square().sum() == pytest.approx(1, abs=0.15)
    own_error = relative_error(old, weight)
    assert relative_error(new, old + change) < 2.2 * own_error
    if share < own_error / 10:
        assert relative_error(new, old + change) < 0.7 * own_error


@pytest.mark.parametrize(
    ("source", "kind"), [("bfl_nvfp4", "nvfp4"), ("w4a8", "w4a8"), ("mxfp8", "mxfp8")]
)
def test_a_small_change_survives_a_type_with_the_same_steps(source, kind):
    shape = (256, 1024)
    layer = READ[source][1](randn(*shape))
    lora, change = pair("fc", *shape, size=0.05)
    save(lora, "lora.safetensors")
    save(stored({"fc": layer}), "in.safetensors")
    old = read("in.safetensors", "--type", kind)
    old = kitchen.decode(layer_in(old, "fc"), shape)
    new = read("in.safetensors", "--type", kind, "--lora", "lora.safetensors")
    made = kitchen.decode(layer_in(new, "fc"), shape) - old
    assert (made * change).sum() / change.square().sum() == pytest.approx(1, abs=0.15)


def test_comfyuis_nvfp4_is_not_taken_for_black_forest_labs():
    """At this shape the two have the same names, types and shapes."""
    layer = kitchen.encode(randn(128, 256), "nvfp4") | {"input_scale": torch.ones(())}
    bare = {part: tensor for part, tensor in layer.items() if part != "comfy_quant"}
    announced = read(save(stored({"a": layer}), "one.safetensors"), "--type", "f32")
    assert_close(announced["a.weight"], kitchen.decode(layer, (128, 256)))
    save(stored({"a": layer, "b": bare}), "both.safetensors")
    assert "comfy_quant" in refused(
        "convert", "both.safetensors", "out.safetensors", "--type", "f32"
    )

    layers = {"a": kitchen.encode_bfl_nvfp4(randn(128, 256)), "b": {"weight": randn(64, 64)}}
    save(stored(layers), "bfl.safetensors")
    assert "--type" in refused("convert", "bfl.safetensors", "out.safetensors", "--rule", "^b=w4a8")
    assert "BFL_NVFP4" in run("verify", "bfl.safetensors", "--for", "comfyui", status=1).stdout


def test_rules_mix_the_types_in_one_file():
    weights = {f"{kind}.weight": randn(64, 256) for kind in WRITTEN} | {"old.weight": randn(64, 64)}
    rules = [word for kind in WRITTEN for word in ("--rule", f"^{kind}={kind}")]
    convert(save(weights, "in.safetensors"), "out.safetensors", "--type", "fp8_scaled", *rules)
    written, listed = load("out.safetensors"), tensors("out.safetensors")
    for kind, (name, _) in WRITTEN.items():
        assert listed[f"{kind}.weight"]["encoding"] == name
    for name, weight in weights.items():
        layer = layer_in(written, name.removesuffix(".weight"))
        assert relative_error(kitchen.decode(layer, weight.shape), weight) < 0.1
    run("verify", "out.safetensors")
    assert len(report("diff", "in.safetensors", "out.safetensors", status=1)["tensors"]) == len(
        weights
    )


@pytest.mark.parametrize("kind", WRITTEN)
def test_python_saves_and_loads_each_type(kind):
    weight = randn(64, 256)
    weightcast.save({"fc.weight": weight}, "out.safetensors", type=kind)
    expected = kitchen.decode(layer_in(load("out.safetensors"), "fc"), weight.shape)
    assert_close(weightcast.load("out.safetensors", "torch")["fc.weight"], expected)


@pytest.mark.parametrize("kind", WRITTEN)
def test_nan_is_refused_and_infinity_can_be_clamped(kind):
    weight = randn(64, 256)
    weight[40, 3] = torch.nan
    assert "NaN" in refused(
        "convert", save({"fc.weight": weight}, "nan.safetensors"), "out.safetensors", "--type", kind
    )
    weight[40, 3] = torch.inf
    save({"fc.weight": weight}, "inf.safetensors")
    assert "infinity" in refused("convert", "inf.safetensors", "out.safetensors", "--type", kind)
    layer = layer_in(read("inf.safetensors", "--type", kind, "--clamp", "4"), "fc")
    assert relative_error(kitchen.decode(layer, weight.shape), weight.clamp(-4, 4)) < 0.1


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        ("weight", lambda codes: codes[:, :-8]),
        ("weight_s_rel", lambda scales: scales[:-1]),
        ("weight_s_channel", lambda scales: scales[:-1]),
        ("weight_codebook", lambda levels: levels[:8]),
    ],
)
def test_parts_that_do_not_fit_each_other_are_refused(part, damage):
    layer = kitchen.encode(randn(64, 256), "asym_w4a8_int8")
    save(stored({"fc": layer | {part: damage(layer[part])}}), "in.safetensors")
    assert "fc.weight" in refused("convert", "in.safetensors", "out.safetensors", "--type", "f32")


@pytest.mark.parametrize(
    "name", ["SDXL", "Flux2", "ZImage", "WAN22_T2V", "LTXV", "CogVideoX_T2V", "StableAudio3"]
)
def test_comfyui_gets_packed_weights_only_where_it_can_use_them(name):
    facts = comfyui_facts.model_class(name)
    plan = convert(
        comfyui_facts.write_class(name),
        "out.safetensors",
        "--rule",
        ".=w4a8",
        "--for",
        "comfyui",
        "--dry-run",
    )
    shapes = {
        entry["name"].removeprefix("model.diffusion_model."): entry["shape"]
        for entry in plan["tensors"]
    }
    quantized = {
        key.replace("comfy_quant", "weight") for key in shapes if key.endswith(".comfy_quant")
    }
    assert quantized
    assert quantized <= facts.scaled
    for weight, axes in facts.detected_axes.items():
        assert [shapes[weight][axis] for axis in axes] == [
            facts.shapes[weight][axis] for axis in axes
        ]
    assert "W4A8 needs ComfyUI 0.31 or later" in plan["notes"]


def test_an_embedding_is_quantized_only_by_a_rule_and_only_to_8_bits():
    save({"embed_tokens.weight": randn(512, 256), "fc.weight": randn(64, 256)}, "in.safetensors")
    for options, outcome in [
        (["--type", "int8_convrot"], None),
        (["--type", "w4a8", "--rule", "embed=int8_convrot"], "INT8_CONVROT"),
        (["--type", "w4a8", "--rule", "embed=mxfp8"], None),
    ]:
        convert("in.safetensors", "out.safetensors", *options)
        assert tensors("out.safetensors")["embed_tokens.weight"].get("encoding") == outcome


def test_a_weight_that_has_the_type_already_is_copied():
    layers = stored({"fc": kitchen.encode(randn(64, 256), "asym_w4a8_int8")})
    assert_same(read(save(layers, "in.safetensors"), "--type", "w4a8"), layers)


def test_a_file_on_the_hub_gives_what_it_does_on_disk(hub):
    save(
        stored({kind: encode(randn(64, 256)) for kind, (_, encode) in WRITTEN.items()}),
        "in.safetensors",
    )
    hub.add("ada/m", {"model.safetensors": Path("in.safetensors").read_bytes()})
    remote = read("hf://ada/m/model.safetensors", "--type", "w6a8", "--no-cache")
    assert_same(remote, read("in.safetensors", "--type", "w6a8"))


def test_importance_guides_the_formats_that_do_not_rotate():
    weight, importance = randn(64, 256), randn(256, seed=1).mul(2).exp()
    write_imatrix("imatrix.gguf", {"fc.weight": importance.numpy()})
    save({"fc.weight": weight}, "in.safetensors")

    def weighted_error(*options):
        layer = layer_in(read("in.safetensors", "--type", "nvfp4", *options), "fc")
        return ((kitchen.decode(layer, weight.shape) - weight).square() * importance).sum()

    assert weighted_error("--imatrix", "imatrix.gguf") < 0.8 * weighted_error()
