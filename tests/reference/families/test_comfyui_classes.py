"""Holds every family to the facts recorded from ComfyUI, through files that have only a header."""

import re

import pytest

import weightcast
from support.comfyui_facts import model_class, recorded, write_class, write_hollow

TITLES = {
    "ACEStep": "ACE-Step",
    "ACEStep15": "ACE-Step 1.5",
    "Anima": "Anima",
    "AuraFlow": "AuraFlow",
    "Boogu": "Boogu-Image",
    "Chroma": "Chroma",
    "ChromaRadiance": "Chroma Radiance",
    "CogVideoX_I2V": "CogVideoX I2V",
    "CogVideoX_Inpaint": "CogVideoX inpainting",
    "CogVideoX_T2V": "CogVideoX",
    "CosmosI2V": "Cosmos 1 video to world",
    "CosmosI2VPredict2": "Cosmos Predict2 video to world",
    "CosmosT2IPredict2": "Cosmos Predict2",
    "CosmosT2V": "Cosmos 1",
    "DepthAnything3": "Depth Anything 3",
    "ErnieImage": "ERNIE-Image",
    "Flux": "Flux dev",
    "Flux2": "Flux 2 Klein 4B",
    "FluxInpaint": "Flux Fill",
    "FluxSchnell": "Flux schnell",
    "GenmoMochi": "Mochi",
    "HiDream": "HiDream",
    "HiDreamO1": "HiDream-O1",
    "Hunyuan3Dv2": "Hunyuan3D 2",
    "Hunyuan3Dv2_1": "Hunyuan3D 2.1",
    "Hunyuan3Dv2mini": "Hunyuan3D 2 mini",
    "HunyuanDiT": "HunyuanDiT 1.2",
    "HunyuanDiT1": "HunyuanDiT 1.0 or 1.1",
    "HunyuanImage21": "HunyuanImage 2.1",
    "HunyuanImage21Refiner": "HunyuanImage 2.1 refiner",
    "HunyuanVideo": "HunyuanVideo",
    "HunyuanVideo15": "HunyuanVideo 1.5",
    "HunyuanVideo15_SR_Distilled": "HunyuanVideo 1.5 super-resolution",
    "HunyuanVideoI2V": "HunyuanVideo image to video",
    "HunyuanVideoSkyreelsI2V": "HunyuanVideo SkyReels image to video",
    "Ideogram4": "Ideogram 4",
    "JoyImage": "JoyImage",
    "Kandinsky5": "Kandinsky 5",
    "Kandinsky5Image": "Kandinsky 5 Image",
    "KOALA_1B": "SDXL (KOALA 1B)",
    "KOALA_700M": "SDXL (KOALA 700M)",
    "Krea2": "Krea 2",
    "Lens": "Lens",
    "LongCatImage": "LongCat-Image",
    "LotusD": "Lotus",
    "LTXAV": "LTX-2",
    "LTXV": "LTX-Video",
    "Lumina2": "Lumina 2",
    "MageFlow": "Mage-Flow",
    "MiniMaxH3": "MiniMax H3",
    "MiniMaxMusic3": "MiniMax Music 3",
    "Omnigen2": "OmniGen2",
    "PiD": "PiD",
    "PixArtAlpha": "PixArt Alpha",
    "PixArtSigma": "PixArt Sigma",
    "PixelDiTT2I": "PixelDiT",
    "QwenImage": "Qwen-Image",
    "RT_DETR_v4": "RT-DETR 4",
    "SAM3": "SAM 3",
    "SAM31": "SAM 3.1",
    "SD15": "SD 1",
    "SD15_instructpix2pix": "SD 1 instruct-pix2pix",
    "SD20": "SD 2",
    "SD21UnclipH": "SD 2 unCLIP H",
    "SD21UnclipL": "SD 2 unCLIP L",
    "SD3": "SD3",
    "SD_X4Upscaler": "SD x4 upscaler",
    "SDXL": "SDXL",
    "SDXL_instructpix2pix": "SDXL instruct-pix2pix",
    "SDXLRefiner": "SDXL refiner",
    "SeedVR2": "SeedVR2",
    "Segmind_Vega": "SDXL (Segmind Vega)",
    "SSD1B": "SDXL (SSD-1B)",
    "Stable_Cascade_B": "Stable Cascade stage B",
    "Stable_Cascade_C": "Stable Cascade stage C",
    "Stable_Zero123": "Zero123",
    "StableAudio": "Stable Audio",
    "StableAudio3": "Stable Audio 3",
    "SV3D_p": "SV3D p",
    "SV3D_u": "SV3D u",
    "SVD_img2vid": "Stable Video Diffusion",
    "Trellis2": "TRELLIS 2",
    "TripoSplat": "TripoSplat",
    "WAN21_Camera": "Wan Fun Camera",
    "WAN21_CausalAR_T2V": "Wan causal",
    "WAN21_FlowRVS": "Wan FlowRVS",
    "WAN21_FunControl2V": "Wan Fun Control",
    "WAN21_HuMo": "Wan HuMo",
    "WAN21_I2V": "Wan image to video",
    "WAN21_SCAIL": "Wan SCAIL",
    "WAN21_SCAIL2": "Wan SCAIL 2",
    "WAN21_T2V": "Wan",
    "WAN21_Vace": "Wan VACE",
    "WAN22_Animate": "Wan Animate",
    "WAN22_Camera": "Wan Fun Camera",
    "WAN22_S2V": "Wan S2V",
    "WAN22_T2V": "Wan 2.2 TI2V",
    "WAN22_WanDancer": "Wan Dancer",
    "WAN_Animate2": "Wan Animate 2",
    "ZImage": "Z-Image",
    "ZImagePixelSpace": "Z-Image in pixel space",
}

