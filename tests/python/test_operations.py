"""The command's verbs from Python: the same results, and Python's manners."""

import logging
import signal
import threading
from pathlib import Path

import pytest
import torch

import weightcast
from support import command
from support.adapters import pair
from support.command import report
from support.libraries import assert_same, load, randn, relative_error, save

WEIGHTS = {"a.weight": randn(64, 256), "b.weight": randn(64, 256, seed=1), "b.bias": randn(64)}


def test_options_mean_what_the_commands_do():
    save(WEIGHTS, "in.pt")
    save(pair("lora_unet_a", 64, 256)[0], "lora.safetensors")
    theirs = report(
        *[
            "convert",
            "in.pt",
            "out.gguf",
            "--type",
            "q4_k",
            "--rule",
            "^c=q8_0",
            "--rename",
            "b.=c.",
        ],
        *["--exclude", "*.bias", "--set", "k=v", "--lora", "lora.safetensors:0.5"],
    )
    expected = Path("out.gguf").read_bytes()
    options = {
        "rules": {"^c": "q8_0"},
        "rename": {"b.": "c."},
        "exclude": "*.bias",
        "set": {"k": "v"},
    }
    for loras in (
        "lora.safetensors:0.5",
        [(Path("lora.safetensors"), 0.5)],
        {"lora.safetensors": 0.5},
    ):
        ours = weightcast.convert(
            "in.pt", "out.gguf", type="q4_k", loras=loras, force=True, **options
        )
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}
        assert Path("out.gguf").read_bytes() == expected

    assert weightcast.inspect("out.gguf", hash=True) == report("inspect", "out.gguf", "--hash")
    assert weightcast.diff("in.pt", "out.gguf") == report("diff", "in.pt", "out.gguf", status=1)
    assert weightcast.verify("out.gguf") == report("verify", "out.gguf")
    plan = weightcast.convert("in.pt", Path("folder"), shard_size="70kB", dry_run=True)
    assert (len(plan["files"]), Path("folder").exists()) == (3, False)


def test_the_lora_verbs_take_files_and_dicts():
    lora, change = pair("lora_unet_a", 64, 256, alpha=2.0)
    weightcast.lora.convert(lora, "comfy.safetensors", dialect="comfyui", base=WEIGHTS)
    weightcast.lora.combine([(lora, 2), "comfy.safetensors"], "three.safetensors")
    assert (
        weightcast.lora.resize("three.safetensors", "small.safetensors", rank=2)["relative_error"]
        > 0.1
    )
    tuned = weightcast.load(WEIGHTS, "torch", loras="three.safetensors")
    assert relative_error(tuned["a.weight"] - WEIGHTS["a.weight"], 3 * change) < 1e-5
    assert (
        weightcast.lora.extract(WEIGHTS, tuned, "back.safetensors", rank=4)["relative_error"] < 1e-4
    )


def test_errors_are_typed():
    Path("text.safetensors").write_text("<html>not found</html>")
    cases = [
        (FileExistsError.__base__, lambda: weightcast.open("absent.pt")),
        (weightcast.FormatError, lambda: weightcast.open("text.safetensors")),
        (weightcast.UsageError, lambda: weightcast.save(WEIGHTS, "o.gguf", type="q9")),
        (weightcast.WeightError, lambda: weightcast.load({"x": torch.tensor([1e9])}, dtype="f16")),
        (weightcast.UnsupportedError, lambda: weightcast.save({"x": randn(1).bool()}, "o.gguf")),
    ]
    for kind, call in cases:
        with pytest.raises(kind) as raised:
            call()
        assert isinstance(raised.value, weightcast.Error)
    with pytest.raises(TypeError, match="try 'cache_dir'"):
        weightcast.load(WEIGHTS, cache_directory="x")


def test_warnings_and_notes_go_through_logging(caplog, capfd):
    with caplog.at_level(logging.INFO, "weightcast"):
        weightcast.save(WEIGHTS, "out.gguf", type="q8_0", exclude="typo*")
    said = {record.levelname: record.message for record in caplog.records}
    assert "typo*" in said["WARNING"]
    assert "family is not known" in said["INFO"]
    assert capfd.readouterr() == ("", "")


LARGE = {f"w{i}.weight": tensor for i, tensor in enumerate(randn(1 << 25).reshape(8, -1, 1024))}


