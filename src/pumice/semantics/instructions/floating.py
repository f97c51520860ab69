"""Vector floating-point arithmetic."""

import math
from collections.abc import Callable
from operator import mul

from pumice.isa.instruction import Slot
from pumice.semantics.mode import Arithmetic, from_half
from pumice.semantics.operands import SOURCES
from pumice.semantics.registry import ACCUMULATE, lanewise
from pumice.semantics.ssa import Op
from pumice.semantics.values import F16, F32, F64, I16, I32, U64, Format, Value, select

_Extremum = Callable[[Arithmetic, Value, Value], Value]


def exponent(value: Value) -> Value:
    """The biased exponent field, as an I32."""
    high = abs(value).dwords[-1]
    return (high >> value.carrier.mantissa_bits % 32).view(I32)


def power_of_two(power: Value, format: Format) -> Value:
    """2 ** power, which must be a normal number."""
    biased = power + format.bias
    return ((biased.to(U64) if format is F64 else biased) << format.mantissa_bits).view(format)


def ldexp(value: Value, power: Value, fp: Arithmetic | None = None) -> Value:
    """Three factors span every exponent. Only the last can round, or the result is at its limit."""
    format = value.carrier
    most, least = format.bias, 1 - format.bias
    early, last = (fp.product, fp.multiply) if fp else (mul, mul)
    final = power.max(least).min(most)
    rest = (power - final).max(2 * least).min(2 * most)
    for step in rest >> 1, rest - (rest >> 1):
        value = early(value, power_of_two(step, format))
    return last(value, power_of_two(final, format))


def _ldexp(fp: Arithmetic, value: Value, power: Value) -> Value:
    if fp.format is F16:
        return fp.multiply(value, power_of_two(power.max(-64).min(64), F32))
    result = ldexp(value, power, fp)
    name = "wide ldexp" if fp.format is F64 else "ldexp"
    return select(fp.keeps_results, result.apply(Op.NAMED, value, power, detail=name), result)


def _frexp(value: Value) -> tuple[Value, Value]:
    format = value.carrier
    tiny = exponent(value).eq(0)
    normal = select(tiny, value * 2.0**64, value)
    field = (2 * format.bias + 1) << format.mantissa_bits
    mantissa = (normal.bits & ~field | value.like(0.5).bits).view(format)
    power = exponent(normal) - select(tiny, format.bias + 63, format.bias - 1)
    special = value.eq(0) | ~(abs(value) < math.inf)
    mantissa = select(special, value, mantissa).apply(Op.NAMED, value, detail="mantissa")
    return mantissa, select(special, 0, power).apply(Op.NAMED, value, detail="exponent")


def _fraction(fp: Arithmetic, a: Value) -> Value:
    fraction = fp.add(a, -a.apply(Op.FLOOR))
    below_one = 1 - 2.0 ** -(fp.format.mantissa_bits + 1)
    return select(fraction > below_one, below_one, fraction)


def _median(fp: Arithmetic, a: Value, b: Value, c: Value) -> Value:
    """The larger of the two that remain without the first of the largest."""
    without_a = (a >= b) & (a >= c)
    median = fp.maximum(select(without_a, b, a), select(without_a | (b >= c), c, b))
    result = select(a.compare("uno", b) | c.is_nan, fp.minimum(fp.minimum(a, b), c), median)
    return result.apply(Op.NAMED, a, b, c, detail="median")


def _mad(fp: Arithmetic, a: Value, b: Value, c: Value) -> Value:
    product = fp.multiply(a, b)
    return fp.add(fp.input(from_half(fp.encode(product))) if fp.format is F16 else product, c)


def _legacy_factors(a: Value, b: Value) -> tuple[Value, Value]:
    """DirectX 9: zero times anything is +0."""
    zero = a.eq(0) | b.eq(0)
    return select(zero, 0, a), select(zero, 0, b)


