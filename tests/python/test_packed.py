"""Weights that stay in their blocks."""

import contextlib
import copy
import pickle
from pathlib import Path

import accelerate
import gguf
import numpy as np
import pytest
import torch
from torch import nn

import weightcast
from support.libraries import load, randn
from support.models import flux, language_model, output_of, randomised
from weightcast.torch import PackedTensor, clamp_activations, load_into
from weightcast.torch.decoders import DECODERS
from weightcast.torch.packed import decode


@pytest.mark.parametrize("kind", DECODERS)
@pytest.mark.parametrize("count", [1, 5])
def test_torch_operations_and_our_kernels_decode_any_block_as_gguf_does(kind, count):
    theirs = gguf.GGMLQuantizationType[kind]
    blocks = np.random.default_rng(0).integers(
        0, 256, (count, gguf.GGML_QUANT_SIZES[theirs][1]), np.uint8
    )
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, theirs).reshape(-1)
    np.testing.assert_array_equal(DECODERS[kind](torch.from_numpy(blocks)).reshape(-1), expected)
    np.testing.assert_array_equal(decode(torch.from_numpy(blocks), kind), expected)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed_tokens = nn.Embedding(50, 64)
        self.linear = nn.Linear(64, 32)
        self.conv = nn.Conv1d(32, 8, 32)

    def forward(self, tokens):
        return self.conv(self.linear(self.embed_tokens(tokens)).transpose(1, 2))


TOKENS = torch.arange(40)[None]


@pytest.fixture(params=["with CUDA", "without CUDA"])
def nets(request, monkeypatch):
    """The same weights, packed and as the gguf package decodes them, on both builds of torch."""
    if request.param == "without CUDA":
        monkeypatch.delattr(torch._C, "_set_storage_data_ptr_access_error_msg")
    weightcast.save(randomised(Net()).state_dict(), "q.gguf", rules={"weight": "q8_0"})
    packed, plain = Net(), Net()
    assert load_into(packed, "q.gguf", packed=True) == ([], [])
    plain.load_state_dict(load("q.gguf"))
    return packed, plain


def packed_names(tensors):
    return [name for name, each in dict(tensors).items() if isinstance(each, PackedTensor)]


WEIGHTS = ["embed_tokens.weight", "linear.weight", "conv.weight"]


def test_layers_compute_with_what_the_blocks_decode_to(nets):
    packed, plain = nets
    weight = packed.linear.weight
    assert packed_names(packed.named_parameters()) == WEIGHTS
    assert (weight.shape, weight.packed_type, weight.dtype) == ((32, 64), "Q8_0", torch.float32)
    assert weight.blocks.nbytes == 32 * 2 * 34
    assert torch.equal(packed(TOKENS), plain(TOKENS))
    with torch.inference_mode():
        assert torch.equal(packed(TOKENS), plain(TOKENS))
    assert torch.equal(weight.T @ weight, plain.linear.weight.T @ plain.linear.weight)

    inputs = randn(2, 64).requires_grad_()
    gradients = [torch.autograd.grad(net.linear(inputs).sum(), inputs)[0] for net in nets]
    assert torch.equal(*gradients)


def test_it_stays_packed_through_to_deepcopy_and_state_dict(nets):
    packed, plain = nets
    twin = copy.deepcopy(packed).to(torch.bfloat16)
    assert packed_names(twin.named_parameters()) == WEIGHTS
    assert twin.linear.weight.blocks.data_ptr() != packed.linear.weight.blocks.data_ptr()
    assert torch.equal(twin(TOKENS), copy.deepcopy(plain).bfloat16()(TOKENS))
    assert twin.to("meta").linear.weight.blocks.is_meta

    torch.save(packed.state_dict(), "state.pt")
    state = torch.load("state.pt", weights_only=True)
    assert packed_names(state) == WEIGHTS
    assert isinstance(pickle.loads(pickle.dumps(packed)).linear.weight, nn.Parameter)
    packed.linear.weight.blocks.zero_()
    for net in (packed, Net()):
        net.load_state_dict(state)
        assert torch.equal(net(TOKENS), plain(TOKENS))


def test_it_stays_packed_in_inference_mode_and_takes_other_packed_data(nets):
    packed, plain = nets
    with torch.inference_mode():
        assert packed_names(packed.state_dict()) == WEIGHTS
        assert isinstance(packed.linear.weight.half(), PackedTensor)
        other = Net()
        load_into(other, "q.gguf", packed=True)
        assert packed_names(other.named_parameters()) == WEIGHTS
    kept = packed.linear.weight.data.clone()
    packed.linear.weight.blocks.zero_()
    packed.linear.weight.data = kept
    assert torch.equal(packed(TOKENS), plain(TOKENS))


