"""Every example in the README, in the manual and in --help works as it is written."""

import re
from pathlib import Path

import datasets
import diffusers
import pytest
import torch
import transformers

import weightcast
from support import stand_ins, vocabularies
from support.command import ROOT
from support.examples import Block, Reader, StepFailed, help_pages, sections_of
from support.running import runtimes_of_this_environment

__all__ = ["runtimes_of_this_environment"]

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SECTIONS = {
    f"{page.name}: {heading}": blocks
    for page in PAGES
    if page.name != "recipes.md"  # test_recipes.py runs these, and checks what they make.
    for heading, blocks in sections_of(page).items()
}


@pytest.fixture
def taken_for_granted(monkeypatch):
    """What the fragments of Python in the manual use without making it."""
    text = datasets.Dataset.from_dict({"text": vocabularies.TEXTS * 20})
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: text)
    model = stand_ins.language_model()
    return {
        "weightcast": weightcast,
        "torch": torch,
        "FluxTransformer2DModel": diffusers.FluxTransformer2DModel,
        "UNet2DConditionModel": diffusers.UNet2DConditionModel,
        "model": model,
        "module": model,
        "tokenizer": transformers.PreTrainedTokenizerFast.from_pretrained(
            stand_ins.path_of("model")
        ),
    } | dict(zip(["ids", "mask", "types"], stand_ins.sentence().values(), strict=True))


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.other_environment
def test_the_manual(section, hub, monkeypatch, request):
    is_of_fragments = section.startswith("python.md")
    names = request.getfixturevalue("taken_for_granted") if is_of_fragments else {}
    Reader(hub, monkeypatch, names).follow(SECTIONS[section])


@pytest.mark.other_environment
def test_every_help_has_examples_that_work(hub, monkeypatch, tmp_path):
    pages = help_pages()
    assert {"weightcast", "weightcast lora", "weightcast lora extract"} <= set(pages)
    for name, text in pages.items():
        lines = re.findall(r"^\s*(weightcast .*)", text.partition("\nExamples:\n")[2], re.MULTILINE)
        assert any(line.startswith(name) for line in lines), name
        for i, line in enumerate(lines):
            folder = tmp_path / f"{name} {i}"
            folder.mkdir()
            monkeypatch.chdir(folder)
            Reader(hub, monkeypatch).shell(line)


@pytest.mark.parametrize(
    ("block", "error"),
    [
        (Block("sh", "weightcast convert model.safetensors o.gguf --type q9"), StepFailed),
        (Block("sh", "weightcast inspect unheard-of.gguf"), StepFailed),
        (Block("python", "import weightcast\nweightcast.lode('model.gguf')"), AttributeError),
        (Block("bash", "weightcast --version"), AssertionError),
    ],
)
def test_a_wrong_example_fails(block, error, hub, monkeypatch):
    with pytest.raises(error):
        Reader(hub, monkeypatch).follow([block])


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
    listed = re.findall(r"^\| \[.*\]\((docs/.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / Path(each) for each in listed) == PAGES[1:]
