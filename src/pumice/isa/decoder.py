"""Machine code to instructions."""

import struct
from collections.abc import Callable

from pumice.isa import encodings
from pumice.isa.encodings import LAYOUTS, Encoding, Layout
from pumice.isa.instruction import (
    AGPR0,
    NULL,
    VCC,
    Dpp,
    Form,
    Instruction,
    Kind,
    Modifiers,
    Sdwa,
    Shuffle,
    Slot,
    signed,
)
from pumice.isa.opcodes import Opcode, opcode_table
from pumice.isa.targets import Generation, Target

UNKNOWN = Form("unknown", Encoding.UNKNOWN, (Kind.NONE,) * len(Slot), Modifiers())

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
_SHUFFLES = (
    (range(0x100), Shuffle.QUAD_PERM),
    (range(0x101, 0x110), Shuffle.ROW_SHL),
    (range(0x111, 0x120), Shuffle.ROW_SHR),
    (range(0x121, 0x130), Shuffle.ROW_ROR),
    (range(0x130, 0x131), Shuffle.WAVE_SHL),
    (range(0x134, 0x135), Shuffle.WAVE_ROL),
    (range(0x138, 0x139), Shuffle.WAVE_SHR),
    (range(0x13C, 0x13D), Shuffle.WAVE_ROR),
    (range(0x140, 0x141), Shuffle.ROW_MIRROR),
    (range(0x141, 0x142), Shuffle.ROW_HALF_MIRROR),
    (range(0x142, 0x143), Shuffle.ROW_BCAST15),
    (range(0x143, 0x144), Shuffle.ROW_BCAST31),
    (range(0x150, 0x160), Shuffle.ROW_SHARE),
    (range(0x160, 0x170), Shuffle.ROW_XMASK),
)
# Their 16-bit immediate says what the instruction does, so it belongs to the form.
_SELECTING = {"s_getreg_b32", "s_setreg_b32", "s_setreg_imm32_b32", "s_sendmsg", "s_trap"}
_FLAT_SEGMENT, _SCRATCH_SEGMENT = 0, 1
_NO_BASE = 0x7F


class _Parts:
    """An instruction while its encoding's rule fills it in."""

    def __init__(self, generation: Generation, layout: Layout, opcode: Opcode, word: int) -> None:
        self.generation = generation
        self.layout = layout
        self.opcode = opcode
        self.word = word
        self.size = layout.size
        self.kinds = [Kind.NONE] * len(Slot)
        self.operands = [0] * len(Slot)
        self.modifiers = Modifiers()

    def put(self, slot: Slot, kind: Kind, number: int) -> None:
        self.kinds[slot] = kind
        self.operands[slot] = number & 0xFFFFFFFF

    def source(self, slot: Slot, code: int) -> None:
        """An operand in the 9-bit code that all ALU encodings share."""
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
        else:
            self.put(slot, _SPECIAL_SOURCES.get(code, Kind.RESERVED), code)

    def vector_destination(self, code: int) -> None:
        if self.opcode.trait == "scalar":
            self.source(Slot.DST, code & 0x7F)
            self.source(Slot.SDST, code & 0x7F)
        else:
            self.put(Slot.DST, Kind.VGPR, code)


def _scalar_alu(parts: _Parts, fields: dict[str, int]) -> None:
    for name, slot in (("dst", Slot.DST), ("src0", Slot.SRC0), ("src1", Slot.SRC1)):
        if name in fields:
            parts.source(slot, fields[name])
    if "immediate" in fields:
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, signed(fields["immediate"], 16))
        if parts.opcode.name in _SELECTING:
            parts.modifiers = Modifiers(selector=fields["immediate"])


def _scalar_memory(parts: _Parts, fields: dict[str, int]) -> None:
    parts.source(Slot.DST, fields["data"])
    parts.source(Slot.BASE, fields["base"] * 2)
    if fields.get("has_offset", True):
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, signed(fields["offset"], 21))
    elif not fields["has_soffset"]:
        parts.source(Slot.EXTRA, fields["offset"] & 0x7F)
    if fields.get("has_soffset", True):
        parts.source(Slot.EXTRA, fields["soffset"])
    parts.modifiers = Modifiers(glc=bool(fields["glc"]))


