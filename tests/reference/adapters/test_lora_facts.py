"""An adapter's scale and base are found in its files, or it is refused; and so is NaN."""

import json
import shutil
from pathlib import Path

import lycoris
import peft
import pytest
import safetensors.torch
import torch
from peft.tuners.lora import config as variants

import weightcast
from support.adapters import assert_same_change, merged, merged_by_peft, pair, trained, with_peft
from support.command import convert, refused, report, run
from support.hub_fixtures import read_folder
from support.libraries import load, randn, relative_error, save
from support.models import randomised, weights_of

MERGE = ["convert", "base.safetensors", "out.safetensors", "--lora"]


def with_header(stem, metadata, name="lora.safetensors", seed=0):
    """A LoRA of rank 4 with no alpha tensor, and its change at a scale of 1."""
    tensors, change = pair(stem, 8, 8, seed=seed)
    Path(name).parent.mkdir(exist_ok=True)
    safetensors.torch.save_file(tensors, name, metadata)
    save({"to_q.weight": torch.zeros(8, 8), "q.weight": torch.zeros(8, 8)}, "base.safetensors")
    return change


def assert_merges_to(expected, *loras, options=()):
    result = merged("base.safetensors", *loras, options=options)
    assert relative_error(sum(result.values()), expected) < 1e-5


KOHYAS = {"ss_network_module": "networks.lora", "ss_network_dim": "4", "ss_network_alpha": "1"}


@pytest.mark.parametrize(
    ("stem", "metadata", "scale"),
    [
        ("q", {"alpha": "8"}, 2),
        ("base_model.model.q", {"lora_alpha": "1.0", "alpha": "1"}, 0.25),
        ("diffusion_model.q", {"network_alpha": "6", "use_rslora": "True"}, 3),
        ("transformer.q", {"transformer.lora_alpha": "2", "text_encoder.lora_alpha": "9"}, 0.5),
        ("q", {"alpha": "a word"}, 1),
        ("q", {"alpha": "8", "lora_adapter_metadata": '{"r": 4, "lora_alpha": 12}'}, 3),
        ("lora_unet_q", KOHYAS, 0.25),
        # musubi's converter has folded the scale into these.
        ("diffusion_model.q", KOHYAS, 1),
        ("base_model.model.to_q", {}, 1),
    ],
)
def test_the_scale_in_a_header_is_applied_once_in_every_form(stem, metadata, scale):
    expected = scale * with_header(stem, metadata)
    convert("lora.safetensors", "copy.pt")
    is_comfyuis = stem.startswith(("lora_unet", "diffusion_model"))
    dialect = ["--dialect", "kohya" if is_comfyuis else "diffusers"]
    run("lora", "convert", "lora.safetensors", "d.safetensors", *dialect)
    run("lora", "resize", "lora.safetensors", "r.safetensors", "--rank", 4, *dialect)
    run("lora", "combine", "lora.safetensors", "c.safetensors", *dialect)
    for lora in ("lora.safetensors", "copy.pt", "d.safetensors", "r.safetensors", "c.safetensors"):
        assert_merges_to(expected, lora)
    assert "alpha" not in safetensors.safe_open("d.safetensors", "pt").metadata()


@pytest.mark.parametrize(
    ("stem", "metadata", "name"),
    [
        ("q", {"alpha": "8", "lora_alpha": "2"}, "lora.safetensors"),
        ("diffusion_model.q", {"ss_network_alpha": "1"}, "lora.safetensors"),
        ("lora_unet_q", KOHYAS | {"ss_network_dim": "16"}, "lora.safetensors"),
        ("base_model.model.q", {}, "lora.safetensors"),
        ("base_model.model.to_q", {}, "run/adapter_model.safetensors"),
    ],
)
def test_an_unknown_scale_is_refused_until_it_is_stated(stem, metadata, name):
    change = with_header(stem, metadata, name)
    rewrite = ["lora", "convert", name, "k.safetensors", "--dialect", "kohya"]
    for message in (
        refused(*MERGE, name),
        refused(*rewrite),
        report("inspect", name)["lora"]["problem"],
    ):
        assert "--lora-alpha" in message
    run(*rewrite, "--lora-alpha", 12)
    assert_merges_to(3 * change, "k.safetensors")
    alphas = ["--lora-alpha", "auto", "--lora-alpha", 2]
    assert_merges_to(3.5 * change, "k.safetensors", name, options=alphas)
    assert "once for each" in refused(*MERGE, name, "--lora", name, "--lora-alpha", 2)


