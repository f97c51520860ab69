"""Every operand that LLVM lets name half a register: the high half works as the low one does."""

import numpy as np
import pytest

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Slot
from pumice.isa.opcodes import opcode_table
from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
# The operands are in v1 to v4, and with their halves swapped in v11 to v14.
REGISTERS = {Slot.SRC0: 1, Slot.SRC1: 2, Slot.SRC2: 3, Slot.DST: 4}
SWAPPED, RESULTS = 10, 20


def swapped(dwords):
    return dwords << 16 | dwords >> 16


def text(opcode, suffix, run, high):
    """Each run has two registers of its own, for a result that starts as the destination was."""
    result = RESULTS + 2 * run
    operands = []
    for slot, bits in opcode.operands:
        if slot is Slot.SDST or (slot, opcode.name) == (Slot.SRC2, "v_cndmask_b16"):
            operands.append("vcc_lo" if slot is Slot.SDST else "s24")
            continue
        number = result if slot is Slot.DST else REGISTERS[slot] + SWAPPED * (slot is high)
        half = ".h" if slot is high else ".l"
        operands.append(
            {16: f"v{number}{half}", 32: f"v{number}", 64: f"v[{number}:{number + 1}]"}[bits]
        )
    if opcode.trait == "literal":
        operands.insert(2 if "fmamk" in opcode.name else 3, "0x4123")
        suffix = ""
    control = " row_xmask:5" * suffix.endswith("dpp")
    lines = [f"{opcode.name}{suffix} {', '.join(operands)}{control}"]
    if opcode.name.startswith("v_cmpx"):
        lines += ["s_mov_b32 vcc_lo, exec_lo", "s_mov_b32 exec_lo, -1"]
    if opcode.name.startswith("v_cmp"):
        lines += [f"v_mov_b32 v{result}, vcc_lo"]
    return "; ".join(lines)


def add(target, opcode, suffix):
    halves = [slot for slot, bits in opcode.operands if bits == 16]
    runs = list(enumerate([None, *halves]))

    def prepare(state, random):
        state.v[1:3, ::4] &= 0xFFFF0000  # so that some low halves are equal
        state.v[SWAPPED + 1 : SWAPPED + 5] = swapped(state.v[1:5])
        for run, high in runs:
            state.v[RESULTS + 2 * run] = state.v[4 + SWAPPED * (high is Slot.DST)]
            state.v[RESULTS + 2 * run + 1] = 0

    def compare(before, after):
        low = after.v[RESULTS : RESULTS + 2]
        assert (low[0] != before.v[RESULTS]).any()
        if Slot.DST in halves:
            np.testing.assert_array_equal(low[0] >> 16, before.v[RESULTS] >> 16)
        for run, high in runs[1:]:
            result = after.v[RESULTS + 2 * run :][:2]
            result = swapped(result) if high is Slot.DST else result
            np.testing.assert_array_equal(result, low, high.name)

    SNIPPETS.add(target, "; ".join(text(opcode, suffix, *run) for run in runs), compare, prepare)


seen = set()
for target in ("gfx1100", "gfx1200"):
    for (encoding, _), opcode in opcode_table(target).items():
        if (
            "/16" in opcode.signature
            and opcode.name != "v_swap_b16"
            and (encoding, opcode) not in seen
        ):
            seen.add((encoding, opcode))
            is_long = encoding is Encoding.VOP3
            add(target, opcode, "_e64" if is_long else "_e32")
            if opcode.name in ("v_add_f16", "v_cvt_f32_f16", "v_cmp_class_f16", "v_alignbit_b32"):
                add(target, opcode, "_e64_dpp" if is_long else "_dpp")


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_high_half_works_as_a_low_one_does(snippet):
    snippet.expect(*SNIPPETS.run(snippet))
