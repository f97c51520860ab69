"""The three instructions around a Newton-Raphson division: scale, last step, and special cases.

The manuals' pseudocode does not yield a correct quotient as printed. docs/fidelity.md says where
this differs from it.
"""

import math

from pumice.isa.instruction import VCC
from pumice.semantics.instructions.floating import exponent
from pumice.semantics.mode import Arithmetic
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import define, lanewise
from pumice.semantics.values import F16, F32, F64, Format, Value, copy_sign, select

_SCALE = {F32: 2.0**64, F64: 2.0**128}
_HUGE_QUOTIENT = {F32: 96, F64: 768}


def _scale(wave: Operands, format: Format) -> None:
    """Scale SRC0, one of the two operands. The mask says that the quotient is scaled too."""
    value, denominator, numerator = (wave.read(slot, format, flush=False) for slot in SOURCES)
    up, limit = _SCALE[format], 2.0 ** (format.bias - 1)
    is_denominator = value.eq(denominator)
    huge_quotient = exponent(numerator) - exponent(denominator) >= _HUGE_QUOTIENT[format]
    tiny_quotient = abs(numerator) * limit < abs(denominator)
    tiny_denominator = exponent(denominator).eq(0)
    huge_denominator = abs(denominator) > limit
    tiny_numerator = exponent(numerator) <= format.mantissa_bits + (format is F64)
    zero = numerator.eq(0) | denominator.eq(0)

    factor = value.like(1)
    cases = (
        (zero, value.like(math.nan)),
        (huge_quotient, select(is_denominator, value.like(up), 1)),
        (tiny_denominator, up),
        (huge_denominator & tiny_quotient, select(is_denominator, value.like(1 / up), 1)),
        (huge_denominator, 1 / up),
        (tiny_quotient, select(is_denominator, value.like(1), up)),
        (tiny_numerator, up),
    )
    for condition, choice in reversed(cases):
        factor = select(condition, choice, factor)
    wave.write_raw(value * factor)
    wave.write_mask(~zero & (huge_quotient | tiny_quotient))


def _last_step(wave: Operands, format: Format) -> None:
    """A fused multiply-add whose result, where VCC is set, is scaled back before it is rounded."""
    a, b, c = (wave.read(slot, format, flush=False) for slot in SOURCES)
    scaled = wave.lane_bit(wave.scalar(VCC, wave.wave_size))
    up = _SCALE[format]
    factor = select(scaled, select(abs(c) >= 2, a.like(up), 1 / up), 1)
    rounded = wave.arithmetic(format).fma(a, b, c)
    result = rounded * factor
    # A denormal result is rounded a second time. That goes wrong only at a tie that the first
    # rounding made, and the first rounding's error then says which way to go.
    smallest = 2.0 ** (1 - format.bias - format.mantissa_bits)
    lost = rounded - result * up
    error = a.fma(b, c - rounded)
    tie = (factor < 1) & abs(lost).eq(smallest * up / 2)
    further = tie & ((lost > 0) & (error > 0) | (lost < 0) & (error < 0))
    step = select(abs(rounded) > abs(result * up), result.bits + 1, result.bits - 1)
    wave.write(select(further, step.view(format), result), format)


def _fix_up(fp: Arithmetic, quotient: Value, denominator: Value, numerator: Value) -> Value:
    n, d = abs(numerator), abs(denominator)
    invalid = n.compare("uno", d) | n.eq(d) & (n.eq(0) | n.eq(math.inf))
    underflow = exponent(n) - exponent(d) < -(fp.format.bias + fp.format.mantissa_bits + 1)
    magnitude = select(quotient.is_nan, math.inf, quotient)  # the iteration overflowed
    magnitude = select(n.eq(0) | d.eq(math.inf) | underflow, 0, magnitude)
    magnitude = select(d.eq(0) | n.eq(math.inf), math.inf, magnitude)
    return select(invalid, math.nan, copy_sign(magnitude, numerator.bits ^ denominator.bits))


for t in (F32, F64):
    define(f"v_div_scale_{t.name}", _scale, format=t)
    define(f"v_div_fmas_{t.name}", _last_step, format=t)
for t in (F16, F32, F64):
    lanewise(f"v_div_fixup_{t.name}", t, (t, t, t), _fix_up, keeps_high_half=True)
lanewise("v_div_fixup_legacy_f16", F16, (F16,) * 3, _fix_up)