def test_progress_is_reported_and_other_threads_run_meanwhile():
    seen, ticks = [], []
    done = threading.Event()

    def tick():
        while not done.wait(0.0005):
            ticks.append(len(seen))

    thread = threading.Thread(target=tick)
    thread.start()
    before = len(ticks)
    weightcast.convert(
        LARGE, "out.gguf", type="q4_k", threads=1, progress=lambda *each: seen.append(each)
    )
    during = len(ticks) - before
    done.set()
    thread.join()
    assert seen[-1] == ("converting", 4 << 25, 4 << 25)
    # Holding the GIL would let the other thread in only during the callbacks.
    assert during > 2 * len(seen) + 2


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_or_a_callbacks_error_stops_the_work_and_leaves_nothing(kind):
    def interrupt(*_):
        return signal.raise_signal(signal.SIGINT) if kind is KeyboardInterrupt else 1 / 0

    # A shell makes its background jobs ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(kind):
        weightcast.convert(LARGE, "out.gguf", type="q4_k", threads=1, progress=interrupt)
    assert not list(Path().iterdir())


def test_a_signal_is_noticed_without_any_callback():
    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        weightcast.convert(LARGE, "out.gguf", type="q2_k", threads=1)
    signal.signal(signal.SIGVTALRM, previous)
    assert not list(Path().iterdir())


def test_a_small_load_reports_progress_and_can_be_stopped():
    seen = []
    weightcast.load({"x": randn(3)}, progress=lambda *each: seen.append(each))
    assert seen == [("loading", 12, 12)]
    with pytest.raises(ZeroDivisionError):
        weightcast.load({"x": randn(3)}, progress=lambda *_: 1 / 0)


def test_a_load_warns_of_the_modules_that_it_skips(caplog):
    lora = pair("lora_unet_a", 64, 256)[0] | pair("lora_unet_absent", 8, 8)[0]
    weightcast.load(WEIGHTS, loras=save(lora, "lora.safetensors"), allow_unmatched=True)
    (record,) = (each for each in caplog.records if each.levelname == "WARNING")
    assert "lora.safetensors: applied 1 module, and skipped 1" in record.message
    assert "no such layer: 'lora_unet_absent'" in record.message


@pytest.mark.parametrize("path", ["run:7", "a:b/c:0.5.pt", "C:\\loras\\style", "C:/style"])
def test_a_loras_path_may_have_colons(path):
    lora, change = pair("lora_unet_a", 64, 256)
    Path(path).parent.mkdir(exist_ok=True)
    Path("C").touch()
    Path(save(lora, "lora.safetensors")).rename(path)
    save(WEIGHTS, "in.safetensors")
    for ending, strength in [("", 1), (":0.5", 0.5), (":-2:0", -2)]:
        merged = weightcast.load(WEIGHTS, "torch", loras=path + ending)
        expected = WEIGHTS["a.weight"] + strength * change
        torch.testing.assert_close(merged["a.weight"], expected, check_dtype=False)
        command.convert("in.safetensors", "out.safetensors", "--lora", path + ending)
        assert_same(load("out.safetensors"), merged)
    with pytest.raises(weightcast.UsageError, match="not 'strong'"):
        weightcast.load(WEIGHTS, loras=path + ":strong")
    Path(path).unlink()
    with pytest.raises(weightcast.IoError, match="No such file"):
        weightcast.load(WEIGHTS, loras=path)


def test_diff_merges_loras_first_and_replaces_no_file_unasked():
    lora = (pair("lora_unet_a", 64, 256)[0], 0.5)
    weightcast.save(WEIGHTS, "merged.safetensors", loras=lora)
    assert not weightcast.diff(WEIGHTS, "merged.safetensors")["matches"]
    assert weightcast.diff(WEIGHTS, "merged.safetensors", loras=lora)["matches"]

    Path("page.html").write_text("mine")
    with pytest.raises(weightcast.Error, match="already exists"):
        weightcast.diff(WEIGHTS, "merged.safetensors", html="page.html")
    assert Path("page.html").read_text() == "mine"
    weightcast.diff(WEIGHTS, "merged.safetensors", html="page.html", force=True)
    assert "merged.safetensors" in Path("page.html").read_text()


def test_diff_keeps_the_component_where_only_one_side_has_the_variant():
    for folder, stem in (("a", "model.fp16"), ("b", "model")):
        for component in ("unet", "vae"):
            Path(folder, component).mkdir(parents=True)
            save(WEIGHTS, f"{folder}/{component}/{stem}.safetensors")
        Path(folder, "model_index.json").write_text('{"unet": ["x", "y"], "vae": ["x", "y"]}')
    for b in ("b", weightcast.open("b")):
        assert weightcast.diff("a", b, component="vae", variant="fp16")["matches"]
    assert report("diff", "a", "b", "--component=vae", "--variant=fp16")["matches"]
