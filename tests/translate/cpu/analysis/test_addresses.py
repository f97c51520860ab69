import os
import subprocess
import sys

import pytest

from pumice.semantics.ssa import ACCESSES, Op, Type, needed_by
from pumice.semantics.values import I32, Value, pair
from pumice.translate.cpu.analysis.addresses import AddressGraph
from pumice.translate.cpu.analysis.failures import Failures
from pumice.translate.cpu.analysis.plan import Plan
from pumice.translate.requests import Assumptions
from tests.conftest import PROGRAMS
from tests.rocm import TIERS
from tests.translate.units import in_a_row, units


@pytest.mark.parametrize("tier", TIERS)
def test_guards_on_addresses_hold_at_the_edges_of_memory(target, tier):
    command = [sys.executable, PROGRAMS / "scenes.py", "edges", target]
    result = subprocess.run(command, env=os.environ | TIERS[tier], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("agreed\n", "")


def nodes(unit, failed=()):
    blocks = frozenset(range(len(unit.blocks)))
    bodies = Plan(
        unit, in_a_row(unit), Assumptions(blocks, failed=frozenset(failed))
    ).bodies.values()
    return [node for body in bodies for node in body.evaluation.nodes()]


def accesses(unit, failed=()):
    return [node.detail for node in nodes(unit, failed) if node.op in ACCESSES]


def test_an_index_that_passes_through_zero_is_still_loaded_in_place(target):
    source = """extern "C" __global__ void shifted(int *out, const int *in, int by) {
        out[threadIdx.x] = in[(int)threadIdx.x - by];
    }"""
    unit = units(source, target)["shifted"]
    names = [each.form.name for block in unit.blocks for each in block.instructions]
    signs = [names.index("v_ashrrev_i32")]
    assert {each.in_place for each in accesses(unit, failed=signs)} == {True}


BUFFERED = """extern "C" __global__ void buffered(int *out, int *in, int size) {
    auto buffer = __builtin_amdgcn_make_buffer_rsrc(in, 0, size, 0x31027000);
    out[threadIdx.x] = __builtin_amdgcn_raw_buffer_load_b32(buffer, 4 * threadIdx.x, 0, 0);
}"""


def test_a_buffer_that_the_code_describes_is_not_taken_for_scratch(target):
    assert {each.space.name for each in accesses(units(BUFFERED, target)["buffered"])} == {"GLOBAL"}


def test_lanes_are_held_against_a_buffers_end_only_once_a_wave_has_met_it(target):
    unit = units(BUFFERED, target)["buffered"]
    for failed, compares in ((), False), ([Failures(unit, frozenset()).range_site], True):
        assert any(x.op is Op.ICMP and x.varying for x in nodes(unit, failed)) == compares
        assert {each.in_place for each in accesses(unit, failed)} == {True}


@pytest.mark.parametrize("is_sign", [True, False])
def test_a_low_half_is_not_joined_with_another_ramps_high_half(is_sign):
    """The two have one base and one reach, and so one guard, but they carry in different lanes."""
    graph, type = AddressGraph(32), Type.I32 if is_sign else Type.I64
    graph.guard_site, base = 0, graph.intern(Op.OPERAND, type, (), 0)
    orders = (1, 2, 4, 8, 16), (2, 1, 4, 8, 16)
    ramps = [Value(graph, graph.ramp(base, [graph.const(type, n) for n in x])) for x in orders]
    highs = [each.view(I32) >> 31 if is_sign else each.high for each in ramps]
    joined = pair(ramps[0] if is_sign else ramps[0].low, highs[1])
    assert highs[1].node in needed_by([joined.node])
