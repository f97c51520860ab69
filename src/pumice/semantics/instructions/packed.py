"""Packed maths, mixed precision and dot products: the VOP3P encoding and its short forms."""

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Kind, Slot
from pumice.semantics.instructions import floating as floating  # defines what is packed here
from pumice.semantics.instructions import integer as integer
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import LANEWISE, Lanewise, define, instruction
from pumice.semantics.values import F16, F32, I32, I64, U32, U64, Format, Value, halves, pair


def _element(wave: Operands, slot: Slot, format: Format, upper: bool) -> Value:
    """The half of a source that the lower or the upper operation takes."""
    modifiers = wave.modifiers
    if wave.form.encoding is Encoding.VOP3P:
        index = SOURCES.index(slot)
        high = bool((modifiers.op_sel_hi if upper else modifiers.op_sel) >> index & 1)
        negate = bool((modifiers.neg_hi if upper else modifiers.neg) >> index & 1)
        bits = wave.raw(slot, format)
    else:
        high, negate = upper, False
        bits = wave.read(slot, U32) if modifiers.dpp else wave.raw(slot, format)
    if high and format.bits == 16:
        bits >>= 16
    elif high:  # a 32-bit constant has no upper dword
        narrow = wave.form.kinds[slot] in (Kind.FLOAT, Kind.LITERAL)
        bits = wave.const(0) if narrow else wave.raw(slot, U64).high
    return wave.decode(bits, format, False, negate)


def _packed(wave: Operands, operation: Lanewise) -> None:
    def result(upper: bool) -> Value:
        sources = zip(operation.slots, operation.sources, strict=False)
        values = [_element(wave, slot, format, upper) for slot, format in sources]
        return wave.encode(operation.compute(wave, values), operation.result)

    wave.write_raw((halves if operation.result.bits == 16 else pair)(result(False), result(True)))


_PACKED = (
    "add_f16 mul_f16 fma_f16 fmac_f16 min_f16 max_f16 add_f32 mul_f32 fma_f32 add_i16 add_u16 "
    "sub_i16 sub_u16 mul_lo_u16 mad_i16 mad_u16 min_i16 min_u16 max_i16 max_u16 "
    "lshlrev_b16 lshrrev_b16 ashrrev_i16"
)
for name in _PACKED.split():
    define(f"v_pk_{name}", _packed, operation=LANEWISE[f"v_{name}"])


@instruction("v_pk_mov_b32")
def _packed_move(wave: Operands) -> None:
    wave.write_raw(pair(*(_element(wave, slot, U32, upper=False) for slot in SOURCES[:2])))


def _mixed_fma(wave: Operands, half: int | None) -> None:
    """op_sel_hi says that a source is a half, op_sel which one, and neg_hi stands for abs."""
    modifiers = wave.modifiers
    values = []
    for index, slot in enumerate(SOURCES):
        format = F16 if modifiers.op_sel_hi >> index & 1 else F32
        bits = wave.raw(slot, format)
        if format is F16 and modifiers.op_sel >> index & 1:
            bits >>= 16
        absolute, negate = (bool(each >> index & 1) for each in (modifiers.neg_hi, modifiers.neg))
        values.append(wave.decode(bits, format, absolute, negate))
    result = wave.arithmetic(F32).fma(*values)
    if half is None:
        wave.write(result, F32)
    else:
        bits = wave.encode(wave.arithmetic(F16).convert(result), F16)
        wave.write_raw(wave.insert(bits << half, half, 16))


define("v_fma_mix_f32", _mixed_fma, half=None)
define("v_fma_mixlo_f16", _mixed_fma, half=0)
define("v_fma_mixhi_f16", _mixed_fma, half=16)


def _half_dot(wave: Operands, accumulator: Slot) -> None:
    total = wave.read(accumulator, F32)
    for upper in (False, True):
        a, b = (_element(wave, slot, F16, upper) for slot in SOURCES[:2])
        total = a.fma(b, total)
    wave.write(total, F32)


def _integer_dot(wave: Operands, format: Format, width: int, accumulator: Slot) -> None:
    a, b, total = (wave.read(slot, format) for slot in (Slot.SRC0, Slot.SRC1, accumulator))
    exact = I64 if wave.modifiers.clamp else format
    total = total.to(exact)
    for at in range(0, 32, width):
        total += a.field(at, width).to(exact) * b.field(at, width).to(exact)
    wave.write((total.saturate(format) if wave.modifiers.clamp else total).to(format), format)


for suffix, accumulator in (("", Slot.SRC2), ("c", Slot.DST)):
    define(f"v_dot2{suffix}_f32_f16", _half_dot, accumulator=accumulator)
    for t in (I32, U32):
        for width in (4, 8, 16):
            name = f"v_dot{32 // width}{suffix}_{t.name}_{t.name[0]}{width}"
            define(name, _integer_dot, format=t, width=width, accumulator=accumulator)
