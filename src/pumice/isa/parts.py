"""An instruction while it is being decoded, and the codes that its operands share."""

import struct
from typing import Any

from pumice.isa.encodings import Layout
from pumice.isa.instruction import M0, NULL, Kind, Modifiers, Slot
from pumice.isa.opcodes import Opcode
from pumice.isa.targets import Generation, Target

_INLINE_FLOATS = struct.unpack(
    "<9I", struct.pack("<9f", 0.5, -0.5, 1, -1, 2, -2, 4, -4, 0.15915494)
)
_SPECIAL_SOURCES = {
    235: Kind.SHARED_BASE,
    236: Kind.SHARED_LIMIT,
    237: Kind.PRIVATE_BASE,
    238: Kind.PRIVATE_LIMIT,
    251: Kind.VCCZ,
    252: Kind.EXECZ,
    253: Kind.SCC,
    255: Kind.LITERAL,
}
_SPECIAL_SOURCES_FROM_GFX125 = _SPECIAL_SOURCES | {
    230: Kind.FLAT_SCRATCH_BASE_LO,
    231: Kind.FLAT_SCRATCH_BASE_HI,
    254: Kind.LITERAL64,
}


class Parts:
    """An instruction while its encoding's rule fills it in."""

    def __init__(self, target: Target, layout: Layout, opcode: Opcode, word: int) -> None:
        self.target = target
        self.generation = target.generation
        self.layout = layout
        self.opcode = opcode
        self.word = word
        self.size = layout.size
        self.kinds = [Kind.NONE] * len(Slot)
        self.operands = [0] * len(Slot)
        self.modifiers = Modifiers()

    def next_dword(self) -> int:
        """Take one more dword into the instruction."""
        self.size += 4
        return self.word >> 8 * (self.size - 4) & 0xFFFFFFFF

    def modify(self, **changes: Any) -> None:
        self.modifiers = self.modifiers._replace(**changes)

    def put(self, slot: Slot, kind: Kind, number: int) -> None:
        self.kinds[slot] = kind
        self.operands[slot] = number & 0xFFFFFFFF

    def source(self, slot: Slot, code: int) -> None:
        """An operand in the 9-bit code that all ALU encodings share."""
        if code in (M0, NULL) and self.generation >= Generation.GFX11:
            code ^= M0 ^ NULL  # they have changed places
        if code >= 256:
            self.put(slot, Kind.VGPR, code - 256)
        elif code == NULL:
            self.put(slot, Kind.NONE, 0)
        elif code < 128:
            self.put(slot, Kind.SGPR, code)
        elif code <= 208:
            self.put(slot, Kind.INTEGER, code - 128 if code <= 192 else 192 - code)
        elif 240 <= code <= 248:
            self.put(slot, Kind.FLOAT, _INLINE_FLOATS[code - 240])
        elif self.generation >= Generation.GFX125:
            self.put(slot, _SPECIAL_SOURCES_FROM_GFX125.get(code, Kind.RESERVED), code)
        else:
            self.put(slot, _SPECIAL_SOURCES.get(code, Kind.RESERVED), code)

    def vector_destination(self, code: int) -> None:
        if self.opcode.trait == "scalar":
            self.source(Slot.DST, code & 0x7F)
            self.source(Slot.SDST, code & 0x7F)
        else:
            self.put(Slot.DST, Kind.VGPR, code)
