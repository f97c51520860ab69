"""The approximate instructions.

They are built from IEEE operations alone, so every back end gives the same bits. The polynomials
are minimax fits of the relative error, and tests hold each result within the manual's 1 ULP.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

from pumice.semantics.instructions.floating import exponent, ldexp
from pumice.semantics.mode import Arithmetic, flush
from pumice.semantics.registry import lanewise
from pumice.semantics.ssa import Op
from pumice.semantics.values import F16, F32, F64, I32, U32, U64, Value, copy_sign, select

# (2**f - 1) / f on [-1/2, 1/2]
_EXP2 = (0.693147182, 0.240226477, 0.0555035919, 0.00961849466, 0.00133911392, 0.000153314264)
# (log2(1 + f) / f - log2(e)) / f on [sqrt(1/2) - 1, sqrt(2) - 1]
_LOG2 = (
    *(-0.721347332, 0.480898172, -0.36069864, 0.288573593, -0.239570171),
    *(0.204441741, -0.191317275, 0.187367439, -0.110804491),
)
_LOG2_E = 1.4426950216293335  # rounded to f32
_SQRT_HALF_BITS = 0x3F3504F3
# Taylor's series of sin(2 pi r) / r in r**2, which is computed in f64.
_SINE = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _exp2(x: Value) -> Value:
    whole = x.apply(Op.ROUNDEVEN)
    power = (_polynomial(x - whole, (1, *_EXP2)).view(I32) + (whole.to(I32) << 23)).view(F32)
    return select(x < 128, select(x < -126, 0, power), x + math.inf)


def _log2(x: Value) -> Value:
    power = x.view(I32) - _SQRT_HALF_BITS >> 23
    f = (x.view(I32) - (power << 23)).view(F32) - 1
    tail = f * f.fma(_polynomial(f, _LOG2), math.log2(math.e) - _LOG2_E)
    finite = f.fma(_LOG2_E, tail) + power.to(F32)
    special = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), finite, special)


def _quarter_sine(turns: Value) -> Value:
    wide = turns.to(F64)
    return (wide * _polynomial(wide * wide, _SINE)).to(F32)


def _sine(turns: Value) -> Value:
    rest = select(turns.eq(0), turns, turns - turns.apply(Op.ROUNDEVEN))
    return _quarter_sine(select(abs(rest) > 0.25, copy_sign(rest.like(0.5), rest) - rest, rest))


def _cosine(turns: Value) -> Value:
    return _quarter_sine(0.25 - abs(turns - turns.apply(Op.ROUNDEVEN)).to(F64))


def _reciprocal_root(x: Value) -> Value:
    """Two roundings can add up to 1.5 ULP, so correct the result by its residual."""
    root = x.apply(Op.SQRT)
    estimate = 1 / root
    error = (-root).fma(root, x) * estimate * estimate * -0.5 + (-root).fma(estimate, 1)
    return select((x > 0) & (x < math.inf), estimate.fma(error, estimate), estimate)


def _estimate(name: str, function: Callable[[Value], Value]) -> Callable[..., Value]:
    """In f32 these instructions flush, whatever MODE says."""

    def single(x: Value) -> Value:
        return flush(function(flush(x, F32)), F32).apply(Op.ESTIMATE, x, detail=name)

    return lambda fp, x: single(x) if fp.format is F32 else function(x)


for t in (F16, F32, F64):
    lanewise(f"v_rcp_{t.name} v_rcp_iflag_{t.name}", t, (t,), _estimate("rcp", lambda x: 1 / x))
    lanewise(f"v_sqrt_{t.name}", t, (t,), _estimate("sqrt", lambda x: x.apply(Op.SQRT)))
    lanewise(f"v_rsq_{t.name}", t, (t,), _estimate("rsq", _reciprocal_root))
for t in (F16, F32):
    lanewise(f"v_exp_{t.name} v_exp_legacy_{t.name}", t, (t,), lambda fp, x: _exp2(x))
    lanewise(f"v_log_{t.name} v_log_legacy_{t.name}", t, (t,), lambda fp, x: _log2(flush(x, F32)))
    lanewise(f"v_sin_{t.name}", t, (t,), lambda fp, x: _sine(x))
    lanewise(f"v_cos_{t.name}", t, (t,), lambda fp, x: _cosine(x))


@cache
def _two_over_pi() -> list[int]:
    """The first 1,201 bits after the point, in 64-bit words, by Machin's formula."""
    one = 1 << 1400

    def arccot(n: int) -> int:
        return sum(
            (-1 if k & 1 else 1) * (one // (2 * k + 1) // n ** (2 * k + 1)) for k in range(310)
        )

    bits = (2 * one << 1201) // (16 * arccot(5) - 4 * arccot(239)) << 19 * 64 - 1201
    return [bits >> 64 * word & (1 << 64) - 1 for word in reversed(range(19))]


def _trig_preop(fp: Arithmetic, x: Value, segment: Value) -> Value:
    """53 bits of 2/pi, from where they start to matter for reducing `x`."""
    shift = (segment.view(I32) & 31) * 53 + (exponent(x) - 1077).max(0)

    def word(index: Value) -> Value:
        chosen = x.bits.like(0)
        for number, bits in enumerate(_two_over_pi()):
            chosen = select(index.eq(number), bits, chosen)
        return chosen

    window = word(shift >> 6) << shift | word((shift >> 6) + 1) >> 1 >> ~shift
    scale = -53 - shift + select(exponent(x) >= 1968, 128, 0)
    return ldexp((window.view(U64) >> 11).to(F64), scale)


lanewise("v_trig_preop_f64", F64, (F64, U32), _trig_preop)
