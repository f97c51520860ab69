import pytest

from tests.fuzz.campaign import Batch, build_runner
from tests.rocm import TIERS


@pytest.mark.parametrize("number", [0, 1], ids=["wave32", "wave64"])
def test_random_kernels_match_the_host_in_every_tier(once, rocm, target, number, tmp_path):
    runner = once("runner", build_runner)
    batch = Batch(tmp_path, number)
    assert {
        tier: batch.differences(runner, target, TIERS[tier]) for tier in TIERS
    } == dict.fromkeys(TIERS, "")
