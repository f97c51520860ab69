"""What the checker suspects, with no wave run. LLVM's code is the measure of what is enough."""

import re

import pytest

import pumice
from pumice.binary.code_object import CodeObject
from pumice.isa.instruction import Slot
from pumice.translate.checks import hazards, waits
from pumice.translate.checks.code import Code
from tests.conftest import PROGRAMS
from tests.long.checking.sweep import unit_of


def units(target, source):
    with pumice.Device(target) as gpu:
        code = CodeObject(gpu.compile(source, options=["-O2"]).code_object)
    return {name: unit_of(code, kernel) for name, kernel in code.kernels.items()}


def shortened(unit):
    """The unit's code, with each wait state that precedes an instruction taken out in turn."""
    for block in unit.blocks:
        whole = block.instructions
        for n, each in enumerate(whole):
            count, is_delay = each.operands[Slot.IMMEDIATE], each.form.name == "s_nop"
            # Before a load one only ends a clause, and at the end it guards the empty assembly.
            is_delay &= n + 1 < len(whole) and not re.search("load|endpgm", whole[n + 1].form.name)
            if is_delay or each.form.name == "s_waitcnt_depctr":
                operands = (*each.operands[: Slot.IMMEDIATE], count - 1, 0)
                rest = [each._replace(operands=operands)] * bool(is_delay and count)
                block.instructions = [*whole[:n], *rest, *whole[n + 1 :]]
                yield each.offset - unit.source.entry, Code(unit)
        block.instructions = whole


@pytest.mark.parametrize("target", ["gfx803", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100"])
def test_the_compilers_wait_states_are_just_enough(target):
    tried, spare = 0, []
    for name, unit in units(target, (PROGRAMS / "hazards.hip").read_text()).items():
        assert list(hazards.suspects(Code(unit))) == [], name
        assert not waits.Suspects(Code(unit)).early, name
        for offset, code in shortened(unit):
            tried += 1
            spare += [f"{name}+{offset:#x}"] * (not any(hazards.suspects(code)))
    assert tried
    assert spare == []


# Each uses v1 or s20 at its end.
WAITS = {
    "gfx803": [
        ("flat_load_dword v1, v[2:3]; flat_store_dword v[2:3], v4; s_waitcnt vmcnt(1)", False),
        ("ds_read_b32 v1, v2; s_waitcnt vmcnt(0)", True),
    ],
    "gfx90a": [
        ("global_load_dword v1, v[2:3], off; global_store_dword v[2:3], v4, off", True),
        ("ds_read_b32 v1, v2; ds_bpermute_b32 v3, v2, v2; s_waitcnt lgkmcnt(1)", False),
        ("ds_read_b32 v1, v2; s_load_dword s21, s[0:1], 0; s_waitcnt lgkmcnt(1)", True),
        ("s_load_dword s20, s[0:1], 0; s_load_dword s21, s[0:1], 0; s_waitcnt lgkmcnt(1)", True),
        ("s_memtime s[20:21]", True),
        ("global_load_dword v5, v[2:3], off; global_load_dword v5, v[6:7], off", False),
        ("global_load_dword v5, v[2:3], off; ds_read_b32 v5, v2", True),
        (
            "global_load_dword v1, v[2:3], off; .rept 63; global_load_dword v4, v[2:3], off; .endr",
            False,
        ),
    ],
    "gfx1030": [
        (
            "global_load_dword v1, v[2:3], off; global_store_dword v[2:3], v4, off; "
            "s_waitcnt vmcnt(1)",
            True,
        ),
        ("global_atomic_add v1, v[2:3], v4, off glc; s_waitcnt_vscnt null, 0", True),
        ("global_atomic_add v1, v[2:3], v4, off glc; s_waitcnt vmcnt(0)", False),
    ],
    "gfx1201": [
        ("s_load_b32 s20, s[0:1], 0; s_wait_dscnt 0", True),
        ("s_load_b32 s20, s[0:1], 0; s_wait_kmcnt 0", False),
        ("ds_load_b32 v1, v2; s_wait_loadcnt_dscnt 0x100", False),
        ("global_load_b32 v1, v[2:3], off; s_wait_loadcnt_dscnt 0x100", True),
    ],
}


@pytest.mark.parametrize("target", WAITS)
def test_a_wait_covers_what_its_counter_has_in_order(target):
    texts = (f"{text}; v_mul_f32 v8, s20, v1".replace("; ", r"\n") for text, _ in WAITS[target])
    source = "".join(
        f'extern "C" __global__ void k{n}() {{ asm volatile("{text}"); }}'
        for n, text in enumerate(texts)
    )
    found = units(target, source)
    for n, (text, is_early) in enumerate(WAITS[target]):
        assert bool(waits.Suspects(Code(found[f"k{n}"])).early) == is_early, text
