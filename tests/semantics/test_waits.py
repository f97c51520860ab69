"""What a wait waits for, as LLVM assembles it, and which counters an access raises."""

import pytest

from pumice.isa.decoder import Decoder
from pumice.isa.targets import find_target
from pumice.semantics.ssa import ACCESSES, Op, WaitCounter
from pumice.translate.requests import Machine
from pumice.translate.template import template
from tests.isa.listings import assemble


def decode(target, text):
    ((_, code),) = assemble(find_target(target), [text])
    instruction = Decoder(find_target(target)).decode(code, 0)
    return template(Machine(target, 64), instruction.form), instruction.operands


@pytest.mark.parametrize(
    ("target", "text", "counts"),
    [
        ("gfx803", "s_waitcnt vmcnt(9) lgkmcnt(2)", {"VM": 9, "LGKM": 2}),
        ("gfx90a", "s_waitcnt vmcnt(48)", {"VM": 48, "LGKM": 15}),
        ("gfx1030", "s_waitcnt vmcnt(17) lgkmcnt(33)", {"VM": 17, "LGKM": 33}),
        ("gfx1030", "s_waitcnt_vscnt null, 35", {"VS": 35}),
        ("gfx1100", "s_waitcnt vmcnt(34) lgkmcnt(37)", {"VM": 34, "LGKM": 37}),
        ("gfx1200", "s_wait_kmcnt 0", {"KM": 0}),
        ("gfx1200", "s_wait_storecnt_dscnt 0x203", {"VS": 2, "LGKM": 3}),
    ],
)
def test_a_wait_gives_a_count_for_each_counter(target, text, counts):
    effects, operands = decode(target, text)
    waits = effects.annotated(Op.WAIT, operands)
    assert {counter.name: count for counter, count in waits.items()} == counts
    assert effects.nodes == []


@pytest.mark.parametrize(
    ("target", "text", "counters"),
    [
        ("gfx90a", "global_store_dword v[0:1], v2, off", WaitCounter.VM),
        ("gfx90a", "flat_load_dword v2, v[0:1]", WaitCounter.VM | WaitCounter.LGKM),
        ("gfx1030", "s_load_dword s2, s[0:1], 0", WaitCounter.LGKM),
        ("gfx1030", "ds_write_b32 v0, v1", WaitCounter.LGKM),
        ("gfx1030", "global_atomic_add v[0:1], v2, off", WaitCounter.VS),
        ("gfx1030", "global_atomic_add v3, v[0:1], v2, off glc", WaitCounter.VM),
        ("gfx1030", "buffer_load_dword off, s[0:3], 0 lds", WaitCounter.VM),
        ("gfx1200", "s_load_b32 s2, s[0:1], 0", WaitCounter.KM),
        ("gfx1200", "flat_store_b32 v[0:1], v2", WaitCounter.VS | WaitCounter.LGKM),
    ],
)
def test_an_access_raises_the_counters_of_its_kind(target, text, counters):
    effects, _ = decode(target, text)
    assert {node.detail.counters for node in effects.nodes if node.op in ACCESSES} == {counters}
