"""Machine code to instructions."""

from collections.abc import Callable

from pumice.isa import accesses, alu
from pumice.isa.encodings import LAYOUTS, Encoding
from pumice.isa.instruction import Form, Instruction, Kind, Modifiers, Slot
from pumice.isa.opcodes import opcode_table
from pumice.isa.parts import Parts
from pumice.isa.targets import Target

UNKNOWN = Form("unknown", Encoding.UNKNOWN, (Kind.NONE,) * len(Slot), Modifiers())
LONGEST_INSTRUCTION = 20
_NO_OPERANDS = (0,) * len(Slot)

_RULES: dict[Encoding, Callable[[Parts, dict[str, int]], None]] = {
    Encoding.SOP1: alu.scalar,
    Encoding.SOP2: alu.scalar,
    Encoding.SOPC: alu.scalar,
    Encoding.SOPK: alu.scalar,
    Encoding.SOPP: alu.scalar,
    Encoding.VOP1: alu.short_vector,
    Encoding.VOP2: alu.short_vector,
    Encoding.VOPC: alu.short_vector,
    Encoding.VOP3: alu.long_vector,
    Encoding.VOP3P: alu.long_vector,
    Encoding.VOPD: alu.dual,
    Encoding.VOPD3: alu.long_dual,
    Encoding.SMEM: accesses.scalar,
    Encoding.DS: accesses.data_share,
    Encoding.FLAT: accesses.flat,
    Encoding.MUBUF: accesses.buffer,
    Encoding.MTBUF: accesses.buffer,
    Encoding.MIMG: accesses.image,
    Encoding.VSAMPLE: accesses.image,
    Encoding.TENSOR: accesses.tensor,
}


def _literal(parts: Parts) -> None:
    """An instruction has one at most, however many of its operands name it."""
    kind = Kind.LITERAL64 if Kind.LITERAL64 in parts.kinds else Kind.LITERAL
    literal = parts.next_dword()
    for slot, each in zip(Slot, parts.kinds, strict=True):
        if each in (Kind.LITERAL, Kind.LITERAL64):
            parts.put(slot, kind, literal)
    if kind is Kind.LITERAL64:
        if parts.layout.size > 4:  # only the short encodings have room for it
            parts.modify(rare="lit64")
        parts.put(Slot.BASE, Kind.INTEGER, parts.next_dword())


class Decoder:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._opcodes = opcode_table(target.name)
        self._forms: dict[Form, Form] = {}  # as keys, equal ones are quicker if they are the same
        layouts = LAYOUTS[target.generation]
        self._layouts = [
            next((each for each in layouts if each.matches(top << 23)), None) for top in range(512)
        ]

    def decode(self, code: bytes, offset: int) -> Instruction:
        """The instruction at `offset`. Bytes that are none come back as one `UNKNOWN` dword."""
        unknown = Instruction(offset, 4, UNKNOWN, _NO_OPERANDS)
        word = int.from_bytes(code[offset : offset + LONGEST_INSTRUCTION], "little")
        layout = self._layouts[word >> 23 & 0x1FF]
        if layout is None or offset < 0:
            return unknown
        fields = layout.fields.unpack(word)
        opcode = self._opcodes.get((layout.encoding, fields["op"]))
        if opcode is None:
            return unknown
        parts = Parts(self._target, layout, opcode, word)
        _RULES[layout.encoding](parts, fields)
        if parts.opcode.trait.startswith("literal"):
            parts.put(Slot.SRC2, Kind(parts.opcode.trait), 0)
        if Kind.LITERAL in parts.kinds or Kind.LITERAL64 in parts.kinds:
            _literal(parts)
        if offset + parts.size > len(code) or parts.opcode.name == UNKNOWN.name:
            return unknown
        form = Form(parts.opcode.name, layout.encoding, tuple(parts.kinds), parts.modifiers)
        form = self._forms.setdefault(form, form)
        return Instruction(offset, parts.size, form, tuple(parts.operands))
