"""Packed maths, mixed precision and dot products: the VOP3P encoding and its short forms."""

from itertools import product

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Kind, Slot
from pumice.semantics.instructions import floating as floating  # defines what is packed here
from pumice.semantics.instructions import integer as integer
from pumice.semantics.minifloats import BFLOAT, minifloat
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import LANEWISE, Lanewise, define, instruction
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F32,
    I32,
    I64,
    U16,
    U32,
    U64,
    Format,
    Value,
    halves,
    pair,
    unpack,
)


def _element(wave: Operands, slot: Slot, format: Format, upper: bool) -> Value:
    """The half of a source that the lower or the upper operation takes."""
    modifiers, index = wave.modifiers, SOURCES.index(slot) if slot in SOURCES else 2
    absolute, negate = (bool(each >> index & 1) for each in (modifiers.abs, modifiers.neg))
    high = upper
    if wave.form.encoding is Encoding.VOP3P:
        high = bool((modifiers.op_sel_hi if upper else modifiers.op_sel) >> index & 1)
        negate = bool((modifiers.neg_hi if upper else modifiers.neg) >> index & 1)
    bits = wave.fetch(slot, format)
    if high and format.bits == 16:
        bits >>= 16
    elif high:  # a 32-bit constant has no upper dword
        narrow = wave.form.kinds[slot] in (Kind.FLOAT, Kind.LITERAL)
        bits = wave.const(0) if narrow else wave.raw(slot, U64).high
    return wave.decode(bits, format, absolute, negate)


def _packed(wave: Operands, operation: Lanewise) -> None:
    def result(upper: bool) -> Value:
        sources = zip(operation.slots, operation.sources, strict=False)
        values = [_element(wave, slot, format, upper) for slot, format in sources]
        return wave.encode(operation.compute(wave, values), operation.result)

    wave.write_raw((halves if operation.result.bits == 16 else pair)(result(False), result(True)))


_PACKED = (
    "add_f16 mul_f16 fma_f16 fmac_f16 min_f16 max_f16 add_f32 mul_f32 fma_f32 add_i16 add_u16 "
    "sub_i16 sub_u16 mul_lo_u16 mad_i16 mad_u16 min_i16 min_u16 max_i16 max_u16 "
    "lshlrev_b16 lshrrev_b16 ashrrev_i16 minimum_f16 maximum_f16 minimum3_f16 maximum3_f16"
)
for name in _PACKED.split():
    define(f"v_pk_{name}", _packed, operation=LANEWISE[f"v_{name}"])


@instruction("v_pk_mov_b32")
def _packed_move(wave: Operands) -> None:
    wave.write_raw(pair(*(_element(wave, slot, U32, upper=False) for slot in SOURCES[:2])))


def _mixed(wave: Operands, operation: Lanewise, half: int | None) -> None:
    """op_sel_hi says that a source is a half, op_sel which one, and neg_hi stands for abs."""
    modifiers = wave.modifiers
    values = []
    for index, slot in enumerate(SOURCES):
        format = F16 if modifiers.op_sel_hi >> index & 1 else F32
        bits = wave.fetch(slot, format)
        if format is F16 and modifiers.op_sel >> index & 1:
            bits >>= 16
        absolute, negate = (bool(each >> index & 1) for each in (modifiers.neg_hi, modifiers.neg))
        values.append(wave.decode(bits, format, absolute, negate))
    result = operation.compute(wave, values)
    if half is None:
        wave.write(result, F32)
    else:
        bits = wave.encode(wave.arithmetic(F16).convert(result), F16)
        wave.write_raw(wave.insert(bits << half, half, 16))


for name in ("fma", "mad"):
    for suffix, half in (("_f32", None), ("lo_f16", 0), ("hi_f16", 16)):
        define(f"v_{name}_mix{suffix}", _mixed, operation=LANEWISE[f"v_{name}_f32"], half=half)


def _factor(wave: Operands, slot: Slot, name: str, upper: bool) -> Value:
    if name == "f16":
        return _element(wave, slot, F16, upper)
    return BFLOAT.decode(_element(wave, slot, BF16_BITS, upper))


def _float_dot(wave: Operands, result: str, source: str, accumulator: Slot) -> None:
    if result == "bf16":
        total = BFLOAT.decode(wave.read(accumulator, BF16_BITS))
    else:
        total = wave.read(accumulator, F32 if result == "f32" else F16)
    for upper in (False, True):
        a, b = (_factor(wave, slot, source, upper) for slot in SOURCES[:2])
        total = a.fma(b, total)
    if result == "bf16":
        wave.write(BFLOAT.encode(total), U16)
    else:
        wave.write(total, F32 if result == "f32" else F16)


def _byte_dot(wave: Operands, names: tuple[str, str]) -> None:
    total = wave.decode(wave.raw(Slot.SRC2), F32, wave.modifiers.neg_hi > 3, wave.modifiers.neg > 3)
    factors = (
        map(minifloat(wave.target, name).decode, unpack([wave.fetch(slot)], 8))
        for slot, name in zip(SOURCES, names, strict=False)
    )
    for a, b in zip(*factors, strict=True):
        total = a.fma(b, total)
    wave.write(total, F32)


def _integer_dot(wave: Operands, format: Format, width: int, accumulator: Slot) -> None:
    a, b, total = (wave.fetch(slot).view(format) for slot in (Slot.SRC0, Slot.SRC1, accumulator))
    if "_iu" in wave.form.name:  # `neg` says which factors have a sign
        a, b = (
            each.view(I32 if wave.modifiers.neg >> n & 1 else U32) for n, each in enumerate((a, b))
        )
    exact = I64 if wave.modifiers.clamp else format
    total = total.to(exact)
    for at in range(0, 32, width):
        total += a.field(at, width).to(exact) * b.field(at, width).to(exact)
    wave.write((total.saturate(format) if wave.modifiers.clamp else total).to(format), format)


for suffix, accumulator in (("", Slot.SRC2), ("c", Slot.DST)):
    for source in ("f16", "bf16"):
        for result in ("f32", source):
            name = f"v_dot2{suffix}_{result}_{source}"
            define(name, _float_dot, result=result, source=source, accumulator=accumulator)
    for t, letters in ((I32, "i"), (U32, "u"), (I32, "iu")):
        for width in (4, 8, 16):
            name = f"v_dot{32 // width}{suffix}_{t.name}_{letters}{width}"
            define(name, _integer_dot, format=t, width=width, accumulator=accumulator)
for names in product(("fp8", "bf8"), repeat=2):
    define(f"v_dot4_f32_{'_'.join(names)}", _byte_dot, names=names)