@torch.no_grad()
def test_a_change_in_place_is_refused_and_not_lost(nets):
    weight = nets[0].linear.weight
    for change in (
        lambda: weight.add_(1),
        lambda: weight.data.copy_(randn(32, 64)),
        lambda: weight.__setitem__(0, 1),
        lambda: setattr(weight, "data", randn(32, 64)),
        lambda: torch._foreach_add_([weight], 1.0),
        lambda: torch.add(randn(32, 64), 1, out=weight),
    ):
        with pytest.raises(weightcast.UsageError, match="packed=False"):
            change()


@torch.no_grad()
def test_the_clamp_keeps_half_precision_finite():
    layer = nn.Linear(4, 2, bias=False).half()
    layer.weight.copy_(torch.tensor([[300.0] * 4, [1.0] * 4]))
    inputs = torch.full((1, 4), -300.0).half()
    handles = clamp_activations(layer)
    assert layer(inputs).tolist() == [[-32768, -1200]]
    assert torch.equal(pickle.loads(pickle.dumps(layer))(inputs), layer(inputs))
    for handle in handles:
        handle.remove()
    assert layer(inputs).isinf().any()


@torch.no_grad()
def test_the_clamp_catches_what_overflows_between_layers():
    model = language_model(num_hidden_layers=2)
    gated = model.model.layers[0].mlp
    for layer in (gated.gate_proj, gated.up_proj):
        layer.weight.mul_(200)
    model.half()
    assert output_of(model).isnan().any()
    clamp_activations(model)
    assert output_of(model).isfinite().all()


def test_nothing_decoded_is_kept_for_the_backward_pass(nets):
    gradients, saved = [], []
    for net in nets:
        inputs = randn(1, 40, 64).requires_grad_()
        saved.append([])
        with torch.autograd.graph.saved_tensors_hooks(
            lambda each: saved[-1].append(each) or each, lambda each: each
        ):
            output = net.conv(net.linear(inputs).mul_(2).transpose(1, 2))
        gradients.append(torch.autograd.grad(output.square().sum(), [inputs, net.linear.bias]))
    torch.testing.assert_close(*gradients)
    weights = [each for each in saved[0] if each.numel() in (32 * 64, 8 * 32 * 32)]
    assert [type(each) for each in weights] == [PackedTensor, PackedTensor]


def test_accelerate_offloads_it_packed_to_ram_and_decoded_to_disk(nets):
    packed, plain = nets
    on_disk = accelerate.disk_offload(copy.deepcopy(packed), "offload", execution_device="cpu")
    in_ram = accelerate.cpu_offload(packed, execution_device="cpu")
    used = []
    in_ram.linear._old_forward = lambda inputs, layer=in_ram.linear: (
        used.append(type(layer.weight)) or nn.Linear.forward(layer, inputs)
    )
    for net in (in_ram, on_disk, in_ram, on_disk):
        assert torch.equal(net(TOKENS), plain(TOKENS))
        assert net.linear.weight.is_meta
    assert used == [PackedTensor, PackedTensor]


@pytest.mark.parametrize("make", [flux, language_model])
def test_save_pretrained_is_refused_with_a_way_that_works(make):
    model = make(num_layers=1, num_single_layers=1) if make is flux else make(num_hidden_layers=1)
    config = model.config if make is flux else model.config.to_dict()
    weightcast.save(model.state_dict(), "in.gguf", type="q8_0", config=config)
    packed = weightcast.load_model(type(model), "in.gguf", packed=True)
    with pytest.raises(weightcast.UsageError, match=r"weightcast\.save"):
        packed.save_pretrained("folder")
    assert not list(Path("folder").glob("*.safetensors"))
    weightcast.save(packed.state_dict(), "again.gguf", config=config)
    again = weightcast.load_model(type(model), "again.gguf", packed=True)
    assert torch.equal(output_of(again), output_of(packed))


def test_nothing_reaches_the_storage_that_it_lacks(nets):
    packed, plain = nets
    weight, expected = packed.linear.weight, plain.linear.weight.detach()
    assert torch.equal(torch.from_dlpack(weight), expected)
    np.testing.assert_array_equal(np.from_dlpack(weight), expected)
    assert packed.share_memory().linear.weight.is_shared()
    assert weight.blocks.is_shared()
    assert torch.equal(packed(TOKENS), plain(TOKENS))

    def as_data():
        plain.linear.weight.data = weight.data
        return plain.linear.weight.sum()

    for reach in (
        as_data,
        lambda: torch.from_dlpack(torch.utils.dlpack.to_dlpack(weight)).sum(),
        lambda: torch.empty(0).set_(weight.untyped_storage()).sum(),
    ):
        if hasattr(torch._C, "_set_storage_data_ptr_access_error_msg"):
            with pytest.raises(RuntimeError, match="packed=False"):
                reach()
        else:
            with contextlib.suppress(RuntimeError):
                assert reach().isnan()
