"""Files past the limits of docs/limits.md are refused by name, in little memory."""

import resource

import pytest

from support.command import refused
from support.oversized import CASES


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
    # Not a measure of speed, which bench/refusals.py takes: it ends a run that has no bound.
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.make.__name__)
def test_a_file_past_a_limit(case):
    path = case.make()
    assert case.cause in refused("convert", path, "out.safetensors", preexec_fn=cap_memory)
