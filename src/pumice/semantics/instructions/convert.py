"""Conversions between number formats."""

from collections.abc import Callable

from pumice.isa.instruction import Slot
from pumice.semantics.mode import TOWARD_ZERO, Arithmetic, directed, to_half
from pumice.semantics.operands import Operands
from pumice.semantics.registry import ACCUMULATE, instruction, lanewise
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
    return select(value >= high + 1, high, inside)


def _normalized(value: Value, format: Format) -> Value:
    """[0, 1] or [-1, 1] across the format's range."""
    high = format.limits[1]
    scaled = to_integer((value.to(F64) * high).apply(Op.ROUNDEVEN), format)
    return scaled.max(-high) if format.signed else scaled


def _insert_byte(value: Value, which: Value, old: Value) -> Value:
    byte = to_integer(value.apply(Op.ROUNDEVEN), U32).min(255)
    return old & ~(old.like(0xFF) << which * 8) | byte << which * 8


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

lanewise("v_cvt_flr_i32_f32", I32, (F32,), lambda a: to_integer(a.apply(Op.FLOOR), I32))
lanewise("v_cvt_rpi_i32_f32", I32, (F32,), lambda a: to_integer((a + 0.5).apply(Op.FLOOR), I32))
lanewise("v_cvt_off_f32_i4", F32, (I32,), lambda fp, a: a.field(0, 4).to(F32) * (1 / 16))
lanewise("v_cvt_pk_u8_f32", U32, (F32, U32, U32), _insert_byte)
lanewise("v_cvt_pkaccum_u8_f32", U32, (F32, U32, U32), _insert_byte, slots=ACCUMULATE)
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
    """It flushes denormals like arithmetic, but leaves a NaN's bits alone."""

    def bits(slot: Slot) -> Value:
        value = wave.read(slot, F16)
        return select(value.is_nan, wave.read(slot, U16), to_half(value))

    wave.write(halves(bits(Slot.SRC0), bits(Slot.SRC1)), U32)
