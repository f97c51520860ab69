import os
import subprocess
import sys

import pytest

from pumice.semantics.ssa import Op
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.requests import Assumptions
from tests.rocm import TIERS
from tests.translate.cpu import loops
from tests.translate.units import units


@pytest.mark.parametrize("tier", ["compiled", "stressed"])
@pytest.mark.parametrize(("target", "wave"), [("gfx942", 5), ("gfx1100", 10)])
def test_loops_and_waves_that_take_turns_equal_numpys(target, wave, tier):
    command = [sys.executable, loops.__file__, target, tier]
    result = subprocess.run(command, env=os.environ | TIERS[tier], capture_output=True, text=True)
    assert result.stdout == "agreed\n", result.stderr
    assert f"workgroup (0, 0, 0), wave {wave}, lane 0" in result.stderr


@pytest.mark.parametrize(("trips", "rounds"), [(100, 4), (5, 2), (2, None)])
def test_a_loop_is_unrolled_as_far_as_most_waves_get(trips, rounds):
    unit = units(loops.SOURCE, "gfx1100")["filter"]
    (loop,) = (block.index for block in unit.blocks if block.index in block.successors)
    blocks = range(len(unit.blocks))
    runs = tuple(trips if index == loop else 1 for index in blocks)
    assumed = Assumptions(frozenset(blocks), runs=runs, partial=(0,) * len(blocks))
    bodies = Plan(unit, ((1, 2, 4, 8, 16),), assumed).loop_bodies.values()
    loads = [sum(node.op is Op.LOAD for node in body.evaluation.nodes()) for body in bodies]
    assert loads == ([2 * rounds] if rounds else [])
