import os
import subprocess
import sys

import pytest

from pumice.semantics.ssa import Op
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.cpu.analysis.rewrites.rows import may_divide
from pumice.translate.requests import Assumptions
from tests.rocm import TIERS
from tests.translate.cpu.analysis import rows
from tests.translate.units import in_a_row, units

TARGETS = "gfx942", "gfx1100"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("tier", ["compiled", "stressed"])
def test_rows_and_columns_equal_numpys(target, tier):
    command = [sys.executable, rows.__file__, target]
    result = subprocess.run(command, env=os.environ | TIERS[tier], capture_output=True, text=True)
    assert result.stdout == "agreed\n", result.stderr


def plan_of(unit, failed=()):
    count = len(unit.blocks)
    counts = {"runs": (9,) * count, "partial": (0,) * count}
    assumed = Assumptions(frozenset(range(count)), failed=frozenset(failed), **counts)
    return Plan(unit, in_a_row(unit), assumed)


def gathers(bodies):
    nodes = (node for body in bodies.values() for node in body.evaluation.nodes())
    return sum(node.op is Op.LOAD and node.varying and not node.detail.affine for node in nodes)


@pytest.mark.parametrize("target", TARGETS)
def test_a_column_is_a_ramp_and_only_waves_in_two_rows_gather(target):
    names = [f"padded<{type}, {constant}>" for type, constant in rows.WAYS]
    padded = {k: v for k, v in units(rows.SOURCE, target, names).items() if "padded" in k}
    assert len(padded) == len(names)
    for name, unit in padded.items():
        assert gathers(plan_of(unit).bodies) == 0, name
        if "paddedIl" not in name and "224" not in name:  # branches; a wave32 within a row
            forms = [each.form for block in unit.blocks for each in block.instructions]
            plan = plan_of(unit, (n for n, form in enumerate(forms) if may_divide(form)))
            assert gathers(plan.bodies) == len(plan.loop_bodies) == 1, name
            assert gathers(plan.loop_bodies) == 0, name
