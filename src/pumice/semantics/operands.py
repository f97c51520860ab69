"""An instruction's operands, with every modifier applied on the way in and out."""

from collections.abc import Iterable
from functools import cached_property

from pumice.isa.instruction import M0, SECOND_OPERATION, VCC, Form, Kind, Slot
from pumice.isa.targets import Generation, Target
from pumice.semantics import dpp
from pumice.semantics.counters import counters_of
from pumice.semantics.mode import Arithmetic, from_half
from pumice.semantics.ssa import Access, Lanes, Op, Type
from pumice.semantics.state import FLAT_SCRATCH_APERTURE, PRIVATE_APERTURE, SHARED_APERTURE
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F16_BITS,
    F32,
    I32,
    I64,
    U32,
    U64,
    Format,
    Value,
    pair,
    select,
)
from pumice.semantics.wave import Wave

SOURCES = (Slot.SRC0, Slot.SRC1, Slot.SRC2)
_INDEXED = (*SOURCES, Slot.DST)
_APERTURES = {
    Kind.SHARED_BASE: SHARED_APERTURE,
    Kind.SHARED_LIMIT: SHARED_APERTURE | 0xFFFFFFFF,
    Kind.PRIVATE_BASE: PRIVATE_APERTURE,
    Kind.PRIVATE_LIMIT: PRIVATE_APERTURE | 0xFFFFFFFF,
    Kind.FLAT_SCRATCH_BASE_LO: FLAT_SCRATCH_APERTURE,
    Kind.FLAT_SCRATCH_BASE_HI: FLAT_SCRATCH_APERTURE >> 32,
}
_INVERSE_2PI = {16: 0x3118, 32: 0x3E22F983, 64: 0x3FC45F306DC9C882}
_SDWA_DWORD = 6
_SDWA_SIGN_EXTEND, _SDWA_PRESERVE = 1, 2


class UnsupportedError(Exception):
    """Pumice lacks this form of an instruction."""


def _sdwa_field(selector: int) -> tuple[int, int]:
    """The offset and width of what an SDWA select names."""
    if selector > _SDWA_DWORD:
        raise UnsupportedError
    return (8 * selector, 8) if selector < 4 else (16 * (selector - 4), 16)


