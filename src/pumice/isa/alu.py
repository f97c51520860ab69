"""Decoding the operands and modifiers of scalar and vector arithmetic."""

from pumice.isa import encodings
from pumice.isa.encodings import Encoding
from pumice.isa.instruction import (
    AGPR0,
    SECOND_OPERATION,
    VCC,
    Dpp,
    Kind,
    Matrix,
    Scales,
    Sdwa,
    Shuffle,
    Slot,
    signed,
)
from pumice.isa.opcodes import Opcode, opcode_table
from pumice.isa.parts import Parts
from pumice.isa.targets import Feature, Generation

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
_SELECTING |= {"s_barrier_wait"}
_SOURCES = {"src0": Slot.SRC0, "src1": Slot.SRC1, "src2": Slot.SRC2}
_OP_SEL_BITS = {Slot.SRC0: 1, Slot.SRC1: 2, Slot.DST: 8}
_HIGH_HALF = 0x80


def scalar(parts: Parts, fields: dict[str, int]) -> None:
    name = parts.opcode.name
    if name.startswith("s_sendmsg_rtn"):
        parts.modify(selector=fields.pop("src0"))
    for field, slot in (("dst", Slot.DST), *_SOURCES.items()):
        if field in fields:
            parts.source(slot, fields[field])
    if name.startswith("s_barrier_signal") and parts.kinds[Slot.SRC0] is Kind.INTEGER:
        parts.modify(selector=parts.operands[Slot.SRC0] & 0xFFFF)
    if "immediate" in fields:
        parts.put(Slot.IMMEDIATE, Kind.INTEGER, signed(fields["immediate"], 16))
        if name in _SELECTING:
            parts.modify(selector=fields["immediate"])


def short_vector(parts: Parts, fields: dict[str, int]) -> None:
    """VOP1, VOP2 and VOPC, with VCC filled in where VOP3 has a field."""
    parts.source(Slot.SDST, VCC)
    parts.source(Slot.SRC2, VCC)
    if "dst" in fields:
        parts.vector_destination(fields["dst"])
    if "src1" in fields:
        parts.put(Slot.SRC1, Kind.VGPR, fields["src1"])
    if fields["src0"] == encodings.SDWA_MARKER and parts.generation < Generation.GFX11:
        _sdwa(parts, fields)
    elif dpp := _first_source(parts, fields["src0"]):
        parts.modify(abs=dpp.get("abs", 0), neg=dpp.get("neg", 0))
    # The top bit of a 16-bit register's number picks the half, as op_sel does in VOP3.
    for slot, bits in parts.opcode.operands:
        if bits == 16 and parts.kinds[slot] is Kind.VGPR and parts.operands[slot] & _HIGH_HALF:
            parts.operands[slot] -= _HIGH_HALF
            parts.modify(op_sel=parts.modifiers.op_sel | _OP_SEL_BITS[slot])


def _sdwa(parts: Parts, first: dict[str, int]) -> None:
    fields = encodings.SDWA.unpack(parts.next_dword())
    parts.source(Slot.SRC0, fields["src0"] + (0 if fields["scalar0"] else 256))
    if fields["scalar1"] and "src1" in first:
        parts.source(Slot.SRC1, first["src1"])
    if parts.layout.encoding is Encoding.VOPC:
        if fields["has_sdst"]:
            parts.source(Slot.SDST, fields["sdst"])
        fields.update(dst_sel=6, dst_unused=0, clamp=0, omod=0)
    selects = fields["src0_sel"], fields["src1_sel"]
    parts.modify(
        abs=fields["abs"],
        neg=fields["neg"],
        clamp=bool(fields["clamp"]),
        omod=fields["omod"],
        sdwa=Sdwa(selects, fields["sext"], fields["dst_sel"], fields["dst_unused"]),
    )


def _first_source(parts: Parts, code: int) -> dict[str, int]:
    """Decode src0, which may announce a DPP dword, and give that dword's fields."""
    if code == encodings.DPP_MARKER:
        fields = encodings.DPP.unpack(parts.next_dword())
        control = fields["control"]
        shuffle = next((each for codes, each in _SHUFFLES if control in codes), Shuffle.RESERVED)
        dpp = Dpp(shuffle, bool(fields["bound_ctrl"]), bool(fields["fetch_inactive"]))
    elif code in (encodings.DPP8_MARKER, encodings.DPP8_FETCH_INACTIVE_MARKER):
        fields = encodings.DPP8.unpack(parts.next_dword())
        dpp = Dpp(Shuffle.DPP8, True, code == encodings.DPP8_FETCH_INACTIVE_MARKER)
    else:
        parts.source(Slot.SRC0, code)
        return {}
    parts.put(Slot.SRC0, Kind.VGPR, fields["src0"])
    parts.put(Slot.IMMEDIATE, Kind.INTEGER, fields["control"])
    parts.put(Slot.EXTRA, Kind.INTEGER, fields.get("masks", 0xFF))
    parts.modify(dpp=dpp)
    return fields


