import pytest
import transformers

from support.command import convert, download, report, run
from support.libraries import assert_same, load

TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"]


@pytest.mark.parametrize("repository", ["google/flan-t5-small", "microsoft/resnet-50"])
@pytest.mark.other_environment
def test_a_model_survives_the_tour_of_all_formats(repository):
    folder = download(repository)
    original = load(folder / "model.safetensors")
    previous = folder
    for stop in ["tour.pt", "tour.gguf", "tour.npz", "tour.pdparams", "tour.safetensors"]:
        notes = convert(previous, stop, "--layout", "keep")["notes"]
        assert not any("guessed" in note for note in notes)
        loaded = load(stop)
        if stop.endswith("pdparams"):
            tables = ("shared.weight", "relative_attention_bias.weight")
            assert_same(
                loaded,
                {
                    name.replace("running_mean", "_mean").replace(
                        "running_var", "_variance"
                    ): each.T if each.ndim == 2 and not name.endswith(tables) else each
                    for name, each in original.items()
                },
            )
        else:
            assert_same(loaded, original)
        previous = stop
    run("diff", folder, previous)


def test_flan_t5_small_still_translates_after_q4_k_m():
    folder = download("google/flan-t5-small", *TOKENIZER_FILES)
    convert(folder, "q.gguf", "--type", "q4_k_m", "--layout", "keep")
    assert report("diff", folder, "q.gguf", "--tolerance", 0.08)["relative_error"] > 0.05
    convert("q.gguf", "back/", "--type", "f32")
    assert_same(load("back/model.safetensors"), load("q.gguf"))

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer("translate English to German: The house is wonderful.", return_tensors="pt")
    answer = transformers.T5ForConditionalGeneration.from_pretrained("back").generate(
        **prompt, max_new_tokens=12
    )
    assert tokenizer.decode(answer[0], skip_special_tokens=True).startswith("Das Haus ist")