def test_python_states_the_same_facts():
    change = with_header("base_model.model.q", {"weightcast.altered_base": "pissa"})
    facts = {"lora_alpha": 12, "altered_base": True}
    for missing in facts:
        with pytest.raises(weightcast.UsageError, match=missing.replace("_", ".")):
            weightcast.load("base.safetensors", loras="lora.safetensors", **facts | {missing: None})
    weightcast.lora.convert("lora.safetensors", "k.safetensors", dialect="kohya", **facts)
    loras = ["k.safetensors", "lora.safetensors"]
    facts["lora_alpha"] = [None, 4]
    result = weightcast.load("base.safetensors", "torch", loras=loras, **facts)
    assert relative_error(result["q.weight"], 4 * change) < 1e-5


def peft_run(folder="run", name="adapter_model.safetensors", **fields):
    change = with_header("base_model.model.q", {}, f"{folder}/{name}")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 12, "target_modules": ["q"]}
    Path(folder, "adapter_config.json").write_text(json.dumps(config | fields))
    return change


def test_the_config_is_found_beside_a_copy_a_link_and_a_file_on_the_hub(hub):
    expected = 3 * peft_run()
    shutil.copy("run/adapter_model.safetensors", "run/copy.safetensors")
    peft_run("alone", "style.safetensors")
    peft_run("loras", "other.safetensors", lora_alpha=1)
    Path("loras/link.safetensors").symlink_to("../run/adapter_model.safetensors")
    Path("link.safetensors").symlink_to("alone/style.safetensors")
    hub.add("ada/style", read_folder("run"))
    convert("run/copy.safetensors", "single.safetensors")
    for lora in ("run/copy", "loras/link", "link", "single", "hf://ada/style/copy"):
        assert_merges_to(expected, f"{lora}.safetensors")


def test_a_folder_with_a_model_and_an_adapter_gives_the_adapter(hub):
    expected = 3 * peft_run()
    shutil.copy("base.safetensors", "run/model.safetensors")
    hub.add("ada/both", read_folder("run"))
    for lora in ("run", "hf://ada/both"):
        assert_merges_to(expected, lora)
    result = weightcast.load("base.safetensors", "torch", loras="run")
    assert relative_error(result["q.weight"], expected) < 1e-5


@pytest.mark.parametrize("owner", ["adapter_model.safetensors", "another.safetensors"])
def test_another_adapters_config_is_not_taken(owner):
    peft_run(name=owner)
    with_header("base_model.model.q", {}, "run/mine.safetensors", seed=5)
    assert "another file's" in refused(*MERGE, "run/mine.safetensors")
    for stem in ("transformer.q", "base_model.model.to_q"):
        assert_merges_to(with_header(stem, {}, "run/mine.safetensors", 5), "run/mine.safetensors")


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a = torch.nn.Linear(16, 24)
        self.mha = torch.nn.MultiheadAttention(16, 2)
        randomised(self)


