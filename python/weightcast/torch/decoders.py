"""ggml's blocks decoded with torch operations, for devices where our kernels do not run.

Each decoder takes uint8 [blocks, bytes] and gives float32 [blocks, ...] in the order of the
weights, with the same roundings as the kernels.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_IQ4_VALUES = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


def _half(field: Tensor) -> Tensor:
    """Two bytes, as a scale for [blocks, groups, weights]."""
    return field.reshape(-1).clone().view(torch.float16).float()[:, None, None]


def _planes(field: Tensor, bits: int, run: int) -> Tensor:
    """Codes of `bits` bits, where each run of bytes holds one run of codes in its lowest bits, the
    next above those, and so on."""
    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=field.device)[:, None]
    runs = field.reshape(len(field), -1, 1, run)
    return ((runs >> shifts) & ((1 << bits) - 1)).flatten(1)


def _groups(codes: Tensor, size: int) -> Tensor:
    return codes.reshape(len(codes), -1, size).float()


def _each(scales: Tensor) -> Tensor:
    return scales.float()[:, :, None]


def _five_bits(high: Tensor, low: Tensor) -> Tensor:
    return _groups(_planes(low, 4, 16) | _planes(high, 1, 1) << 4, 32)


def _q8_0(blocks: Tensor) -> Tensor:
    d, codes = blocks.split_with_sizes([2, 32], 1)
    return _half(d) * _groups(codes.view(torch.int8), 32)


def _q4_0(blocks: Tensor) -> Tensor:
    d, codes = blocks.split_with_sizes([2, 16], 1)
    return _half(d) * (_groups(_planes(codes, 4, 16), 32) - 8)


def _q4_1(blocks: Tensor) -> Tensor:
    d, offset, codes = blocks.split_with_sizes([2, 2, 16], 1)
    return _half(d) * _groups(_planes(codes, 4, 16), 32) + _half(offset)


def _q5_0(blocks: Tensor) -> Tensor:
    d, high, low = blocks.split_with_sizes([2, 4, 16], 1)
    return _half(d) * (_five_bits(high, low) - 16)


def _q5_1(blocks: Tensor) -> Tensor:
    d, offset, high, low = blocks.split_with_sizes([2, 2, 4, 16], 1)
    return _half(d) * _five_bits(high, low) + _half(offset)


def _q2_k(blocks: Tensor) -> Tensor:
    scales, codes, d, d_min = blocks.split_with_sizes([16, 64, 2, 2], 1)
    steps = _groups(_planes(codes, 2, 32), 16)
    return _half(d) * _each(scales & 15) * steps - _half(d_min) * _each(scales >> 4)


def _q3_k(blocks: Tensor) -> Tensor:
    high, low, scale_low, scale_high, d = blocks.split_with_sizes([32, 64, 8, 4, 2], 1)
    scales = _each(_planes(scale_low, 4, 8) | _planes(scale_high, 2, 4) << 4) - 32
    return _half(d) * scales * (_groups(_planes(low, 2, 32) | _planes(high, 1, 32) << 2, 16) - 4)


def _with_six_bit_scales(header: Tensor, codes: Tensor) -> Tensor:
    d, d_min, first_scales, first_mins, rest = header.split_with_sizes([2, 2, 4, 4, 4], 1)
    scales = torch.cat([first_scales & 63, rest & 15 | first_scales >> 6 << 4], 1)
    mins = torch.cat([first_mins & 63, rest >> 4 | first_mins >> 6 << 4], 1)
    return _half(d) * _each(scales) * _groups(codes, 32) - _half(d_min) * _each(mins)


def _q4_k(blocks: Tensor) -> Tensor:
    header, codes = blocks.split_with_sizes([16, 128], 1)
    return _with_six_bit_scales(header, _planes(codes, 4, 32))


def _q5_k(blocks: Tensor) -> Tensor:
    header, high, low = blocks.split_with_sizes([16, 32, 128], 1)
    return _with_six_bit_scales(header, _planes(low, 4, 32) | _planes(high, 1, 32) << 4)


def _q6_k(blocks: Tensor) -> Tensor:
    low, high, scales, d = blocks.split_with_sizes([128, 64, 16, 2], 1)
    steps = _groups(_planes(low, 4, 64) | _planes(high, 2, 32) << 4, 16) - 32
    return _half(d) * _each(scales.view(torch.int8)) * steps


def _looked_up(codes: Tensor) -> Tensor:
    table = torch.tensor(_IQ4_VALUES, dtype=torch.int8, device=codes.device)
    return _groups(table[_planes(codes, 4, 16).int()], 32)


def _iq4_nl(blocks: Tensor) -> Tensor:
    d, codes = blocks.split_with_sizes([2, 16], 1)
    return _half(d) * _looked_up(codes)


def _iq4_xs(blocks: Tensor) -> Tensor:
    d, high, low, codes = blocks.split_with_sizes([2, 2, 4, 128], 1)
    scales = _each(_planes(low, 4, 1) | _planes(high, 2, 1) << 4) - 32
    return _half(d) * scales * _looked_up(codes)


DECODERS: dict[str, Callable[[Tensor], Tensor]] = {
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q5_0": _q5_0,
    "Q5_1": _q5_1,
    "Q2_K": _q2_k,
    "Q3_K": _q3_k,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
    "IQ4_NL": _iq4_nl,
    "IQ4_XS": _iq4_xs,
}