# ComfyUI needs more of their checkpoints than Unet Loader (GGUF) hands it, or has its own loader.
NO_GGUF = {
    "DepthAnything3",
    "RT_DETR_v4",
    "SAM3",
    "SAM31",
    "SD21UnclipH",
    "SD21UnclipL",
    "StableAudio",
    "StableAudio3",
    "Stable_Zero123",
}
SCALED_TYPES = ["fp8_scaled", "int8_convrot", "mxfp8", "nvfp4", "w4a8", "w6a8"]
CLASSES = list(recorded()["classes"])
each_class = pytest.mark.parametrize("name", CLASSES)


def planned(name, output, dtype, source_dtype="BF16"):
    """The plan's tensors, by their names in the denoiser."""
    plan = weightcast.convert(
        write_class(name, source_dtype), output, type=dtype, target="comfyui", dry_run=True
    )
    tensors = {row["name"].removeprefix("model.diffusion_model."): row for row in plan["tensors"]}
    assert model_class(name).shapes.keys() <= tensors.keys()
    return tensors


@each_class
def test_a_class_is_recognised_under_its_own_title(name):
    parts = weightcast.inspect(write_class(name))["recognised"]
    assert [part["title"] for part in parts] == [TITLES[name]]


@pytest.mark.parametrize("name", [name for name in CLASSES if name not in NO_GGUF])
@pytest.mark.parametrize(("source", "dtype"), [("F16", "q4_k_m"), ("BF16", "bf16")])
def test_a_gguf_packs_only_the_layers_that_unpack(name, source, dtype):
    """From BF16 to a quantized type, a plan would read every convolution to see if F16 holds it."""
    facts, tensors = model_class(name), planned(name, "out.gguf", dtype, source)
    # The gguf package hands over BF16 as bytes, so it counts as packed.
    packed = {key for key, row in tensors.items() if row["dtype"] not in ("F32", "F16")}
    assert packed
    assert packed - facts.gguf == set()
    assert {key: row["shape"] for key, row in tensors.items()} == facts.shapes


@pytest.mark.parametrize("name", sorted(NO_GGUF))
def test_a_gguf_that_comfyui_could_not_use_is_refused(name):
    with pytest.raises(weightcast.Error, match="from a single file, and not from a GGUF"):
        planned(name, "out.gguf", "q8_0")


@each_class
@pytest.mark.parametrize("dtype", SCALED_TYPES)
def test_scales_go_only_where_they_are_applied_and_detection_still_works(name, dtype):
    facts, tensors = model_class(name), planned(name, "out.safetensors", dtype)
    scaled = {key for key in facts.shapes if tensors[key]["dtype"] != "BF16"}
    assert scaled
    assert scaled - facts.scaled == set()
    for key, axes in facts.detected_axes.items():
        assert [tensors[key]["shape"][at] for at in axes] == [facts.shapes[key][at] for at in axes]


def first_blocks_lora(facts):
    """A LoRA on the Linear layers of each first block, under ComfyUI's own names."""
    shapes = {}
    for key in sorted(facts.scaled):
        stem = "diffusion_model." + key.removesuffix(".weight")
        if stem in facts.lora_keys and re.search(r"(blocks|layers?)\.(block)?[01]\.", key):
            rows, columns = facts.shapes[key]
            shapes |= {f"{stem}.lora_A.weight": [1, columns], f"{stem}.lora_B.weight": [rows, 1]}
    return write_hollow("lora.safetensors", shapes)


def unmapped_keys(path, facts):
    names = [row["name"] for row in weightcast.inspect(path)["tensors"]]
    return {
        re.sub(r"\.(alpha|lora_(A|B|down|up)\.weight)$", "", n) for n in names
    } - facts.lora_keys


# ComfyUI drops the prefix of PixelDiT's names, so the facts hold no keys under those.
@pytest.mark.parametrize("name", [name for name in CLASSES if name != "PixelDiTT2I"])
def test_a_lora_for_comfyui_has_only_keys_that_it_maps(name):
    facts = model_class(name)
    source, options = first_blocks_lora(facts), {"base": write_class(name), "force": True}
    for dialect in [None, "kohya", "diffusers"]:
        if dialect:
            try:
                weightcast.lora.convert(source, "other.safetensors", dialect=dialect, **options)
            except weightcast.Error:
                continue  # The dialect has no names for some of these layers.
        given = "other.safetensors" if dialect else source
        weightcast.lora.convert(given, "out.safetensors", target="comfyui", **options)
        assert unmapped_keys("out.safetensors", facts) == set()


@pytest.mark.parametrize(
    ("name", "target", "lack"),
    [
        ("LTXAV", "comfyui", "settings in the metadata"),
        ("WAN22_S2V", "sdcpp", "without the layers of an offshoot"),
    ],
)
def test_verify_names_what_else_a_program_needs(name, target, lack):
    shapes = {key: [1] * len(shape) for key, shape in model_class(name).shapes.items()}
    findings = weightcast.verify(write_hollow("in.safetensors", shapes), target=target)["findings"]
    assert any(lack in finding for finding in findings)


def test_hidream_o1_as_its_maker_saves_it_holds_no_text_encoder():
    shapes = {f"model.{key}": shape for key, shape in model_class("HiDreamO1").shapes.items()}
    shapes["model.visual.deepstack_merger_list.0.norm.weight"] = [4608]
    source = write_hollow("in.safetensors", shapes | {"lm_head.weight": [151936, 4096]})
    assert [part["title"] for part in weightcast.inspect(source)["recognised"]] == ["HiDream-O1"]
