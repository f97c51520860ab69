"""Machine code as the assembly text that LLVM prints for it."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from pumice.isa import access_assembly, notation
from pumice.isa.decoder import UNKNOWN, Decoder
from pumice.isa.encodings import DUAL_ISSUE, WMMA_SCALES, Encoding
from pumice.isa.instruction import AGPR0, SECOND_OPERATION, Instruction, Kind, Shuffle, Slot, signed
from pumice.isa.opcodes import Opcode, opcode_table
from pumice.isa.statement import Statement
from pumice.isa.targets import Feature, Generation, Target

_SOURCES = (Slot.SRC0, Slot.SRC1, Slot.SRC2)
_SHORT = (Encoding.VOP1, Encoding.VOP2, Encoding.VOPC)
_CONSTANTS = (Kind.INTEGER, Kind.FLOAT, Kind.LITERAL, Kind.LITERAL64)
_READS_A_MASK = re.compile(r"cndmask|addc_|subb|_co_ci_")
_SELECTS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD", "RESERVED")
_UNUSED = ("PAD", "SEXT", "PRESERVE", "RESERVED")
_OUTPUT_MODIFIERS = ("", "mul:2", "mul:4", "div:2")
_FORMATS = ("FP8", "BF8", "FP6", "BF6", "FP4")
_SCALE_FORMATS = ("", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3", "3")
# The decoder does not give all the operands of graphics and ray tracing.
_NOT_SPELLED = ("v_interp", "image_bvh")
# These keep a part of their result, which counts as a third source.
_INSERTING = re.compile(r"v_cvt_(sr_[bf].8|scalef32_(sr_|pk_fp4_b?f(16|32)))")
_MOST_REMEMBERED = 200_000


class Line(NamedTuple):
    address: int
    code: bytes
    text: str
    target: int | None  # of a branch


def _with_literal(name: str, operands: list[str], literal: str) -> list[str]:
    """The constant of v_fmamk is a factor, and that of v_fmaak is added."""
    if not re.search(r"(mad|fma)[am]k", name):
        return operands
    place = 2 if "mk_" in name else 3
    return [*operands[:place], literal, *operands[place:]]


def _scalar(text: Statement) -> None:
    name, value = text.name, text.numbers[Slot.IMMEDIATE] & 0xFFFF
    operands = list(map(text.operand, text.widths))
    text.operands = _with_literal(name, operands, text.operand(Slot.SRC2))
    if text.encoding is Encoding.SOPP:
        text.operands = [notation.control_immediate(text.target, name, value)]
    elif name.startswith("s_setreg"):
        literal = signed(text.numbers[Slot.SRC2], 32)
        source = str(literal) if -16 <= literal <= 64 else text.operand(Slot.SRC2)
        source = text.operands[0] if text.operands else source
        text.operands = [notation.hardware_register(text.generation, value), source]
    elif name.startswith("s_getreg"):
        text.operands.append(notation.hardware_register(text.generation, value))
    elif text.encoding is Encoding.SOPK:
        text.operands.append(str(value) if re.search("call|fork|loop", name) else hex(value))
    elif name.startswith("s_sendmsg_rtn"):
        text.operands.append(notation.message(text.generation, text.modifiers.selector))
    elif name == "s_set_gpr_idx_on":
        text.operands.append(notation.register_indexing(text.word >> 8 & 255))


def _vector_operand(text: Statement, slot: Slot) -> str:
    modifiers, kind = text.modifiers, text.kinds[slot]
    index = _SOURCES.index(slot) if slot in _SOURCES else 3
    is_moved = text.name.startswith("v_accvgpr") and kind is Kind.VGPR
    if is_moved and ("write" if slot in _SOURCES else "read") not in text.name:
        return notation.operand(text.generation, kind, text.numbers[slot] | AGPR0, 32)
    written = text.operand(slot)
    if text.widths[slot] == 16 and kind is Kind.VGPR:
        written += (".l", ".h")[modifiers.op_sel >> index & 1]
    if slot not in _SOURCES or (text.encoding is Encoding.VOP3P and "_mix" not in text.name):
        return written
    if modifiers.sdwa and modifiers.sdwa.sext >> index & 1:
        return f"sext({written})"
    if (modifiers.abs | modifiers.neg_hi) >> index & 1:
        return "-" * (modifiers.neg >> index & 1) + f"|{written}|"
    if modifiers.neg >> index & 1:
        return _negated(written, kind)
    return written


def _negated(written: str, kind: Kind) -> str:
    return f"neg({written})" if kind in _CONSTANTS else f"-{written}"


def _truth_table(text: Statement, table: int) -> None:
    text.flag(f"bitop3:{table if table <= 10 else hex(table)}", table)


def _vector(text: Statement, wave_size: int, has_twin: bool) -> None:
    """An instruction has a twin if it has both a 32-bit and a 64-bit encoding."""
    modifiers, is_short = text.modifiers, text.encoding in _SHORT
    for slot in (Slot.SDST, *[Slot.SRC2] * bool(_READS_A_MASK.search(text.name))):
        if slot in text.widths:
            text.widths[slot] = wave_size
    if modifiers.matrix:
        _matrix(text)
        return
    if "wmma" in text.name and text.generation >= Generation.GFX125:
        _wide_wmma(text)
        return
    operands = [_vector_operand(text, slot) for slot in text.widths]
    text.operands = _with_literal(text.name, operands, text.operand(Slot.SRC2))
    if not operands:
        text.suffix = ""
    elif modifiers.sdwa:
        text.suffix = "_sdwa" * (
            text.encoding is not Encoding.VOPC or text.generation > Generation.GFX8
        )
    elif modifiers.dpp:
        text.suffix = "_dpp" * (text.encoding is not Encoding.VOPC) if is_short else "_e64_dpp"
    elif has_twin:
        text.suffix = "_e32" if is_short else "_e64"
    if not is_short:
        _selections(text)
    modifiers = text.modifiers
    text.flag("clamp", modifiers.clamp)
    text.flag(_OUTPUT_MODIFIERS[modifiers.omod], modifiers.omod)
    if sdwa := modifiers.sdwa:
        if text.encoding is not Encoding.VOPC:
            text.flag(f"dst_sel:{_SELECTS[sdwa.dst_select]}")
            text.flag(f"dst_unused:UNUSED_{_UNUSED[sdwa.dst_unused]}")
        for index, select in enumerate(sdwa.source_selects):
            text.flag(f"src{index}_sel:{_SELECTS[select]}", _SOURCES[index] in text.widths)
    if dpp := modifiers.dpp:
        masks = text.numbers[Slot.EXTRA]
        text.flag(notation.shuffle(text.target, dpp.shuffle, text.numbers[Slot.IMMEDIATE]))
        if dpp.shuffle is not Shuffle.DPP8:
            text.flags += [f"row_mask:{masks >> 4:#x}", f"bank_mask:{masks & 15:#x}"]
            text.flag("bound_ctrl:1", dpp.bound_ctrl)
        text.flag("fi:1", dpp.fetch_inactive)


def _selections(text: Statement) -> None:
    """Which halves a 64-bit instruction reads and writes."""
    modifiers, name = text.modifiers, text.name
    count = sum(slot in text.widths for slot in _SOURCES)
    if text.generation >= Generation.GFX12 and re.search(
        r"v_cvt_(sr_)?(f32_|f16_)?(bf|fp)8(_f32|_f16)?$|swmmac", name
    ):
        _byte_selection(text)
        modifiers = modifiers._replace(op_sel=0)
    elif name.startswith("v_cvt_scale_"):
        text.flag(f"scale_sel:{modifiers.op_sel}", modifiers.op_sel)
        return
    elif _INSERTING.match(name):
        count = 3
    elif "_swap_" in name:
        text.flag("bound_ctrl:1", modifiers.op_sel & 2)
        text.flag("fi:1", modifiers.op_sel & 1)
        return
    every = (1 << count) - 1
    if "bitop3" in name:
        table = modifiers.omod << 6 | modifiers.abs << 3 | modifiers.neg
        text.modifiers = modifiers._replace(omod=0, abs=0, neg=0)
        text.operands = [_vector_operand(text, slot) for slot in text.widths]
        _truth_table(text, table)
    if text.encoding is Encoding.VOP3:
        selected = modifiers.op_sel & every | (modifiers.op_sel >> 3) << count
        length = 2 if "permlane" in name else count + (Slot.DST in text.widths)
        is_shown = selected and name != "v_cndmask_b16"
        text.flag(f"op_sel:{notation.bit_list(selected, length)}", is_shown)
        return
    if name.startswith("v_accvgpr"):
        return
    is_mixed = "_mix" in name
    usual = {"op_sel": 0, "op_sel_hi": 0 if is_mixed else every, "neg_lo": 0, "neg_hi": 0}
    negations = () if is_mixed else (modifiers.neg, modifiers.neg_hi)
    values = modifiers.op_sel, modifiers.op_sel_hi, *negations
    for (flag, default), value in zip(usual.items(), values, strict=False):
        is_unused = flag == "op_sel_hi" and "mma" in name
        if value & every != default and not is_unused:
            text.flag(f"{flag}:{notation.bit_list(value, count)}")


def _byte_selection(text: Statement) -> None:
    """Other uses that gfx12 has for the bits of op_sel."""
    bits = text.modifiers.op_sel
    if "swmmac" in text.name:
        text.flag(f"index_key:{bits}", bits)
    else:
        byte = bits >> 2 if "_sr_" in text.name else (bits & 1) << 1 | bits >> 1 & 1
        text.flag(f"byte_sel:{byte}", byte)


def _matrix(text: Statement) -> None:
    matrix = text.modifiers.matrix
    assert matrix
    if text.name.endswith("f8f6f4"):  # whose formats set the widths of A and B
        for slot, format in ((Slot.SRC0, matrix.cbsz), (Slot.SRC1, matrix.blgp)):
            text.widths[slot] = 256 if format < 2 else 192 if format < 4 else 128
    text.operands = list(map(text.operand, text.widths))
    if "_scale_" in text.name:
        text.operands += [text.operand(Slot.BASE), text.operand(Slot.EXTRA)]
        if selected := text.modifiers.op_sel & 3:
            text.flag(f"op_sel:{notation.bit_list(selected, 3)}")
        text.flag(f"op_sel_hi:{notation.bit_list(text.modifiers.op_sel_hi & 3, 3)}")
    for name, value in matrix._asdict().items():
        if name == "blgp" and "f64" in text.name and Feature.CDNA3 in text.target.features:
            text.flag(f"neg:{notation.bit_list(value, 3)}", value)
        else:
            text.flag(f"{name}:{value}", value)


def _wide_wmma(text: Statement) -> None:
    modifiers, is_load = text.modifiers, "_ld_" in text.name
    has_formats = text.name.endswith("f8f6f4")
    for slot, letter, format in (
        (Slot.SRC0, "a", modifiers.op_sel),
        (Slot.SRC1, "b", modifiers.op_sel_hi),
    ):
        if has_formats:
            text.widths[slot] = 512 if format < 2 else 384 if format < 4 else 256
            shown = f"MATRIX_FMT_{_FORMATS[format]}" if format < len(_FORMATS) else format
            text.flag(f"matrix_{letter}_fmt:{shown}", format)
    text.operands = list(map(text.operand, text.widths))
    text.flag("index_key:1", "swmmac" in text.name and modifiers.op_sel & 1)
    first = WMMA_SCALES.unpack(text.word)  # of a pair of instructions, the load of the scales
    if modifiers.scales:
        bits = 64 if "scale16" in text.name else 32
        text.operands += [text.operand(Slot.BASE, bits), text.operand(Slot.EXTRA, bits)]
    for letter in "ab" * bool(modifiers.scales or is_load):
        text.flag(f"matrix_{letter}_scale:MATRIX_SCALE_ROW1", first[f"row_{letter}"])
    for letter in "ab" * bool(modifiers.scales or is_load):
        format = first[f"format_{letter}"]
        text.flag(f"matrix_{letter}_scale_fmt:{_SCALE_FORMATS[format]}", format)
    for letter in "ab" * bool(modifiers.scales or not text.name.endswith("f4")):
        text.flag(f"matrix_{letter}_reuse", first[f"reuse_{letter}"])
    for flag, value in () if is_load else (("neg_lo", modifiers.neg), ("neg_hi", modifiers.neg_hi)):
        text.flag(f"{flag}:{notation.bit_list(value, 3)}", value)
    text.flag("clamp", modifiers.clamp)


class Printer:
    def __init__(self, target: Target, wave_size: int) -> None:
        self._target = target
        self._wave_size = wave_size
        self._decoder = Decoder(target)
        table = opcode_table(target.name)
        self._opcodes = {(encoding, opcode.name): opcode for (encoding, _), opcode in table.items()}
        self._known: dict[bytes, tuple[Instruction, str]] = {}

    def lines(self, code: bytes, address: int = 0) -> Iterator[Line]:
        offset = 0
        while offset < len(code):
            instruction, text = self._at(code, offset)
            end = offset + instruction.size
            target = None
            if re.match(r"s_(c?branch(?!_g_|_join)|call)", text):
                target = instruction._replace(offset=address + offset).branch_target
            yield Line(address + offset, code[offset:end], text, target)
            offset = end

    def _at(self, code: bytes, offset: int) -> tuple[Instruction, str]:
        for size in (4, 8, 12):
            if known := self._known.get(code[offset : offset + size]):
                return known
        instruction = self._decoder.decode(code, offset)
        own = code[offset : instruction.end]
        if instruction.form is UNKNOWN:
            return instruction, f".long 0x{own[::-1].hex()}"
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        known = instruction, self._text(instruction, int.from_bytes(own, "little"))
        if "_ld_scale" not in instruction.form.name:  # whose bytes also start a longer one
            self._known[own] = known
        return known

    def _text(self, instruction: Instruction, word: int) -> str:
        name, encoding = instruction.form.name, instruction.form.encoding
        if encoding in DUAL_ISSUE:
            return self._dual(instruction)
        if name.startswith(_NOT_SPELLED) or instruction.form.modifiers.rare == "nsa":
            dwords = (
                hex(word >> 8 * start & 0xFFFFFFFF) for start in range(0, instruction.size, 4)
            )
            return f".long {', '.join(dwords)} ; {name}"
        opcode = (
            self._opcodes.get((encoding, name))
            or self._opcodes[encoding, re.sub("_scale(16)?_", "_", name)]
        )
        text = Statement(self._target, instruction, opcode, word)
        others = (Encoding.VOP3,) if encoding in _SHORT else _SHORT
        has_twin = any((each, name) in self._opcodes for each in others)
        _WRITERS.get(encoding, partial(_vector, wave_size=self._wave_size, has_twin=has_twin))(text)
        return str(text)

    def _dual(self, instruction: Instruction) -> str:
        form, halves = instruction.form, []
        negations = form.modifiers.neg, form.modifiers.neg_hi
        for name, slots, neg in zip(
            form.name.split(" :: "), ({}, SECOND_OPERATION), negations, strict=True
        ):
            text = Statement(self._target, instruction, Opcode(name, "-"), 0)
            operands = []
            for n, (slot, bits) in enumerate(self._opcodes[form.encoding, name].operands):
                slot = slots.get(slot, slot)
                written = text.operand(slot, bits)
                operands.append(
                    _negated(written, text.kinds[slot]) if neg << 1 >> n & 1 else written
                )
            _truth_table(text, form.modifiers.selector * ("bitop" in name))
            text.name = name
            literal = text.operand(slots.get(Slot.SRC2, Slot.SRC2))
            text.operands = _with_literal(name, operands, literal)
            halves.append(str(text))
        return " :: ".join(halves)


_WRITERS: dict[Encoding, Callable[[Statement], None]] = {
    **dict.fromkeys(
        (Encoding.SOP1, Encoding.SOP2, Encoding.SOPC, Encoding.SOPK, Encoding.SOPP), _scalar
    ),
    Encoding.SMEM: access_assembly.scalar,
    Encoding.DS: access_assembly.data_share,
    Encoding.FLAT: access_assembly.flat,
    Encoding.MUBUF: access_assembly.buffer,
    Encoding.MTBUF: access_assembly.buffer,
    Encoding.MIMG: access_assembly.image,
    Encoding.VSAMPLE: access_assembly.image,
    Encoding.TENSOR: access_assembly.tensor,
}