def _short_vector_alu(parts: _Parts, fields: dict[str, int]) -> None:
    """VOP1, VOP2 and VOPC, with VCC filled in where VOP3 has a field."""
    parts.source(Slot.SDST, VCC)
    parts.source(Slot.SRC2, VCC)
    if "dst" in fields:
        parts.vector_destination(fields["dst"])
    if "src1" in fields:
        parts.put(Slot.SRC1, Kind.VGPR, fields["src1"])
    marker = fields["src0"]
    if marker == encodings.SDWA_MARKER:
        _sdwa(parts, fields)
    elif marker == encodings.DPP_MARKER:
        _dpp(parts)
    elif marker in (encodings.DPP8_MARKER, encodings.DPP8_FETCH_INACTIVE_MARKER):
        _dpp8(parts, fetch_inactive=marker == encodings.DPP8_FETCH_INACTIVE_MARKER)
    else:
        parts.source(Slot.SRC0, marker)


def _sdwa(parts: _Parts, first: dict[str, int]) -> None:
    fields = encodings.SDWA.unpack(parts.word)
    parts.size = 8
    parts.source(Slot.SRC0, fields["src0"] + (0 if fields["scalar0"] else 256))
    if fields["scalar1"] and "src1" in first:
        parts.source(Slot.SRC1, first["src1"])
    if parts.layout.encoding is Encoding.VOPC:
        if fields["has_sdst"]:
            parts.source(Slot.SDST, fields["sdst"])
        fields.update(dst_sel=6, dst_unused=0, clamp=0, omod=0)
    selects = fields["src0_sel"], fields["src1_sel"]
    parts.modifiers = Modifiers(
        abs=fields["abs"],
        neg=fields["neg"],
        clamp=bool(fields["clamp"]),
        omod=fields["omod"],
        sdwa=Sdwa(selects, fields["sext"], fields["dst_sel"], fields["dst_unused"]),
    )


def _dpp(parts: _Parts) -> None:
    fields = encodings.DPP.unpack(parts.word)
    parts.size = 8
    parts.put(Slot.SRC0, Kind.VGPR, fields["src0"])
    parts.put(Slot.IMMEDIATE, Kind.INTEGER, fields["control"])
    parts.put(Slot.EXTRA, Kind.INTEGER, fields["masks"])
    shuffle = next((s for codes, s in _SHUFFLES if fields["control"] in codes), Shuffle.RESERVED)
    dpp = Dpp(shuffle, bool(fields["bound_ctrl"]), bool(fields["fetch_inactive"]))
    parts.modifiers = Modifiers(abs=fields["abs"], neg=fields["neg"], dpp=dpp)


def _dpp8(parts: _Parts, fetch_inactive: bool) -> None:
    fields = encodings.DPP8.unpack(parts.word)
    parts.size = 8
    parts.put(Slot.SRC0, Kind.VGPR, fields["src0"])
    parts.put(Slot.IMMEDIATE, Kind.INTEGER, fields["control"])
    parts.put(Slot.EXTRA, Kind.INTEGER, 0xFF)
    parts.modifiers = Modifiers(dpp=Dpp(Shuffle.DPP8, True, fetch_inactive))


def _long_vector_alu(parts: _Parts, fields: dict[str, int]) -> None:
    """VOP3 and VOP3P."""
    parts.vector_destination(fields["dst"])
    for name, slot in (("src0", Slot.SRC0), ("src1", Slot.SRC1), ("src2", Slot.SRC2)):
        parts.source(slot, fields[name])
    if parts.opcode.trait == "carry":
        parts.source(Slot.SDST, fields["sdst"])
        fields.update(abs=0, op_sel=0)
    parts.modifiers = Modifiers(
        abs=fields.get("abs", 0),
        neg=fields["neg"],
        neg_hi=fields.get("neg_hi", 0),
        op_sel=fields["op_sel"],
        op_sel_hi=fields.get("op_sel_hi", 0),
        clamp=bool(fields["clamp"]),
        omod=fields.get("omod", 0),
    )


def _access(parts: _Parts, fields: dict[str, int], data: dict[Slot, str]) -> None:
    """What DS, FLAT and MUBUF have in common."""
    parts.put(Slot.SRC0, Kind.VGPR, fields["address"])
    parts.put(Slot.IMMEDIATE, Kind.INTEGER, fields["offset"])
    for slot, name in data.items():
        parts.put(slot, Kind.VGPR, fields[name] + AGPR0 * fields.get("acc", 0))
    parts.modifiers = Modifiers(
        glc=bool(fields.get("glc")),
        offen=bool(fields.get("offen")),
        idxen=bool(fields.get("idxen")),
        rare=next((flag for flag in ("gds", "lds", "tfe") if fields.get(flag)), ""),
    )


