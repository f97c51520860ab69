import os
import subprocess
import sys

import pytest

from pumice.semantics.ssa import Op, Scale
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.cpu.analysis.rewrites.clamps import may_clamp
from pumice.translate.cpu.analysis.rewrites.exponents import starts_quotient
from pumice.translate.requests import Assumptions
from tests.rocm import TIERS
from tests.translate.cpu import fast_paths
from tests.translate.units import in_a_row, units


@pytest.mark.parametrize(
    ("target", "tier", "cpu"),
    [
        ("gfx942", "threaded", ""),
        ("gfx942", "compiled", ""),
        ("gfx1100", "stressed", ""),
        ("gfx1100", "compiled", "x86-64-v2"),
        ("gfx942", "compiled", "x86-64-v3"),
    ],
)
def test_accesses_wide_numbers_and_quotients_equal_numpys(target, tier, cpu):
    environment = os.environ | TIERS[tier] | {"PUMICE_HOST_CPU": cpu}
    command = [sys.executable, fast_paths.__file__, target]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout == "agreed\n", result.stderr
    assert result.stderr.count("pumice:") == 5  # the faults that it ends with


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_only_a_whole_division_becomes_the_hosts(target):
    names = *fast_paths.DIVISIONS, "nearly_divide<1>", "nearly_divide<2>"
    kernels = units(fast_paths.SOURCE, target, names)

    def is_replaced(unit):
        plan = Plan(unit, (), Assumptions(seen=frozenset(range(len(unit.blocks)))))
        nodes = (node for body in plan.bodies.values() for node in body.evaluation.nodes())
        return not any(node.op is Op.FMA for node in nodes)

    replaced = {name: is_replaced(each) for name, each in kernels.items() if "divide" in name}
    assert len(replaced) == 4
    assert [name for name in replaced if not replaced[name]] == [
        name for name in replaced if "nearly_divideILi2" in name
    ]


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_a_quotient_needs_no_exponents_until_one_guard_has_failed(target):
    (unit,) = (x for name, x in units(fast_paths.SOURCE, target, []).items() if "of_parts" in name)
    forms = [each.form for block in unit.blocks for each in block.instructions]
    first = next(number for number, form in enumerate(forms) if starts_quotient(form))
    for failed, count in ([], 0), ([first], 2):
        assumed = Assumptions(frozenset(range(len(unit.blocks))), failed=frozenset(failed))
        nodes = Plan(unit, in_a_row(unit), assumed, 16).bodies[0].evaluation.nodes()
        assert sum(node.op is Op.LDEXP for node in nodes) == count


@pytest.mark.parametrize("target", ["gfx900", "gfx942", "gfx1100"])
@pytest.mark.parametrize("index", ["int", "unsigned"])
def test_a_gather_takes_the_index_in_the_place_of_an_address(target, index):
    kernels = units(fast_paths.SOURCE, target, [f"scaled<int, {index}>"])
    (unit,) = (unit for name, unit in kernels.items() if "scaled" in name)
    plan = Plan(unit, in_a_row(unit), Assumptions(frozenset(range(len(unit.blocks)))))
    nodes = [node for body in plan.bodies.values() for node in body.evaluation.nodes()]
    accesses = (node.detail for node in nodes if node.op in (Op.LOAD, Op.STORE))
    assert [each.scale for each in accesses if not each.affine] == 2 * [Scale(2, index == "int")]


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_an_index_stays_a_ramp_except_in_the_waves_at_an_edge(target):
    for name, unit in units(fast_paths.SOURCE, target, fast_paths.CLAMPED).items():
        forms = [each.form for block in unit.blocks for each in block.instructions]
        clamps = frozenset(number for number, form in enumerate(forms) if may_clamp(form))
        for failed in (frozenset(), clamps) if "clamped" in name else ():
            count = len(unit.blocks)
            assumed = Assumptions(frozenset(range(count)), runs=(9,) * count, partial=(0,) * count)
            plan = Plan(unit, in_a_row(unit), assumed._replace(failed=failed))
            bodies = *plan.loop_bodies.values(), plan.bodies[0]
            stores = (x for each in bodies for x in each.evaluation.nodes() if x.op is Op.STORE)
            are_ramps = [store.args[-1].op is Op.RAMP for store in stores]
            assert are_ramps == ([True, False] if failed else [True]), name
