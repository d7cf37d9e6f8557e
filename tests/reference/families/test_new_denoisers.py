"""`--for comfyui` on a denoiser that is newer than weightcast."""

import pytest

from support.comfyui_facts import model_class, recorded, write_hollow
from support.command import convert, dtypes, refused, report, run
from support.libraries import gguf_fields, randn, save

IN_BLOCKS = [f"layers.{block}.{layer}.weight" for block in (0, 1) for layer in ("mix", "gate")]
NEW = {
    "stem.weight": (256, 256),
    "time_embed.0.weight": (256, 256),
    "head.weight": (256, 256),
} | dict.fromkeys(IN_BLOCKS, (256, 256))


def saved(shapes):
    return save(
        {name: randn(*shape).bfloat16() for name, shape in shapes.items()}, "in.safetensors"
    )


def test_its_gguf_passes_the_gate_and_packs_no_outer_layer():
    notes = convert(saved(NEW), "out.gguf", "--type", "q8_0", "--for", "comfyui")["notes"]
    assert gguf_fields("out.gguf")["general.architecture"] in recorded()["gguf_architectures"]
    assert any("general.architecture is 'flux'" in note for note in notes)
    packed = {name for name, dtype in dtypes("out.gguf").items() if dtype not in ("F16", "F32")}
    assert packed == set(IN_BLOCKS)
    run("verify", "out.gguf", "--for", "comfyui")


def test_an_architecture_that_the_gate_refuses_is_replaced_and_one_that_it_lists_stays():
    for given, written in [("newer", "flux"), *((a, a) for a in recorded()["gguf_architectures"])]:
        convert(
            saved(NEW), "theirs.gguf", "--type", "f16", "--set", f"general.architecture={given}"
        )
        run("verify", "theirs.gguf", "--for", "comfyui", status=0 if given == written else 1)
        convert("theirs.gguf", "out.gguf", "--for", "comfyui")
        assert gguf_fields("out.gguf")["general.architecture"] == written


def test_a_known_family_that_the_gate_lacks_borrows_a_name_without_being_asked():
    shapes = {"embed_image_indicator.weight": (2, 64), "layers.0.attention.qkv.weight": (192, 64)}
    assert "comfyui" in convert(saved(shapes), "out.gguf", "--type", "q8_0")["loads_in"]
    assert gguf_fields("out.gguf")["general.architecture"] == "flux"


@pytest.mark.parametrize(
    "shapes",
    [
        {name: shape for name, shape in NEW.items() if "time" not in name},
        NEW | {"x_embedder.weight": (64, 64), "transformer_blocks.0.attn.to_q.weight": (64, 64)},
    ],
    ids=["no denoiser", "names that ComfyUI takes for Flux"],
)
@pytest.mark.parametrize("output", ["out.gguf", "out.safetensors"])
def test_what_comfyui_would_not_load_is_still_refused(shapes, output):
    assert "not known to load" in refused("convert", saved(shapes), output, "--for", "comfyui")


def test_a_relative_passes_only_for_the_program_that_keeps_up_with_new_models():
    shapes = model_class("LongCatImage").shapes | {"audio_in.weight": [64, 64]}
    command = ["convert", write_hollow("in.safetensors", shapes), "out.gguf", "--dry-run", "--for"]
    assert any("only the general rules" in note for note in report(*command, "comfyui")["notes"])
    assert "no place for 'audio_in.weight'" in refused(*command, "sdcpp")


def test_tensors_that_only_comfyui_needs_are_missed():
    shapes = dict(model_class("SeedVR2").shapes)
    del shapes["positive_conditioning"]
    result = run(
        "verify",
        write_hollow("in.safetensors", {k: [1] for k in shapes}),
        "--for",
        "comfyui",
        status=1,
    )
    assert "needs the encoded prompts" in result.stdout
