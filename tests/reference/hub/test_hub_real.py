"""Against the Hub itself."""

from pathlib import Path

import huggingface_hub

from support.command import convert, report, tensors


def test_huggingface_hub_finds_what_convert_downloaded():
    model = "google/flan-t5-small"
    headers = tensors(model, "--cache-dir", "cache")
    assert not Path("cache").exists()
    convert(model, "cached.gguf", "--type", "q8_0", "--cache-dir", "cache")
    file = huggingface_hub.hf_hub_download(
        model, "model.safetensors", cache_dir="cache", local_files_only=True
    )
    assert tensors(file) == headers
    assert not huggingface_hub.scan_cache_dir("cache").warnings


def test_we_find_what_huggingface_hub_downloaded():
    model, file = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    theirs = Path(huggingface_hub.hf_hub_download(model, file, cache_dir="cache"))
    found = report("pull", f"hf://{model}/{file}", "--cache-dir", "cache", "--offline")
    assert theirs.samefile(found["path"])
    url = f"https://huggingface.co/{model}/blob/main/{file}"
    ours = report("pull", url, "--cache-dir", "empty", "--to", "out")
    assert Path(ours["path"]).read_bytes() == theirs.read_bytes()
