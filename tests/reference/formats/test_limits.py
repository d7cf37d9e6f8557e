"""Files past the limits of docs/limits.md are refused by name, in little memory."""

import resource

import pytest

from support.command import refused, run
from support.oversized import CASES, message, onnx


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
    # Not a measure of speed, which bench/refusals.py takes: it ends a run that has no bound.
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.make.__name__)
def test_a_file_past_a_limit(case):
    path = case.make()
    assert case.cause in refused("convert", path, "out.safetensors", preexec_fn=cap_memory)


@pytest.mark.parametrize(("op", "inputs"), [(b"DequantizeLinear", 3), (b"Transpose", 1)])
def test_a_long_chain_of_steps_on_a_constant_is_not_followed(op, inputs):
    def node(step):
        sources = message(1, b"v%d" % step) * inputs
        return message(1, sources + message(2, b"v%d" % (step + 1)) + message(4, op))

    one = b"\x08\x01\x08\x01\x10\x01" + message(8, b"v0") + message(9, b"\x00\x00\x80\x3f")
    path = onnx(message(5, one) + b"".join(map(node, range(50_000))))
    assert "onnx" in run("inspect", path, "--stats", preexec_fn=cap_memory).stdout
