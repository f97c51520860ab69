import os
import subprocess
import sys

import pytest

from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.requests import Assumptions
from tests.rocm import TIERS
from tests.translate.cpu.lanes import rows
from tests.translate.units import in_a_row, units

TARGETS = {"gfx942": "wave 7, lane 5", "gfx1100": "wave 14, lane 5"}  # and where row 453 is


@pytest.mark.parametrize("tier", ["threaded", "compiled", "stressed"])
@pytest.mark.parametrize("target", TARGETS)
def test_lane_loops_give_what_lockstep_does(target, tier):
    command = [sys.executable, rows.__file__, target]
    result = subprocess.run(command, env=os.environ | TIERS[tier], capture_output=True, text=True)
    assert result.stdout == "agreed\n", result.stderr
    assert TARGETS[target] in result.stderr


def has_lane_loop(unit):
    blocks = frozenset(range(len(unit.blocks)))
    return bool(Plan(unit, in_a_row(unit), Assumptions(blocks, divergent=blocks)).lane_loops)


@pytest.mark.parametrize("target", TARGETS)
def test_lanes_take_turns_unless_they_vote_or_chase_pointers(target):
    kernels = units(rows.SOURCE, target).items()
    assert {name for name, unit in kernels if not has_lane_loop(unit)} == {"voting", "chasing"}


def test_a_hashed_address_is_not_followed_along_each_of_its_paths():
    source = f"""extern "C" __global__ void hashing(int *out, const int *x) {{
        int sum = 0;
    #pragma nounroll
        for (int k = 0, end = x[threadIdx.x]; k < end; k++) {{
            unsigned hash = k + threadIdx.x;
            {"hash ^= hash << 13; hash ^= hash >> 17; hash ^= hash << 5;" * 10}
            sum += x[hash];
        }}
        out[threadIdx.x] = sum;
    }}"""
    assert not has_lane_loop(units(source, "gfx942")["hashing"])
