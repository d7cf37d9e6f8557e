"""Weights that stay in their blocks."""

import copy

import gguf
import numpy as np
import pytest
import torch
from torch import nn

import weightcast
from support.libraries import load, randn
from support.models import randomised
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


@pytest.fixture
def nets():
    """The same weights, packed and as the gguf package decodes them."""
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
    (handle,) = clamp_activations(layer)
    assert layer(inputs).tolist() == [[-32768, -1200]]
    handle.remove()
    assert layer(inputs).isinf().any()
