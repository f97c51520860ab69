from pathlib import Path

import pytest

import pumice
from tests.fuzz.campaign import WIDTHS, Batch
from tests.fuzz.planted import FAULTS
from tests.rocm import TIERS


@pytest.mark.parametrize("number", [0, 1], ids=["wave32", "wave64"])
def test_random_kernels_match_the_host_in_every_tier(target, number, tmp_path):
    batch = Batch(tmp_path, number)
    assert {tier: batch.differences(target, TIERS[tier]) for tier in TIERS} == dict.fromkeys(
        TIERS, ""
    )


def test_random_kernels_match_the_host_with_narrow_vectors(tmp_path):
    environment = TIERS["stressed"] | {"PUMICE_HOST_CPU": WIDTHS["128"]}
    assert Batch(tmp_path, 2).differences("gfx90a", environment) == ""


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[0])
def test_a_fault_of_make_fuzz_can_still_be_planted(fault):
    _, file, right, _ = fault
    assert (Path(pumice.__file__).parent / "semantics" / file).read_text().count(right) == 1
