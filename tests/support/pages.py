"""A page of `diff --html` with awkward names, and a reader for it."""

import collections
import html.parser

import torch

from support.command import convert, run
from support.libraries import randn, save

MARKUP = [
    "<script>document.title = 'ran'</script>.weight",
    '</title></svg><img src="x.png">.weight',
    "\"'&amp;<b>.1.weight",
]


def write_page(path):
    """Returns the original weights."""
    layers = [f"blocks.{i}.{name}.weight" for i in range(12) for name in ("to_q", "to_v")]
    weights = {name: randn(8, 256, seed=i) for i, name in enumerate(layers + MARKUP)}
    weights |= {"norm.weight": torch.ones(8), "<i>lost": torch.ones(8)}
    save(weights, "<u>.safetensors")
    convert("<u>.safetensors", "b.gguf", "--type", "q4_k_m", "--exclude", "*lost")
    run("diff", "<u>.safetensors", "b.gguf", "--html", path, status=1)
    return weights


class Page(html.parser.HTMLParser):
    """The attributes of every element, and the text that follows it, by tag."""

    def __init__(self, text):
        super().__init__()
        self.elements = collections.defaultdict(list)
        self.last = {"text": ""}
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        if tag != "title" or "fill" not in self.last:  # A mark's title counts as its text.
            self.last = dict(attrs, text="")
            self.elements[tag].append(self.last)

    def handle_data(self, data):
        self.last["text"] += data

    def marks(self, tag):
        return {mark["text"].split("\n")[0]: mark for mark in self.elements[tag]}
