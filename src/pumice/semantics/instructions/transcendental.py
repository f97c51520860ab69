"""The approximate instructions.

They are built from IEEE operations alone, so every back end gives the same bits. The polynomials
are minimax fits of the relative error, and tests hold each result within the manual's 1 ULP.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

from pumice.isa.instruction import Slot
from pumice.semantics.instructions.floating import exponent, ldexp, power_of_two
from pumice.semantics.instructions.narrow import to_bfloat
from pumice.semantics.minifloats import BFLOAT
from pumice.semantics.mode import INVALID, Arithmetic, quieted
from pumice.semantics.operands import Operands
from pumice.semantics.reciprocal import short_reciprocal
from pumice.semantics.registry import define, lanewise
from pumice.semantics.ssa import Op
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F32,
    F64,
    I32,
    U16,
    U32,
    U64,
    Value,
    copy_sign,
    select,
)

# (2**f - 1) / f on [-1/2, 1/2]
_EXP2 = (0.693147182, 0.240226477, 0.0555035919, 0.00961849466, 0.00133911392, 0.000153314264)
# (log2(1 + f) / f - log2(e)) / f on [sqrt(1/2) - 1, sqrt(2) - 1]
_LOG2 = (
    *(-0.721347332, 0.480898172, -0.36069864, 0.288573593, -0.239570171),
    *(0.204441741, -0.191317275, 0.187367439, -0.110804491),
)
_LOG2_E = 1.4426950216293335  # rounded to f32
_ROUNDER = 1.5 * 2**23  # a sum with it has the nearest integer in its low bits
_SQRT_HALF_BITS = 0x3F3504F3
# Taylor's series of sin(2 pi r) / r in r**2, which is computed in f64.
_SINE = [(-1) ** n * math.tau ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(7)]
_EXPM1 = [1 / math.factorial(n + 1) for n in range(9)]  # likewise, of (e**r - 1) / r


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def normal_exp2(x: Value) -> Value:
    """Only for a result that is a normal number."""
    shifted = x + _ROUNDER
    fraction = x - (shifted - _ROUNDER)
    return (_polynomial(fraction, (1, *_EXP2)).bits + (shifted.bits << 23)).view(F32)


def exp2(x: Value) -> Value:
    return select(x < 128, select(x < -126, 0, normal_exp2(x)), x + math.inf)


def normal_log2(x: Value) -> Value:
    """Only for a positive, normal number."""
    power = x.view(I32) - _SQRT_HALF_BITS >> 23
    f = (x.view(I32) - (power << 23)).view(F32) - 1
    tail = f * f.fma(_polynomial(f, _LOG2), math.log2(math.e) - _LOG2_E)
    return f.fma(_LOG2_E, tail) + power.to(F32)


def with_special_logs(x: Value, usual: Value) -> Value:
    special = select(x.eq(0), -math.inf, select(x < 0, INVALID, x + x))
    return select((x > 0) & (x < math.inf), usual, special)


def _log2(x: Value) -> Value:
    """Not for a denormal."""
    return with_special_logs(x, normal_log2(x)).apply(Op.NAMED, x, detail="log")


def _quarter_sine(turns: Value) -> Value:
    wide = turns.to(F64)
    return (wide * _polynomial(wide * wide, _SINE)).to(F32)


def _if_finite(x: Value, result: Value) -> Value:
    return select(abs(x) < math.inf, result, select(x.is_nan, quieted(x), INVALID))


def _sine(turns: Value) -> Value:
    rest = select(turns.eq(0), turns, turns - turns.apply(Op.ROUNDEVEN))
    rest = select(abs(rest) > 0.25, copy_sign(rest.like(0.5), rest) - rest, rest)
    return _if_finite(turns, _quarter_sine(rest))


def _cosine(turns: Value) -> Value:
    rest = turns - turns.apply(Op.ROUNDEVEN)
    return _if_finite(turns, _quarter_sine(0.25 - abs(rest).to(F64)))


def _tanh(x: Value) -> Value:
    """From e**(2 x) - 1, which keeps its precision near zero. A card gives 1 from 8 on."""
    twice = select(abs(x) < 8, abs(x), 16).to(F64) * 2
    whole = (twice * math.log2(math.e)).apply(Op.ROUNDEVEN)
    rest, power = whole.fma(-math.log(2), twice), power_of_two(whole.to(I32), F64)
    less_one = power.fma(rest * _polynomial(rest, _EXPM1), power - 1)
    return select(x.is_nan, x + x, copy_sign((less_one / (less_one + 2)).to(F32), x))


def _reciprocal_root(x: Value) -> Value:
    """Two roundings can add up to 1.5 ULP, so correct the result by its residual."""
    root = x.apply(Op.SQRT)
    estimate = 1 / root
    error = (-root).fma(root, x) * estimate * estimate * -0.5 + (-root).fma(estimate, 1)
    return select((x > 0) & (x < math.inf), estimate.fma(error, estimate), estimate)


def _short(function: Callable[[Value], Value]) -> Callable[..., Value]:
    """The f64 roots are only about as good as a single, as the start of Newton's method."""

    def rounded(fp: Arithmetic, x: Value) -> Value:
        exact = function(x)
        return select(exact.is_nan, exact, (exact.bits + (1 << 27) & -(1 << 28)).view(F64))

    return rounded


