import subprocess
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from support.pages import MARKUP, Page, write_page


def chromium(*options):
    # The sandbox cannot start as root, which is what CI runs as.
    usual = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    usual.append("--host-resolver-rules=MAP * ~NOTFOUND")
    page = Path("page.html").resolve().as_uri()
    command = ["chromium", *usual, f"--user-data-dir={Path.cwd() / 'profile'}", *options, page]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_chromium_draws_the_plots_and_shows_names_as_text():
    write_page("page.html")
    page = Page(chromium("--dump-dom"))
    assert page.elements["title"][0]["text"] == "b.gguf against <u>.safetensors"
    assert not {"script", "img", "b", "i", "u"} & set(page.elements)
    assert set(MARKUP) <= set(page.marks("circle"))

    chromium("--screenshot=page.png", "--window-size=1100,1000")
    pixels = np.array(Image.open("page.png").convert("RGB"))
    colours = {bar["fill"] for bar in page.elements["rect"]}
    assert len(colours) == 2
    for colour in colours:
        assert (pixels == ImageColor.getrgb(colour)).all(-1).sum() > 20_000
