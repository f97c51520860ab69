"""Conversions between number formats."""

import math
from collections.abc import Callable

from pumice.isa.instruction import Slot
from pumice.semantics.mode import TOWARD_ZERO, Arithmetic, directed, to_half
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define, instruction, lanewise
from pumice.semantics.ssa import Op
from pumice.semantics.values import (
    F16,
    F32,
    F64,
    I16,
    I32,
    U16,
    U32,
    Format,
    Value,
    copy_sign,
    halves,
    select,
)


def to_integer(value: Value, format: Format) -> Value:
    """Toward zero, saturating. A NaN gives zero."""
    low, high = format.limits
    inside = select(value > low, value.to(format), select(value.is_nan, 0, low))
    result = select(value >= high + 1, high, inside)
    if value.carrier is F32 and format in (I32, U32):
        return result.apply(Op.NAMED, value, detail="to i32" if format.signed else "to u32")
    return result


def _normalized(value: Value, format: Format) -> Value:
    """[0, 1] or [-1, 1] across the format's range."""
    high = format.limits[1]
    scaled = to_integer((value.to(F64) * high).apply(Op.ROUNDEVEN), format)
    return scaled.max(-high) if format.signed else scaled


def _floor(value: Value, is_nearest: bool) -> Value:
    """Or the nearest integer, with a tie going up. Here a NaN saturates by its sign."""
    whole = value.apply(Op.FLOOR)
    whole = select(value - whole >= 0.5, whole + 1, whole) if is_nearest else whole
    return to_integer(select(value.is_nan, copy_sign(value.like(math.inf), value), whole), I32)


def _insert_byte(wave: Operands, old_slot: Slot) -> None:
    byte = to_integer(wave.arithmetic(F32).whole(wave.read(Slot.SRC0, F32)), U32).min(255)
    at, old = wave.read(Slot.SRC1, U32) * 8, wave.read(old_slot, U32)
    wave.write(old & ~(old.like(0xFF) << at) | byte << at, U32)


def _pairwise(name: str, source: Format, short: Format, convert: Callable[..., Value]) -> None:
    """Two sources, each converted to a half of the result."""
    lanewise(name, U32, (source, source), lambda a, b: halves(convert(a, short), convert(b, short)))


for floating, integers in ((F16, (I16, U16)), (F32, (I32, U32)), (F64, (I32, U32))):
    for t in integers:
        lanewise(f"v_cvt_{floating.name}_{t.name}", floating, (t,), Arithmetic.convert)
        lanewise(f"v_cvt_{t.name}_{floating.name}", t, (floating,), lambda a, t=t: to_integer(a, t))
for narrow, wide in ((F16, F32), (F32, F64)):
    lanewise(f"v_cvt_{narrow.name}_{wide.name}", narrow, (wide,), Arithmetic.convert)
    lanewise(f"v_cvt_{wide.name}_{narrow.name}", wide, (narrow,), lambda fp, a: a.to(fp.format))
for n in range(4):
    lanewise(f"v_cvt_f32_ubyte{n}", F32, (U32,), lambda fp, a, n=n: a.field(8 * n, 8).to(F32))
for short, t in ((I16, I32), (U16, U32)):
    _pairwise(f"v_cvt_pk_{short.name}_{t.name}", t, short, Value.saturate)
    _pairwise(f"v_cvt_pk_{short.name}_f32", F32, short, to_integer)
    lanewise(f"v_cvt_norm_{short.name}_f16", short, (F16,), lambda a, t=short: _normalized(a, t))
    for floating in (F16, F32):
        _pairwise(f"v_cvt_pknorm_{short.name}_{floating.name}", floating, short, _normalized)

lanewise("v_cvt_flr_i32_f32", I32, (F32,), lambda a: _floor(a, is_nearest=False))
lanewise("v_cvt_rpi_i32_f32", I32, (F32,), lambda a: _floor(a, is_nearest=True))
lanewise("v_cvt_off_f32_i4", F32, (I32,), lambda fp, a: a.field(0, 4).to(F32) * (1 / 16))
define("v_cvt_pk_u8_f32", _insert_byte, old_slot=Slot.SRC2)
define("v_cvt_pkaccum_u8_f32", _insert_byte, old_slot=Slot.DST)
lanewise(
    "v_sat_pk_u8_i16",
    U16,
    (I32,),
    lambda a: a.field(0, 16).max(0).min(255) | a.field(16, 16).max(0).min(255) << 8,
)


@instruction("v_cvt_pkrtz_f16_f32")
def _pack_toward_zero(wave: Operands) -> None:
    def truncated(slot: Slot) -> Value:
        value = wave.read(slot, F32)
        zero = copy_sign(value.like(0), value)
        return wave.encode(directed(wave.const(TOWARD_ZERO), F16, value, 1, zero), F16)

    wave.write(halves(truncated(Slot.SRC0), truncated(Slot.SRC1)), U32)


@instruction("v_pack_b32_f16")
def _pack(wave: Operands) -> None:
    """It flushes denormals like arithmetic, and quiets a NaN where that would."""

    def bits(slot: Slot) -> Value:
        value = wave.read(slot, F16)
        nan = wave.read(slot, U16) | select(wave.arithmetic(F16).quiets, wave.const(0x200), 0)
        return select(value.is_nan, nan, to_half(value))

    wave.write(halves(bits(Slot.SRC0), bits(Slot.SRC1)), U32)
