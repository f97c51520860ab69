import os
import subprocess
import sys

import pytest

from pumice.binary.code_object import CodeObject
from pumice.compiler.build import Program, compile_program
from pumice.isa.targets import find_target
from pumice.semantics.ssa import Op
from pumice.translate.cpu.analysis.specialize import Plan
from pumice.translate.flow import Unit
from pumice.translate.requests import Assumptions, Machine, Source
from tests.rocm import TIERS
from tests.translate.cpu import fast_paths


@pytest.mark.parametrize(
    ("target", "tier", "cpu"),
    [
        ("gfx942", "threaded", ""),
        ("gfx942", "compiled", ""),
        ("gfx1100", "stressed", ""),
        ("gfx1100", "compiled", "x86-64-v2"),
    ],
)
def test_strides_wide_integers_and_quotients_equal_numpys(target, tier, cpu):
    environment = os.environ | TIERS[tier] | {"PUMICE_HOST_CPU": cpu}
    command = [sys.executable, fast_paths.__file__, target]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("agreed\n", "")


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_only_a_whole_division_becomes_the_hosts(target):
    names = *fast_paths.DIVISIONS, "nearly_divide<1>", "nearly_divide<2>"
    program = Program(fast_paths.SOURCE, find_target(target), "hip", (), {}, names)
    code = CodeObject(compile_program(program).code_object)

    def is_replaced(kernel):
        descriptor = kernel.descriptor
        text = code.segment_at(entry := kernel.address + descriptor.entry_offset)
        machine = Machine(target, descriptor.wave_size)
        unit = Unit(Source(machine, bytes(text.data), entry - text.address, descriptor.mode))
        plan = Plan(unit, (), Assumptions(seen=frozenset(range(len(unit.blocks)))))
        nodes = (node for body in plan.bodies.values() for node in body.evaluation.nodes())
        return not any(node.op is Op.FMA for node in nodes)

    replaced = {name: is_replaced(each) for name, each in code.kernels.items() if "divide" in name}
    assert len(replaced) == 4
    assert [name for name in replaced if not replaced[name]] == [
        name for name in replaced if "nearly_divideILi2" in name
    ]