class Operands(Wave):
    def __init__(self, target: Target, wave_size: int, form: Form, is_exact: bool = False) -> None:
        super().__init__(target, wave_size)
        self.is_exact = is_exact
        self.form = form
        self.modifiers = form.modifiers
        self._slots: dict[Slot, Slot] = {}

    def begin_second_operation(self) -> None:
        """Of a dual-issue instruction, which has its operands and negations in other places."""
        self._slots = slots = SECOND_OPERATION
        self.modifiers = self.modifiers._replace(neg=self.modifiers.neg_hi, neg_hi=0)
        kinds = tuple(self.form.kinds[slots.get(slot, slot)] for slot in Slot)
        self.form = self.form._replace(kinds=kinds)

    def operand(self, slot: Slot) -> Value:
        """The number in the instruction itself."""
        return self.make(Op.OPERAND, Type.I32, detail=self._slots.get(slot, slot))

    @property
    def immediate(self) -> Value:
        return self.operand(Slot.IMMEDIATE)

    def access(self, op: Op, access: Access, *args: Value) -> list[Value]:
        counters = counters_of(self.target.generation, self.form, op, access.space)
        return super().access(op, access._replace(counters=counters), *args)

    def arithmetic(self, format: Format, flushes: bool | None = None) -> Arithmetic:
        return Arithmetic(self, format, flushes)

    def _vector_number(self, slot: Slot) -> Value:
        if slot in _INDEXED and self.modifiers.indexed >> _INDEXED.index(slot) & 1:
            return self.relative(self.operand(slot), self.scalar(M0) & 0xFF)
        return self.operand(slot)

    def raw(self, slot: Slot, format: Format = U32, lanes: Lanes = Lanes.ACTIVE) -> Value:
        """An operand's one or two dwords, with no modifier. The format only shapes constants."""
        kind, number = self.form.kinds[slot], self.operand(slot)
        wide = format.bits == 64
        whole = U64 if wide else U32
        match kind:
            case Kind.VGPR:
                return self.vector(self._vector_number(slot), whole.bits, lanes)
            case Kind.SGPR:
                return self.scalar(number, whole.bits)
            case Kind.NONE:
                return self.const(0, whole)
            case Kind.INTEGER:
                return number.view(I32).to(whole)
            case Kind.FLOAT:
                return self._inline_float(number, format)
            case Kind.LITERAL if wide and format.floating:
                return pair(self.const(0), number)
            case Kind.LITERAL:
                return number.view(I32 if format is I64 else U32).to(whole)
            case Kind.LITERAL64:
                return pair(number, self.operand(Slot.BASE)) if wide else number
            case Kind.VCCZ:
                return self.scalar(VCC, self.wave_size).eq(0).to(whole)
            case Kind.EXECZ:
                return self.exec.eq(0).to(whole)
            case Kind.SCC:
                return self.scc.to(whole)
            case _ if kind in _APERTURES:
                return self.const(_APERTURES[kind], whole)
        raise UnsupportedError

    def registers(self, slot: Slot, count: int, lanes: Lanes = Lanes.ACTIVE) -> list[Value]:
        """The dwords of an operand that spans VGPRs."""
        if self.form.kinds[slot] is not Kind.VGPR:
            raise UnsupportedError
        return [self.vector(self.operand(slot) + n, 32, lanes) for n in range(count)]

    def set_registers(self, dwords: Iterable[Value], lanes: Lanes = Lanes.ACTIVE) -> None:
        for n, dword in enumerate(dwords):
            self.set_vector(self.operand(Slot.DST) + n, dword, lanes)

    def fetch(self, slot: Slot, format: Format = U32) -> Value:
        """A source's bits, from the lane that DPP names."""
        if slot is Slot.SRC0 and self.modifiers.dpp:
            return self._shuffled(self.raw(slot, format, Lanes.ALL))
        return self.raw(slot, format)

    def _inline_float(self, single: Value, format: Format) -> Value:
        """All inline floats but 1/(2 pi) are powers of two, so only the exponent's bias differs."""
        sign, exponent = single & 1 << 31, single.field(23, 8)
        if format.bits == 64:
            power = pair(self.const(0), sign | exponent + (1023 - 127) << 20)
        elif format in (F16, F16_BITS):
            power = sign >> 16 | exponent - (127 - 15) << 10
        else:  # on gfx1250, op_sel must pick a bfloat16 from the single's upper half
            is_narrowed = format is BF16_BITS and self.target.generation < Generation.GFX125
            return single >> 16 if is_narrowed else single
        return select(single.eq(_INVERSE_2PI[32]), _INVERSE_2PI[format.bits], power)

    def read(self, slot: Slot, format: Format, flush: bool = True, signals: bool = False) -> Value:
        """A source's value. `flush` is false for what treats a float as bits.

        A half's NaN comes as a quiet one, unless `signals` is set.
        """
        # An accumulator is read from DST, with the third source's abs and neg.
        index = SOURCES.index(slot) if slot in SOURCES else 2
        modifiers = self.modifiers
        bits = self.fetch(slot, format)
        if modifiers.sdwa and index < 2 and modifiers.sdwa.source_selects[index] != _SDWA_DWORD:
            bits = bits.view(I32 if modifiers.sdwa.sext >> index & 1 else U32)
            bits = bits.field(*_sdwa_field(modifiers.sdwa.source_selects[index]))
        elif format.bits == 16 and modifiers.op_sel >> _INDEXED.index(slot) & 1:
            bits = bits >> 16
        absolute, negate = (bool(each >> index & 1) for each in (modifiers.abs, modifiers.neg))
        return self.decode(bits, format, absolute, negate, flush, signals)

    def decode(
        self,
        bits: Value,
        format: Format,
        absolute: bool,
        negate: bool,
        flush: bool = True,
        signals: bool = False,
    ) -> Value:
        if format.floating:
            value = from_half(bits) if format is F16 else bits.view(format)
            if signals and format is F16:
                value = select(value.is_nan, (value.bits ^ (~bits & 0x200) << 13).view(F32), value)
            value = abs(value) if absolute else value
            value = -value if negate else value
            return self.arithmetic(format).input(value) if flush else value
        sign = 1 << format.bits - 1
        bits = (bits & ~(sign * absolute) ^ sign * negate).view(format)
        return bits.field(0, 16) if format.bits == 16 else bits

    def encode(self, value: Value, format: Format, flushes: bool | None = None) -> Value:
        if format.floating:
            fp = self.arithmetic(format, flushes)
            return fp.encode(value, self.modifiers.clamp, self.modifiers.omod)
        return value.bits & 0xFFFF if format.bits == 16 else value.bits

    def write(
        self,
        value: Value,
        format: Format,
        keeps_high_half: bool = False,
        flushes: bool | None = None,
    ) -> None:
        """The result. Before gfx10, most 16-bit instructions clear the upper half."""
        bits = self.encode(value, format, flushes)
        sdwa = self.modifiers.sdwa
        if sdwa and sdwa.dst_select != _SDWA_DWORD:
            offset, width = _sdwa_field(sdwa.dst_select)
            bits = bits.view(I32 if sdwa.dst_unused == _SDWA_SIGN_EXTEND else U32)
            bits = bits.field(0, width) << offset
            if sdwa.dst_unused == _SDWA_PRESERVE:
                bits = self.insert(bits, offset, width)
        elif format.bits == 16 and not sdwa and self.form.kinds[Slot.DST] is Kind.VGPR:
            if self.modifiers.op_sel & 8:
                bits = self.insert(bits << 16, 16, 16)
            elif self.target.generation >= (
                Generation.GFX9 if keeps_high_half else Generation.GFX10
            ):
                bits = self.insert(bits, 0, 16)
        self.write_raw(bits)

    def insert(self, placed: Value, offset: int, width: int) -> Value:
        """The destination, with one field replaced by bits that are already in place."""
        return self.raw(Slot.DST) & ~((1 << width) - 1 << offset) | placed.bits

    def load_half(self, bits: Value, at: int) -> None:
        """What a d16 load does. With ECC a register is written whole, and the rest is zero."""
        placed = (bits & 0xFFFF) << at
        self.write_raw(placed if self.target.sramecc else self.insert(placed, at, 16))

    def write_raw(self, bits: Value, slot: Slot = Slot.DST) -> None:
        kind = self.form.kinds[slot]
        if kind is Kind.VGPR:
            if self.modifiers.dpp:
                old = self.raw(slot, U64 if bits.width == 64 else U32)
                bits = select(self._dpp_writes, bits.bits, old)
            self.set_vector(self._vector_number(slot), bits)
        elif kind is Kind.SGPR and not bits.node.varying:
            self.set_scalar(self.operand(slot), bits)
        elif kind is not Kind.NONE:
            raise UnsupportedError

    def read_mask(self, slot: Slot) -> Value:
        return self.lane_bit(self.raw(slot, self.mask_format))

    def write_mask(self, condition: Value) -> None:
        self.write_raw(self.mask(condition), Slot.SDST)

    def mask(self, condition: Value) -> Value:
        return self.ballot(condition & self._dpp_writes if self.modifiers.dpp else condition)

    @cached_property
    def _dpp_source(self) -> tuple[Value, Value]:
        """The lane that each lane reads, and whether it has something to give."""
        assert self.modifiers.dpp
        if self.modifiers.dpp.shuffle not in dpp.SOURCES:
            raise UnsupportedError
        rule = dpp.SOURCES[self.modifiers.dpp.shuffle]
        source, exists = rule(self.lane, self.immediate, self.wave_size)
        source &= self.wave_size - 1
        valid = self.truth(True) if exists is None else exists
        return source, valid if self.modifiers.dpp.fetch_inactive else valid & self.exec.bit(source)

    def _shuffled(self, bits: Value) -> Value:
        source, valid = self._dpp_source
        dwords = [select(valid, dword.apply(Op.PERMUTE, source), 0) for dword in bits.dwords]
        return pair(*dwords) if len(dwords) == 2 else dwords[0]

    @cached_property
    def _dpp_writes(self) -> Value:
        assert self.modifiers.dpp
        masks = self.operand(Slot.EXTRA)
        enabled = masks.bit(4 + (self.lane >> 4)) & masks.bit(self.lane >> 2 & 3)
        return enabled if self.modifiers.dpp.bound_ctrl else enabled & self._dpp_source[1]
