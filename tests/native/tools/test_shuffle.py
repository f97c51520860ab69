"""`--shuffle` changes what a card is free to change, and the same seed does it the same way."""

import re

import pytest

from tests.rocm import TIERS
from tests.test_programs import assert_passes

pytestmark = pytest.mark.any_rocm


def test_orders_are_random_and_repeat(rocm, hipcc):
    def outcome(*flags):
        lines = rocm.on_gpu(rocm.CDNA, hipcc("lucky.hip", "-O2"), flags=flags).stdout.splitlines()
        return {name: tuple(map(int, values)) for name, *values in map(str.split, lines)}

    plain, in_order = outcome("--threads", 1), tuple(range(8))
    assert (plain["waves"], plain["workgroups"]) == ((*in_order[1:], 0), in_order)
    shuffled = [outcome("--shuffle", seed) for seed in range(4)]
    again = outcome("--shuffle", 0)
    for name in ("waves", "workgroups", "fresh"):
        assert len({each[name] for each in (plain, *shuffled)}) == 5
        assert again[name] == shuffled[0][name]
    assert {tuple(sorted(each[name])) for each in shuffled for name in ("waves", "workgroups")} == {
        in_order
    }
    assert (0,) in {each["streams"] for each in shuffled}  # the later launch came first


@pytest.mark.parametrize("tier", ["threaded", "compiled"])
def test_a_store_does_not_overtake_earlier_loads(rocm, hipcc, target, tier):
    assert_passes(rocm.on_gpu(target, hipcc("lockstep.hip", "-O2"), environment=TIERS[tier]))


def test_those_races_show_when_shuffled_or_checked(rocm, hipcc):
    program = hipcc("lockstep.hip", "-O2")
    assert rocm.on_gpu(rocm.CDNA, program, flags=["--shuffle", 1]).returncode == 1
    checked = rocm.pumice("check", "--gpu", rocm.CDNA, "--", *rocm.ROCM, program)
    assert checked.returncode == 1
    assert " 0 failed" in checked.stdout
    for kernel in ("in_global", "in_lds", "at_once"):
        assert re.search(
            rf"race: store of 4 bytes at offset 0 .*\n.* in kernel {kernel}", checked.stderr
        )


def test_a_right_program_stays_right(rocm, hipcc):
    assert_passes(rocm.on_gpu(rocm.RDNA, hipcc("workgroups.hip", "-O3"), flags=["--shuffle", 1]))