def _nested(inner: _Extremum, outer: _Extremum) -> Callable[..., Value]:
    return lambda fp, a, b, c: outer(fp, inner(fp, a, b), c)


_ROUNDINGS = {"floor": Op.FLOOR, "ceil": Op.CEIL, "trunc": Op.TRUNC, "rndne": Op.ROUNDEVEN}
_OF_TWO: dict[str, _Extremum] = {}
_OF_THREE: dict[str, Callable[..., Value]] = {"med3": _median}
for low, least, high, most in (
    ("min", Arithmetic.minimum, "max", Arithmetic.maximum),
    ("minimum", Arithmetic.strict_minimum, "maximum", Arithmetic.strict_maximum),
):
    _OF_TWO |= {low: least, high: most}
    _OF_THREE |= {f"{low}3": _nested(least, least), low + high: _nested(least, most)}
    _OF_THREE |= {f"{high}3": _nested(most, most), high + low: _nested(most, least)}

for t in (F16, F32, F64):
    one, two, three = (t,), (t, t), (t, t, t)
    power_format = I16 if t is F16 else I32
    lanewise(f"v_add_{t.name}", t, two, Arithmetic.add)
    lanewise(f"v_sub_{t.name}", t, two, lambda fp, a, b: fp.add(a, -b))
    lanewise(f"v_subrev_{t.name}", t, two, lambda fp, a, b: fp.add(b, -a))
    lanewise(f"v_mul_{t.name}", t, two, Arithmetic.multiply)
    for name, extremum in _OF_TWO.items():
        lanewise(f"v_{name}_{t.name}", t, two, extremum, flushes=False)
    lanewise(f"v_fract_{t.name}", t, one, _fraction)
    lanewise(f"v_ldexp_{t.name}", t, (t, power_format), _ldexp)
    lanewise(f"v_frexp_mant_{t.name}", t, one, lambda fp, a: _frexp(a)[0])
    lanewise(f"v_frexp_exp_{power_format.name}_{t.name}", power_format, one, lambda a: _frexp(a)[1])
    for name, op in _ROUNDINGS.items():
        lanewise(f"v_{name}_{t.name}", t, one, lambda fp, a, op=op: a.apply(op))
    for name, function in _OF_THREE.items():
        lanewise(f"v_{name}_{t.name}", t, three, function, keeps_high_half=True, flushes=False)
    # The "k" forms carry a literal, which the decoder puts in SRC2.
    for fused, unfused, slots in (
        ("fma", "mad", SOURCES),
        ("fmac", "mac", ACCUMULATE),
        ("fmaak", "madak", SOURCES),
        ("fmamk", "madmk", (Slot.SRC0, Slot.SRC2, Slot.SRC1)),
    ):
        options = {"slots": slots, "keeps_high_half": True}
        lanewise(f"v_{fused}_{t.name}", t, three, Arithmetic.fma, **options)
        lanewise(f"v_{unfused}_{t.name}", t, three, _mad, flushes=True, **options)


def _legacy_fma(fp: Arithmetic, a: Value, b: Value, c: Value) -> Value:
    return fp.fma(*_legacy_factors(a, b), c)


def _legacy_mad(fp: Arithmetic, a: Value, b: Value, c: Value) -> Value:
    return _mad(fp, *_legacy_factors(a, b), c)


lanewise("v_fma_legacy_f16", F16, (F16,) * 3, Arithmetic.fma)
lanewise("v_mad_legacy_f16", F16, (F16,) * 3, _mad, flushes=True)
lanewise("v_mul_legacy_f32", F32, (F32,) * 2, lambda fp, a, b: fp.multiply(*_legacy_factors(a, b)))
for plain, accumulating, function in (("fma", "fmac", _legacy_fma), ("mad", "mac", _legacy_mad)):
    for name, slots in ((plain, SOURCES), (accumulating, ACCUMULATE)):
        lanewise(f"v_{name}_legacy_f32", F32, (F32,) * 3, function, slots=slots, flushes=True)
