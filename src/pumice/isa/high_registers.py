"""VGPRs beyond v255. An instruction has eight bits of each number, and MODE has two more."""

from pumice.isa.encodings import DUAL_ISSUE, Encoding
from pumice.isa.instruction import SECOND_OPERATION, Form, Instruction, Kind, Slot

# For src0, src1, src2 and the destination, as s_set_vgpr_msb has them. None is "not known".
Msbs = tuple[int | None, ...]
LOW_REGISTERS: Msbs = (0, 0, 0, 0)
_SRC0, _SRC1, _SRC2, _DST = range(4)


def unpack_msbs(bits: int) -> Msbs:
    return tuple(bits >> 2 * field & 3 for field in range(4))


def _fields(form: Form) -> dict[Slot, int]:
    """Which of the four each operand takes. A WMMA's scales take none."""
    if form.encoding is Encoding.MUBUF:
        return {Slot.SRC0: _SRC0, Slot.SRC1: _DST, Slot.DST: _DST}

    def of(name: str) -> dict[Slot, int]:
        second = _SRC2 if "fmamk" in name else _SRC1  # which has its constant in between
        return {Slot.SRC0: _SRC0, Slot.SRC1: second, Slot.SRC2: _SRC2, Slot.DST: _DST}

    first, _, second = form.name.partition(" :: ")
    if form.encoding not in DUAL_ISSUE:
        return of(first)
    return of(first) | {SECOND_OPERATION[slot]: field for slot, field in of(second).items()}


def with_msbs(instruction: Instruction, msbs: Msbs, used: set[int | None]) -> Instruction | None:
    """With whole numbers in the slots that it uses, or None if one of those is not known."""
    operands = list(instruction.operands)
    for slot, field in _fields(instruction.form).items():
        if slot in used and instruction.form.kinds[slot] is Kind.VGPR:
            if (high := msbs[field]) is None:
                return None
            operands[slot] += high << 8
    return instruction._replace(operands=tuple(operands))