@pytest.mark.parametrize("algorithm", ["lora", "loha", "lokr"])
@pytest.mark.parametrize("is_rooted", [True, False])
@torch.no_grad()
def test_rs_lora_gives_the_forward_pass_of_lycoris(algorithm, is_rooted):
    model, inputs = Net(), randn(3, 16)
    base, before = weights_of(model), model.a(inputs)
    kinds = {"lora": lycoris.LoConModule, "loha": lycoris.LohaModule, "lokr": lycoris.LokrModule}
    module = kinds[algorithm]("a", model.a, 1.0, 4, 3, rs_lora=True, full_matrix=True)
    module.apply_to()
    trained(module, ("lora_", "hada_", "lokr_"))
    tensors = {f"lycoris_a.{name}": each.clone() for name, each in module.state_dict().items()}
    if not is_rooted and algorithm != "lokr":
        tensors["lycoris_a.alpha"] = torch.tensor(3.0)
    metadata = {
        "ss_network_module": "lycoris.kohya",
        "ss_network_dim": "4",
        "ss_network_alpha": "3",
        "ss_network_args": json.dumps({"algo": algorithm, "rs_lora": "True"}),
    }
    safetensors.torch.save_file(tensors, "lora.safetensors", metadata)
    run("lora", "convert", "lora.safetensors", "kohya.safetensors")
    for lora in ("lora.safetensors", "kohya.safetensors"):
        change = merged(base, lora)["a.weight"] - base["a.weight"]
        assert relative_error(inputs @ change.T, model.a(inputs) - before) < 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {"init_lora_weights": "pissa_niter_2"},
        {"init_lora_weights": "olora"},
        {"kasa_config": variants.KasaConfig()},
    ],
)
def test_an_adapter_that_altered_its_base_merges_only_into_that_base(settings):
    adapted = with_peft(Net(), peft.LoraConfig(r=4, target_modules=["a"], **settings))
    adapted.save_pretrained("adapter")
    expected, altered = merged_by_peft(adapted), weights_of(adapted.unload())
    save(altered, "base.safetensors")
    convert("adapter", "single.safetensors")
    rewrites = {
        "k.safetensors": ["convert", "adapter", "k.safetensors", "--dialect", "kohya"],
        "c.safetensors": ["combine", "adapter", "c.safetensors"],
        "resized": ["resize", "adapter", "resized/", "--rank", 4],
    }
    for command in rewrites.values():
        assert "--altered-base" in refused("lora", *command)
        run("lora", *command, "--altered-base")
    for lora in ("adapter", "single.safetensors", *rewrites):
        message = refused(*MERGE, lora)
        assert "--altered-base" in message
        assert "--allow-unmatched" not in message
        result = merged("base.safetensors", lora, options=["--altered-base"])
        assert_same_change(result, expected, altered, 1e-4)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *[
            ({"init_lora_weights": name}, "--altered-base")
            for name in ("corda", "astra", "loftq", "lora_ga", "next_years")
        ],
        ({"next_years_config": {"size": 2}}, "next_years_config"),
        ({"use_next_years": True}, "use_next_years"),
    ],
)
def test_what_is_not_known_to_be_harmless_is_refused(fields, cause):
    peft_run(**fields)
    assert cause in refused(*MERGE, "run", "--allow-unmatched")


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["mha"], "bias": "all", "alpha_pattern": {"mha": 3}},
        {"target_modules": ["a"], "init_lora_weights": "orthogonal"},
        {"target_modules": ["a"], "velora_config": variants.VeloraConfig(num_groups=4)},
        {"target_modules": ["a"], "monteclora_config": variants.MontecloraConfig()},
    ],
)
def test_the_other_variants_merge_as_peft_does(settings):
    adapted = with_peft(Net(), peft.LoraConfig(r=4, **settings))
    adapted.save_pretrained("adapter")
    base = weights_of(Net())
    assert_same_change(merged(base, "adapter"), merged_by_peft(adapted), base, 1e-4)


def test_a_module_with_a_tensor_of_unknown_meaning_is_never_merged():
    with_header("q", {})
    save(load("lora.safetensors") | {"q.gate": randn(4)}, "gated.safetensors")
    assert "q.gate" in refused(*MERGE, "gated.safetensors", "--allow-unmatched")


def large_layer():
    """Larger than any sample of it."""
    save({"a.weight": randn(512, 512).half(), "a.bias": randn(512)}, "base.safetensors")
    more = {"a.dora_scale": torch.ones(512, 1), "a.diff_b": torch.ones(512)}
    return pair("a", 512, 512, alpha=2.0)[0] | more


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("piece", ["lora_up.weight", "alpha", "dora_scale", "diff_b"])
def test_one_value_that_is_not_finite_stops_every_use(piece, value):
    lora = large_layer()
    lora[f"a.{piece}"].view(-1)[-1] = value
    path = save(lora, "lora.safetensors")
    for command in ([*MERGE, path], ["lora", "convert", path, "k.pt", "--dialect", "kohya"]):
        assert "NaN or infinity" in (message := refused(*command)) or "alpha is" in message
    with pytest.raises(weightcast.Error, match=r"NaN or infinity|alpha is"):
        weightcast.load("base.safetensors", loras=lora)


@pytest.mark.parametrize(("size", "kind"), [(1e30, "f32"), (1e4, "f16")])
def test_a_merge_that_overflows_leaves_the_base_as_it_was(size, kind):
    lora = large_layer()
    del lora["a.dora_scale"]
    lora["a.lora_up.weight"][-1, 0] = lora["a.lora_down.weight"][0, -1] = size
    before = Path("base.safetensors").read_bytes()
    in_place = ["base.safetensors", "base.safetensors", "--force", "--type", kind]
    assert "a.weight" in refused("convert", *in_place, "--lora", save(lora, "lora.safetensors"))
    assert Path("base.safetensors").read_bytes() == before
