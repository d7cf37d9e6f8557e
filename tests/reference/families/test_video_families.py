"""The families of video models, judged by diffusers' classes and its own converters."""

import pytest

from support.family_checks import check_diffusers_reads_the_single_file, check_round_trip
from support.video_specimens import SPECIMENS


# Without its metadata, a single file of Wan Animate 2 is one of Wan.
@pytest.mark.parametrize("name", [name for name in SPECIMENS if name != "wan-animate-2"])
def test_a_folder_becomes_a_single_file_and_comes_back(name):
    check_round_trip(SPECIMENS[name])


@pytest.mark.parametrize("name", [name for name in SPECIMENS if SPECIMENS[name].diffusers_reads_it])
def test_diffusers_reads_our_single_file(name):
    check_diffusers_reads_the_single_file(SPECIMENS[name])
