from pathlib import Path

import numpy as np
import pytest
import torch

from support.command import refused, run
from support.libraries import load, relative_error, save
from support.pages import MARKUP, Page, write_page


def test_the_plots_show_each_layer_s_error_and_bits_in_order():
    weights = write_page("page.html")
    page, decoded = Page(Path("page.html").read_text()), load("b.gguf")
    dots, bars = page.marks("circle"), page.marks("rect")
    assert set(dots) == set(bars) == {name for name in weights if weights[name].ndim == 2}
    places = [float(dots[f"blocks.{i}.to_q.weight"]["cx"]) for i in range(12)]
    assert places == sorted(places)
    errors = [relative_error(decoded[name], weights[name]) for name in dots]
    heights = [-float(dot["cy"]) for dot in dots.values()]
    assert np.corrcoef(np.log(errors), heights)[0, 1] > 0.99999
    v, q = (float(bars[f"blocks.0.to_{each}.weight"]["height"]) for each in "vq")
    assert v / q == pytest.approx(6.5625 / 4.5, 0.01)


def test_names_stay_text_and_nothing_is_fetched():
    write_page("page.html")
    page = Page(Path("page.html").read_text())
    assert not {"script", "img", "b", "i", "u", "link"} & set(page.elements)
    assert set(MARKUP) <= {cell["text"] for cell in page.elements["td"]}
    assert page.elements["li"][0]["text"].strip() == "<i>lost"
    assert not any({"src", "href"} & set(each) for some in page.elements.values() for each in some)


def test_what_cannot_be_measured_is_said_and_no_file_is_replaced_unasked():
    ones = torch.ones(2, 2)
    save({"nan": ones, "shape": ones + 1, "zero": 0 * ones, "none": ones[:0] + 0}, "a.safetensors")
    b = {"nan": ones * torch.nan, "shape": torch.ones(4), "zero": ones, "none": ones[:0] + 0}
    save(b, "b.safetensors")
    run("diff", "a.safetensors", "b.safetensors", "--html", "page.html", status=1)
    page = Page(Path("page.html").read_text())
    assert all(np.isfinite(float(dot["cy"])) for dot in page.elements["circle"])
    assert "NaN or infinity" in page.marks("circle")["nan"]["text"]
    assert "shape [2, 2] against [4]" in page.marks("circle")["shape"]["text"]
    assert "--force" in refused("diff", "a.safetensors", "a.safetensors", "--html", "page.html")
    run("diff", "a.safetensors", "a.safetensors", "--html", "page.html", "--force")
    assert "4 identical" in Path("page.html").read_text()