def _data_share(parts: _Parts, fields: dict[str, int]) -> None:
    _access(parts, fields, {Slot.DST: "dst", Slot.SRC1: "data0", Slot.SRC2: "data1"})


def _flat(parts: _Parts, fields: dict[str, int]) -> None:
    _access(parts, fields, {Slot.DST: "dst", Slot.SRC1: "data"})
    segment, base = fields["op"] >> 7, fields["base"]
    if segment == _FLAT_SEGMENT:
        return
    offset = signed(fields["offset"], parts.layout.fields.width("offset"))
    parts.put(Slot.IMMEDIATE, Kind.INTEGER, offset)
    if base != _NO_BASE:
        parts.source(Slot.BASE, base)
    # A scratch access has a VGPR address, an SGPR address or (on gfx10.3) neither, never both.
    vector_address = NULL if parts.generation >= Generation.GFX10 else _NO_BASE
    if segment == _SCRATCH_SEGMENT and base != vector_address:
        parts.put(Slot.SRC0, Kind.NONE, 0)


def _buffer(parts: _Parts, fields: dict[str, int]) -> None:
    _access(parts, fields, {Slot.DST: "data", Slot.SRC1: "data"})
    parts.source(Slot.BASE, fields["base"] * 4)
    parts.source(Slot.EXTRA, fields["soffset"])


def _image(parts: _Parts, fields: dict[str, int]) -> None:
    """Only the length: image instructions have no meaning in Pumice, so they stop the wave."""
    parts.size += 4 * fields.get("extra_dwords", 0)


_RULES: dict[Encoding, Callable[[_Parts, dict[str, int]], None]] = {
    Encoding.SOP1: _scalar_alu,
    Encoding.SOP2: _scalar_alu,
    Encoding.SOPC: _scalar_alu,
    Encoding.SOPK: _scalar_alu,
    Encoding.SOPP: _scalar_alu,
    Encoding.SMEM: _scalar_memory,
    Encoding.VOP1: _short_vector_alu,
    Encoding.VOP2: _short_vector_alu,
    Encoding.VOPC: _short_vector_alu,
    Encoding.VOP3: _long_vector_alu,
    Encoding.VOP3P: _long_vector_alu,
    Encoding.DS: _data_share,
    Encoding.FLAT: _flat,
    Encoding.MUBUF: _buffer,
    Encoding.MTBUF: _buffer,
    Encoding.MIMG: _image,
}


class Decoder:
    def __init__(self, target: Target) -> None:
        self._generation = target.generation
        self._opcodes = opcode_table(target.name)
        layouts = LAYOUTS[target.generation]
        self._layouts = [
            next((each for each in layouts if f"{top:09b}".startswith(each.prefix)), None)
            for top in range(512)
        ]

    def decode(self, code: bytes, offset: int) -> Instruction:
        """The instruction at `offset`. Bytes that are none come back as one `UNKNOWN` dword."""
        unknown = Instruction(offset, 4, UNKNOWN, (0,) * len(Slot))
        word = int.from_bytes(code[offset : offset + 8], "little")
        layout = self._layouts[word >> 23 & 0x1FF]
        if layout is None or offset < 0:
            return unknown
        fields = layout.fields.unpack(word)
        opcode = self._opcodes.get((layout.encoding, fields["op"]))
        if opcode is None:
            return unknown
        parts = _Parts(self._generation, layout, opcode, word)
        _RULES[layout.encoding](parts, fields)
        if opcode.trait == "literal":
            parts.put(Slot.SRC2, Kind.LITERAL, 0)
        if Kind.LITERAL in parts.kinds:
            start = offset + parts.size
            parts.size += 4
            for slot, kind in enumerate(parts.kinds):
                if kind is Kind.LITERAL:
                    parts.operands[slot] = int.from_bytes(code[start : start + 4], "little")
        if offset + parts.size > len(code):
            return unknown
        form = Form(opcode.name, layout.encoding, tuple(parts.kinds), parts.modifiers)
        return Instruction(offset, parts.size, form, tuple(parts.operands))
