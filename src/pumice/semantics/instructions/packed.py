"""Packed maths and mixed precision: the VOP3P encoding and its short forms."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import and_

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Kind, Slot
from pumice.isa.targets import Generation
from pumice.semantics.instructions import floating as floating  # defines what is packed here
from pumice.semantics.instructions import integer as integer
from pumice.semantics.instructions.narrow import finite, to_bfloat
from pumice.semantics.minifloats import BFLOAT
from pumice.semantics.mode import Arithmetic, narrow_to_odd, sum_to_odd
from pumice.semantics.operands import SOURCES, Operands, UnsupportedError
from pumice.semantics.registry import LANEWISE, Lanewise, define, instruction
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F32,
    F64,
    U32,
    U64,
    Format,
    Value,
    halves,
    pair,
    select,
)


def element(
    wave: Operands,
    slot: Slot,
    format: Format,
    upper: bool,
    flush: bool = True,
    signals: bool = False,
) -> Value:
    """The half of a source that the lower or the upper operation takes."""
    modifiers, index = wave.modifiers, SOURCES.index(slot) if slot in SOURCES else 2
    absolute, negate = (bool(each >> index & 1) for each in (modifiers.abs, modifiers.neg))
    high = upper
    if wave.form.encoding is Encoding.VOP3P:
        high = bool((modifiers.op_sel_hi if upper else modifiers.op_sel) >> index & 1)
        negate = bool((modifiers.neg_hi if upper else modifiers.neg) >> index & 1)
    bits = wave.fetch(slot, format)
    # From gfx11 on, the short forms take an inline float for both halves.
    is_repeated = wave.form.kinds[slot] is Kind.FLOAT and wave.form.encoding is not Encoding.VOP3P
    high &= not (is_repeated and wave.target.generation >= Generation.GFX11)
    if format.bits == 32 and wave.target.generation >= Generation.GFX125:  # a scalar serves both
        high &= wave.form.kinds[slot] is Kind.VGPR
    if high and format.bits == 16:
        bits >>= 16
    elif high:  # a 32-bit constant has no upper dword
        narrow = wave.form.kinds[slot] in (Kind.FLOAT, Kind.LITERAL)
        bits = wave.const(0) if narrow else wave.raw(slot, U64).high
    return wave.decode(bits, format, absolute, negate, flush, signals)


def _packed(wave: Operands, operation: Lanewise) -> None:
    if wave.modifiers.sdwa:
        raise UnsupportedError

    def result(upper: bool) -> Value:
        sources = zip(operation.slots, operation.sources, strict=False)
        values = [element(wave, *each, upper, signals=operation.selects) for each in sources]
        return wave.encode(operation.compute(wave, values), operation.result, operation.flushes)

    wave.write_raw((halves if operation.result.bits == 16 else pair)(result(False), result(True)))


_PACKED = (
    "add_f16 mul_f16 fma_f16 fmac_f16 min_f16 max_f16 add_f32 mul_f32 fma_f32 add_i16 add_u16 "
    "sub_i16 sub_u16 mul_lo_u16 mad_i16 mad_u16 min_i16 min_u16 max_i16 max_u16 "
    "lshlrev_b16 lshrrev_b16 ashrrev_i16 minimum_f16 maximum_f16 minimum3_f16 maximum3_f16 "
    "min3_f16 max3_f16 add_min_i16 add_min_u16 add_max_i16 add_max_u16"
)
for name in _PACKED.split():
    define(f"v_pk_{name}", _packed, operation=LANEWISE[f"v_{name}"])
for name in ("min3_i16", "min3_u16", "max3_i16", "max3_u16"):
    plain = LANEWISE[f"v_{name}"]
    operation = replace(plain, clamped=integer.rectified(plain.function))
    define(f"v_pk_{name}", _packed, operation=operation)


def _packed_bfloats(wave: Operands, function: Callable[..., Value], count: int) -> None:
    """Whatever MODE says, they round to nearest and keep denormals."""
    saturates = wave.arithmetic(F16).clamps_overflow

    def result(upper: bool) -> Value:
        values = [BFLOAT.decode(element(wave, slot, BF16_BITS, upper)) for slot in SOURCES[:count]]
        single = function(wave.arithmetic(F32), *values)
        are_finite = reduce(and_, (abs(each) < math.inf for each in values))
        return to_bfloat(wave, select(saturates & are_finite, finite(single), single))

    wave.write_raw(halves(result(False), result(True)))


for name, count, function in (
    ("add", 2, lambda fp, a, b: a + b),
    ("mul", 2, lambda fp, a, b: a * b),
    ("fma", 3, lambda fp, a, b, c: narrow_to_odd(sum_to_odd(a.to(F64) * b.to(F64), c.to(F64)))),
    ("min", 2, Arithmetic.minimum),
    ("max", 2, Arithmetic.maximum),
):
    define(f"v_pk_{name}_bf16", _packed_bfloats, function=function, count=count)


@instruction("v_pk_mov_b32")
def _packed_move(wave: Operands) -> None:
    wave.write_raw(pair(*(element(wave, slot, U32, upper=False) for slot in SOURCES[:2])))


def _mixed(wave: Operands, operation: Lanewise, half: int | None, short: Format = F16) -> None:
    """op_sel_hi says that a source is a half, op_sel which one, and neg_hi stands for abs."""
    modifiers = wave.modifiers
    values = []
    for index, slot in enumerate(SOURCES):
        format = short if modifiers.op_sel_hi >> index & 1 else F32
        bits = wave.fetch(slot, format)
        if format is short and modifiers.op_sel >> index & 1:
            bits >>= 16
        if format is BF16_BITS:
            bits, format = bits << 16, F32
        absolute, negate = (bool(each >> index & 1) for each in (modifiers.neg_hi, modifiers.neg))
        values.append(wave.decode(bits, format, absolute, negate))
    if half is None:
        wave.write(operation.compute(wave, values), F32, flushes=operation.flushes)
        return
    if short is BF16_BITS:
        bits = to_bfloat(wave, operation.compute(wave, values))
        wave.write_raw(wave.insert(bits << half, half, 16))
        return
    fp = wave.arithmetic(F16)
    is_fused = not operation.flushes
    result = fp.wide_fma(*values) if is_fused else fp.convert(operation.compute(wave, values))
    wave.write_raw(wave.insert(wave.encode(result, F16) << half, half, 16))


for name in ("fma", "mad"):
    for suffix, half in (("_f32", None), ("lo_f16", 0), ("hi_f16", 16)):
        define(f"v_{name}_mix{suffix}", _mixed, operation=LANEWISE[f"v_{name}_f32"], half=half)
for suffix, half in (("_f32", None), ("lo", 0), ("hi", 16)):
    name = f"v_fma_mix{suffix}_bf16"
    define(name, _mixed, operation=LANEWISE["v_fma_f32"], half=half, short=BF16_BITS)
