"""The installed scripts, each in its own shell."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest

from support.command import refused, run
from support.installed import call, prefix

# What is typed before Tab, and the last word after it.
CASES = {
    "conv": "convert",
    "--ver": "--version",
    "lora res": "resize",
    "lora conv": "convert",
    "completion fi": "fish",
    "inspect some-mo": "some-model.gguf",
    "convert a b --shard": "--shard-size",
    "convert --type iq4_x": "iq4_xs",
    "convert a b --type=fp8_s": "--type=fp8_scaled",
    "convert a b --for comf": "comfyui",
    "convert a b --layout open": "openclip",
    "convert a b --format pdp": "pdparams",
    "convert a b --component un": "unet",
    "convert a b --force some-mo": "some-model.gguf",
    "convert a b --lora x --lora some-mo": "some-model.gguf",
    "convert a b --like some-": "some-folder",
    "convert a b --size some-mo": "some-mo",
    "convert a b --dial": "--dial",
    "lora convert a --dial": "--dialect",
    "lora convert a --dialect ko": "kohya",
    "lora resize a --type b": "bf16",
    "run a --runtime onn": "onnxruntime",
    "generate a --scheduler dpm++2m_": "dpm++2m_karras",
}
# A function takes the command's place, and shows what the shell made of the line.
ECHO = 'weightcast() { echo "<<${@: -1}>>"; }; PS1="ready""> "'


@pytest.fixture(autouse=True)
def _something_to_complete(monkeypatch, tmp_path):
    Path("some-model.gguf").touch()
    Path("some-folder").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PATH", f"{prefix() / 'bin'}:{os.environ['PATH']}")
    for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "ZDOTDIR", "INPUTRC"]:
        monkeypatch.delenv(name, raising=False)


def typed_into(shell, setup):
    """The last word of each case, after Tab and Enter at a terminal."""
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen(shell, start_new_session=True, **ends)

    def answer_to(keys, pattern):
        os.write(ours, keys.encode())
        shown = b""
        while not (found := re.search(pattern, shown.decode(errors="replace"), re.DOTALL)):
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 4096)
        return found[1].rstrip("/")

    try:
        answer_to(f"{setup}; {ECHO}\n", "(ready)> ")
        return {line: answer_to(f"weightcast {line}\t\n", "<<(.*)>>.*ready> ") for line in CASES}
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_bash():
    script = prefix() / "share/bash-completion/completions/weightcast"
    assert typed_into(["bash", "--norc", "--noprofile", "-i"], f"source '{script}'") == CASES


@pytest.mark.parametrize("is_installed", [True, False])
def test_zsh(is_installed):
    start = "autoload -U compinit; compinit -u -D"
    setup = (
        f"fpath+=('{prefix()}/share/zsh/site-functions'); {start}"
        if is_installed
        else f"{start}; source <(weightcast completion zsh)"
    )
    assert typed_into(["zsh", "-f", "-i"], setup) == CASES


def test_fish():
    folder = prefix() / "share/fish/vendor_completions.d"
    script = f"set fish_complete_path '{folder}'\n" + "".join(
        f"echo '<<'; complete -C 'weightcast {line}'\n" for line in CASES
    )
    answers = call("fish", "--no-config", "-c", script).split("<<\n")[1:]
    offered = [[row.split("\t")[0].rstrip("/") for row in each.splitlines()] for each in answers]
    completed = {
        line: words or line.split()[-1:] for line, words in zip(CASES, offered, strict=True)
    }
    assert completed == {line: [word] for line, word in CASES.items()}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_every_option_of_a_command_is_in_the_script(shell):
    script = run("completion", shell).stdout.replace(" -l ", " --")
    options = re.findall(r"^  (?:-\w,\s*)?\s*(--[\w-]+)", run("convert", "--help").stdout, re.M)
    assert len(options) > 30
    assert [each for each in options if not re.search(each + r"(?![\w-])", script)] == []


def test_another_shell_is_refused():
    assert "did you mean zsh?" in refused("completion", "zhs")