def _define(names: str, function: Callable[[Value], Value], is_estimate: bool = False) -> None:
    """In f32 all but the sine, cosine and tanh flush, whatever MODE says."""

    def half(fp: Arithmetic, x: Value) -> Value:
        """FP16_OVFL also saturates a pole, so that has to look like an overflow."""
        result = function(x)
        is_pole = fp.clamps_overflow & abs(result).eq(math.inf) & (abs(x) < math.inf)
        return select(is_pole, copy_sign(x.like(2.0**16), result), result)

    def single(fp: Arithmetic, x: Value) -> Value:
        if not is_estimate:
            return function(x)
        return fp.input(function(x)).apply(Op.ESTIMATE, x, detail=names.split()[0])

    for name in names.split():
        lanewise(f"v_{name}_f16", F16, (F16,), half)
        flushes = name not in ("sin", "cos", "tanh") or None
        lanewise(f"v_{name}_f32", F32, (F32,), single, flushes=flushes)


_define("rcp rcp_iflag", lambda x: 1 / x, is_estimate=True)
_define("sqrt", lambda x: x.apply(Op.SQRT), is_estimate=True)
_define("rsq", _reciprocal_root, is_estimate=True)
_define("exp exp_legacy", exp2, is_estimate=True)
_define("log log_legacy", _log2)
_define("sin", _sine)
_define("cos", _cosine)
_define("tanh", _tanh)


def _of_bfloat(wave: Operands, function: Callable[[Value], Value]) -> None:
    result = function(BFLOAT.decode(wave.read(Slot.SRC0, BF16_BITS)))
    wave.write(to_bfloat(wave, result), U16)


# A bfloat16 keeps its denormals, which are beyond `exp2` and `_log2`.
for name, function in {
    "rcp": lambda x: 1 / x,
    "sqrt": lambda x: x.apply(Op.SQRT),
    "rsq": lambda x: 1 / x.apply(Op.SQRT),
    "exp": lambda x: select(x < -64, exp2(x + 32) * 2.0**-32, exp2(x)),
    "log": lambda x: select(abs(x) < 2.0**-64, _log2(x * 2.0**32) - 32, _log2(x)),
    "sin": _sine,
    "cos": _cosine,
    "tanh": _tanh,
}.items():
    define(f"v_{name}_bf16", _of_bfloat, function=function)
lanewise(
    "v_rcp_f64", F64, (F64,), lambda fp, x: short_reciprocal(x).apply(Op.NAMED, x, detail="rcp")
)
lanewise("v_sqrt_f64", F64, (F64,), _short(lambda x: x.apply(Op.SQRT)))
lanewise("v_rsq_f64", F64, (F64,), _short(lambda x: 1 / x.apply(Op.SQRT)))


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
