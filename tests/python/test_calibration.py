"""Importance matrices from forward passes. The public sets are stood in for by local files."""

import functools
import http.server
import io
import json
import threading
from pathlib import Path

import datasets
import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image
from torch import nn

import weightcast
from support import models, vocabularies
from support.libraries import gguf_fields, load, randn, relative_error

FIRST = "model.layers.0.self_attn.q_proj.weight"
LINES = ["The house is wonderful.\n", "\n", "It is 12345 years old, and it's still there.\n"]


@pytest.fixture
def tokenizer():
    Path("tokenizer").mkdir()
    vocabularies.save_byte_level("smollm", "tokenizer")
    return transformers.PreTrainedTokenizerFast.from_pretrained("tokenizer")


@pytest.fixture
def language_model():
    return models.language_model(num_hidden_layers=1)


def local_set(rows):
    Path("set").mkdir()
    Path("set/train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "set"


@pytest.fixture(autouse=True)
def _datasets_stay_here(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")


def test_the_file_holds_the_sums_of_the_squared_inputs():
    net = models.randomised(nn.Sequential(nn.Linear(8, 4), nn.Dropout(), nn.Linear(4, 2))).train()
    first, second = randn(2, 3, 8), randn(5, 8, seed=1)
    weightcast.calibrate(net, iter([first, (second,)]), "imatrix.gguf")
    rows = torch.cat([first.reshape(-1, 8), second])
    stored = load("imatrix.gguf")
    torch.testing.assert_close(stored["0.weight.in_sum2"], rows.square().sum(0)[None])
    torch.testing.assert_close(stored["2.weight.in_sum2"], net[0](rows).square().sum(0)[None])
    assert stored["2.weight.counts"].tolist() == [[11]]
    assert gguf_fields("imatrix.gguf")["general.type"] == "imatrix"
    assert net[1].training
    assert not net[0]._forward_pre_hooks


def test_it_lowers_the_error_of_the_output():
    net = models.randomised(nn.ModuleDict({"to_q": nn.Linear(256, 256)}))
    inputs = randn(512, 256, seed=1) * randn(256, seed=2).exp() ** 2
    weightcast.calibrate(net, [inputs], "imatrix.gguf", forward=net.to_q)
    errors = []
    for imatrix in (None, "imatrix.gguf"):
        weight = weightcast.load(net.state_dict(), "torch", "q4_k", imatrix=imatrix)["to_q.weight"]
        errors.append(relative_error(inputs @ weight.T, inputs @ net.to_q.weight.T))
    assert errors[1] < 0.8 * errors[0]


def test_text_comes_from_a_list_a_file_a_set_or_the_model(language_model, tokenizer):
    calibrate = functools.partial(weightcast.calibrate, language_model, processor=tokenizer)
    counts = [len(tokenizer(line).input_ids) for line in LINES]
    assert calibrate(LINES).counts[FIRST] == sum(counts)

    Path("text.txt").write_bytes("".join(LINES).replace("\n", "\r\n").encode("utf-16"))
    from_file = calibrate("text.txt", length=8)
    assert (from_file.counts[FIRST], from_file.samples) == (sum(counts), -(-sum(counts) // 8))

    location = local_set({"text": line} for line in LINES)
    assert calibrate("c4", location=location).counts[FIRST] == counts[0] + counts[2]
    for joined in ("wikitext2", "c4-new"):
        assert calibrate(joined, location=location, length=4, count=3).counts[FIRST] == 12

    own = [calibrate("auto", count=2, length=6) for _ in range(2)]
    assert own[0].counts[FIRST] == 12
    assert torch.equal(own[0].sums[FIRST], own[1].sums[FIRST])
    with pytest.raises(weightcast.UsageError, match="no file, and none of auto, wikitext2"):
        calibrate("wikitext3")


def test_a_pipeline_gets_captions_as_prompts():
    class Pipeline:
        unet = nn.Sequential(nn.Linear(1, 1))

        def __call__(self, prompt, num_inference_steps):
            self.unet(torch.full((num_inference_steps, 1), float(len(prompt))))

    location = local_set({"caption": text, "image_url": ""} for text in ("cat", "a dog"))
    matrix = weightcast.calibrate(
        Pipeline(), "conceptual_captions", location=location, num_inference_steps=2
    )
    assert matrix.sums["0.weight"].tolist() == [2 * (9 + 25)]


def test_an_image_text_encoder_gets_the_pictures_that_are_still_there(tokenizer):
    Image.new("RGB", (20, 16), "red").save("red.png")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=Path.cwd())
    size = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    config = transformers.CLIPConfig(
        text_config=size | {"vocab_size": 512},
        vision_config=size | {"image_size": 8, "patch_size": 4},
    )
    pictures = transformers.CLIPImageProcessor(size={"shortest_edge": 8}, crop_size=8)
    processor = transformers.CLIPProcessor(pictures, tokenizer)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{name}.png" for name in ("gone", "red")]
        urls.append(Path("red.png").resolve().as_uri())
        location = local_set(
            {"caption": "red", "instruction": "what?", "url": url, "image_url": url} for url in urls
        )
        for name in ("laion/filtered-wit", "contextual"):
            matrix = weightcast.calibrate(
                transformers.CLIPModel(config), name, processor=processor, location=location
            )
            assert matrix.counts["vision_model.encoder.layers.0.mlp.fc1.weight"] == 5
        server.shutdown()


def test_a_speech_model_gets_sound():
    sound = io.BytesIO()
    soundfile.write(sound, np.sin(np.arange(1600) / 5), 16000, format="FLAC")
    rows = datasets.Dataset.from_dict(
        {"audio": [{"bytes": sound.getvalue(), "path": "a.flac"}], "text": ["A"]}
    )
    rows.cast_column("audio", datasets.Audio(decode=False)).to_parquet("set/validation.parquet")
    config = transformers.Wav2Vec2Config(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        conv_dim=(4,) * 7,
    )
    processor = transformers.Wav2Vec2FeatureExtractor()
    matrix = weightcast.calibrate(
        transformers.Wav2Vec2Model(config), "librispeech", processor=processor, location="set"
    )
    assert matrix.counts["feature_projection.projection.weight"] == 4


@pytest.mark.parametrize(
    ("has_decoder", "decoder_mask"), [(False, []), (True, [1, 1, 1, 1]), (True, [1, 1, 1, 0])]
)
def test_padding_does_not_count(has_decoder, decoder_mask):
    """The decoder's input is as long as the encoder's, so shapes cannot tell whose mask applies."""
    if has_decoder:
        model = models.t5(transformers.T5ForConditionalGeneration, num_layers=1)
    else:
        model = models.language_model(num_hidden_layers=1)
    tokens, length = torch.tensor([[5, 6, 7, 8]]), sum(decoder_mask)
    padded = {"input_ids": tokens, "attention_mask": torch.tensor([[1, 1, 0, 0]])}
    bare = {"input_ids": tokens[:, :2]}
    if has_decoder:
        padded["decoder_input_ids"], bare["decoder_input_ids"] = tokens, tokens[:, :length]
        if length < 4:
            padded["decoder_attention_mask"] = torch.tensor([decoder_mask])
    expected = weightcast.calibrate(model, [bare])
    for options in ({}, {"forward": lambda sample: model(**sample)}):
        matrix = weightcast.calibrate(model, [padded], **options)
        assert matrix.counts == expected.counts
        torch.testing.assert_close(matrix.sums, expected.sums, rtol=1e-4, atol=1e-6)


def test_a_matrix_guides_the_files_of_a_model_that_renames_its_weights():
    config = transformers.ViTConfig(
        hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=1
    )
    model = transformers.ViTModel(config)
    model.save_pretrained("vit")
    matrix = weightcast.calibrate(model, [randn(1, 3, 224, 224)], "imatrix.gguf")
    saved = {name for name, each in load("vit/model.safetensors").items() if each.ndim == 2}
    assert saved != set(matrix.sums)
    assert {f"{name}.in_sum2" for name in saved} <= load("imatrix.gguf").keys()


def test_hub_options_go_to_the_set_and_progress_counts_samples(
    language_model, tokenizer, monkeypatch
):
    calibrate = functools.partial(weightcast.calibrate, language_model, "c4", processor=tokenizer)
    file = Path(local_set([{"text": "a"}, {"text": None}, {"text": "b"}]), "train.jsonl")
    Path("set/test.jsonl").write_text('{"words": "c"}')
    told = []
    calibrate(location=file, count=2, progress=lambda *state: told.append(state))
    assert told == [("calibrating", 1, 2), ("calibrating", 2, 2)]
    for options, cause in [
        ({"location": "set/test.jsonl"}, "no column 'text'; it has words"),
        ({"count": 0}, "at least 1"),
        ({"offline": True}, "location="),
    ]:
        with pytest.raises(weightcast.UsageError, match=cause):
            calibrate(**options)

    asked = {}
    monkeypatch.setattr(
        datasets, "load_dataset", lambda _, **kw: asked.update(kw) or [{"text": "a"}]
    )
    calibrate(token="secret", revision="v1", cache_dir=Path("here"), force_download=True)
    expected = {"token": "secret", "revision": "v1", "cache_dir": "here"}
    assert asked.items() >= expected.items()
    assert asked["download_mode"] == datasets.DownloadMode.FORCE_REDOWNLOAD