def long_vector(parts: Parts, fields: dict[str, int]) -> None:
    """VOP3 and VOP3P."""
    parts.vector_destination(fields["dst"])
    for field, slot in _SOURCES.items():
        parts.source(slot, fields[field])
    if parts.opcode.name.startswith(("v_mfma_f", "v_mfma_i", "v_smfmac")):
        _matrix(parts, parts.word)
        return
    if parts.generation >= Generation.GFX11:
        _first_source(parts, fields["src0"])
    if parts.opcode.trait == "carry":
        parts.source(Slot.SDST, fields["sdst"])
        fields.update(abs=0, op_sel=0)
    masks = ("abs", "neg", "neg_hi", "op_sel", "op_sel_hi", "omod")
    parts.modify(clamp=bool(fields["clamp"]), **{name: fields.get(name, 0) for name in masks})
    if parts.opcode.name == "v_mfma_ld_scale_b32":
        _scaled_matrix(parts, fields)
    elif parts.opcode.name.startswith("v_wmma_ld_scale"):
        _scaled_wmma(parts, fields)


def _matrix(parts: Parts, word: int) -> None:
    fields = encodings.MATRIX.unpack(word)
    accumulates = fields["acc_cd"] or Feature.CDNA2 not in parts.target.features
    in_agprs = {
        Slot.SRC0: fields["acc"] & 1,
        Slot.SRC1: fields["acc"] & 2,
        Slot.SRC2: accumulates and "smfmac" not in parts.opcode.name,  # where it holds indices
        Slot.DST: accumulates,
    }
    for slot, is_agpr in in_agprs.items():
        if is_agpr and parts.kinds[slot] is Kind.VGPR:
            parts.operands[slot] += AGPR0
    parts.modify(matrix=Matrix(fields["cbsz"], fields["abid"], fields["blgp"]))


def _join_product(parts: Parts, scales: dict[str, int]) -> dict[str, int]:
    """The load of two scales and the product after it are one instruction. This gives the
    product's fields, or none if something else follows."""
    word = parts.word >> 64
    fields = parts.layout.fields.unpack(word)
    opcode = opcode_table(parts.target.name).get((Encoding.VOP3P, fields["op"]))
    if not (parts.layout.matches(word) and opcode and opcode.name.endswith("f4")):
        return {}
    parts.size += 8
    scale = "_scale16" if "scale16" in parts.opcode.name else "_scale"
    parts.opcode = opcode._replace(name=opcode.name.replace("ma_", f"ma{scale}_"))
    parts.source(Slot.BASE, scales["src0"])
    parts.source(Slot.EXTRA, scales["src1"])
    parts.vector_destination(fields["dst"])
    for field, slot in _SOURCES.items():
        parts.source(slot, fields[field])
    return fields


def _scaled_matrix(parts: Parts, scales: dict[str, int]) -> None:
    if _join_product(parts, scales):
        _matrix(parts, parts.word >> 64)


def _scaled_wmma(parts: Parts, scales: dict[str, int]) -> None:
    if fields := _join_product(parts, scales):
        how = encodings.WMMA_SCALES.unpack(parts.word)
        parts.modify(
            scales=Scales((how["format_a"], how["format_b"]), (how["row_a"], how["row_b"])),
            **{name: fields[name] for name in ("neg", "neg_hi", "op_sel", "op_sel_hi")},
        )


def dual(parts: Parts, fields: dict[str, int]) -> None:
    """Two operations of VOP2, whose destinations are an even and an odd register."""
    fields["dst_y"] = fields["dst_y"] << 1 | ~fields["dst"] & 1
    _two_operations(parts, fields)


def long_dual(parts: Parts, fields: dict[str, int]) -> None:
    """`neg_hi` negates the second operation's sources, and `selector` is its truth table."""
    _two_operations(parts, fields)
    parts.modify(neg=fields["neg"], neg_hi=fields["neg_y"])
    if parts.opcode.name.endswith("bitop2_b32"):
        parts.modify(selector=fields["src2_y"])


def _two_operations(parts: Parts, fields: dict[str, int]) -> None:
    first = parts.opcode
    second = opcode_table(parts.target.name).get((parts.layout.encoding, fields["op_y"]))
    if second is None:
        parts.opcode = Opcode("unknown", "-")
        return
    for opcode, suffix, slots in ((first, "", {}), (second, "_y", SECOND_OPERATION)):
        dst, src0, src1, src2 = (slots.get(slot, slot) for slot in SECOND_OPERATION)
        parts.put(dst, Kind.VGPR, fields[f"dst{suffix}"])
        parts.source(src0, fields[f"src0{suffix}"])
        parts.put(src1, Kind.VGPR, fields[f"src1{suffix}"])
        if opcode.trait == "literal":
            parts.put(src2, Kind.LITERAL, 0)
        elif "_fma_" in opcode.name:
            parts.put(src2, Kind.VGPR, fields[f"src2{suffix}"])
        else:
            parts.source(
                src2, fields.get(f"src2{suffix}", VCC) if "cndmask" in opcode.name else VCC
            )
    parts.opcode = Opcode(f"{first.name} :: {second.name}", "-")
