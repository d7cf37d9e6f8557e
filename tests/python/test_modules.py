"""load_into, on modules that already exist."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import weightcast
from support import models
from support.command import convert
from support.libraries import assert_same, randn, save
from support.models import weights_of
from weightcast.torch import load_into


def tied_net():
    net = nn.ModuleDict(
        {"table": nn.Embedding(6, 4), "head": nn.Linear(4, 6), "norm": nn.BatchNorm1d(4)}
    )
    net.head.weight = net.table.weight
    return net


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_module_is_filled_with_its_ties_kept(device):
    expected = weights_of(models.randomised(tied_net()))
    stored = {k: v for k, v in expected.items() if k not in ("head.weight", "norm.bias")}
    with torch.device(device):
        net = tied_net()
    before = net.table.weight
    loaded = load_into(net, save(stored | {"extra": randn(1)}, "in.safetensors"), strict=False)
    assert loaded == (["norm.bias"], ["extra"])
    assert net.head.weight is net.table.weight
    assert (net.table.weight is before) == (device == "cpu")
    assert net.table.weight.requires_grad
    assert_same({name: net.state_dict()[name] for name in stored}, stored)


@pytest.mark.parametrize(("held", "asked"), [(torch.float32, torch.float16), (torch.float16, None)])
def test_a_clamp_applies_to_the_cast(held, asked):
    layer = nn.Linear(2, 1, bias=False, dtype=held)
    load_into(layer, {"weight": torch.tensor([[1e6, 1]])}, dtype=asked, clamp=True)
    assert_same(layer.state_dict(), {"weight": torch.tensor([[65504, 1]]).half()})


def test_a_tie_gives_way_to_different_weights():
    net = tied_net()
    stored = weights_of(net) | {"head.weight": randn(6, 4)}
    load_into(net, stored)
    assert_same(net.state_dict(), stored)


def test_nothing_changes_if_the_source_does_not_fit():
    net = tied_net()
    before = weights_of(net)
    other = {name: each + 1 for name, each in before.items()}
    for source, options, cause in [
        (other | {"norm.bias": randn(5)}, {}, r"norm.bias has the shape \[4\]"),
        (other | {"extra": randn(1)}, {"strict": True}, "module lacks 'extra'"),
        ({"extra": randn(1)}, {}, "does not fit"),
        ({k: v for k, v in other.items() if k != "norm.bias"}, {}, "'norm.bias'.*strict=False"),
        ({k: v for k, v in other.items() if k != "norm.running_var"}, {}, "running_var"),
    ]:
        with pytest.raises(weightcast.UsageError, match=cause):
            load_into(net, source, **options)
        assert_same(net.state_dict(), before)


def test_a_module_takes_the_other_naming():
    model = models.flux(num_layers=1, num_single_layers=1)
    convert(save(weights_of(model), "hub.pt"), "original.safetensors", "--layout", "original")
    other = models.randomised(copy.deepcopy(model), seed=5)
    assert load_into(other, "original.safetensors") == ([], [])
    assert_same(other.state_dict(), model.state_dict())


def test_a_module_of_transformers_takes_the_names_that_it_saves():
    config = transformers.ViTConfig(
        hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    model, other = (models.randomised(transformers.ViTModel(config), seed=n) for n in (0, 1))
    model.save_pretrained("vit")
    assert weightcast.open("vit").keys() != model.state_dict().keys()
    assert load_into(other, "vit") == ([], [])
    assert_same(other.state_dict(), model.state_dict())


def test_a_device_takes_what_no_file_fills_too():
    net = tied_net()
    net.register_buffer("angles", torch.ones(3), persistent=False)
    load_into(net, {"norm.bias": randn(4)}, device="meta", strict=False)
    assert all(each.is_meta for each in [*net.parameters(), *net.buffers()])
    assert net.head.weight is net.table.weight


def test_device_0_is_not_taken_for_no_device():
    net = tied_net()
    if torch.accelerator.is_available():
        load_into(net, weights_of(net), device=0)
        assert not net.table.weight.is_cpu
    else:
        with pytest.raises((RuntimeError, AssertionError), match=r"CUDA|NVIDIA|accelerator"):
            load_into(net, weights_of(net), device=0)


class WithExtraState(nn.Linear):
    def get_extra_state(self):
        return {"version": 2}


def test_wrapped_lazy_and_stateful_layers_are_filled():
    plain = models.randomised(nn.Sequential(*(nn.Linear(4, 4) for _ in range(3)))).double()
    net = nn.Sequential(checkpoint_wrapper(nn.Linear(4, 4)), nn.LazyLinear(4), WithExtraState(4, 4))
    assert load_into(net, plain.state_dict(), dtype=torch.float64, strict=True) == ([], [])
    assert torch.equal(net(randn(2, 4).double()), plain(randn(2, 4).double()))
