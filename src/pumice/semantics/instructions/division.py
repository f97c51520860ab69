"""The three instructions around a Newton-Raphson division: scale, last step, and special cases.

The manuals' pseudocode does not yield a correct quotient as printed. These follow what was measured
on cards; docs/fidelity.md has the source.
"""

import math

from pumice.isa.instruction import VCC, Slot
from pumice.semantics.instructions.floating import exponent
from pumice.semantics.mode import INVALID, quieted
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import define
from pumice.semantics.ssa import Op
from pumice.semantics.values import F16, F32, F64, Format, copy_sign, select

_SCALE = {F32: 2.0**64, F64: 2.0**128}
_FAR_APART = {F32: 96, F64: 768}  # exponents whose quotient is scaled too


def _scale(wave: Operands, format: Format) -> None:
    """Scale SRC0, one of the two operands. The mask says that the quotient is scaled too."""
    value, denominator, numerator = (wave.read(slot, format) for slot in SOURCES)
    up, apart = _SCALE[format], exponent(numerator) - exponent(denominator)
    is_denominator = value.bits.eq(denominator.bits)
    huge_quotient, tiny_quotient = apart >= _FAR_APART[format], apart <= -_FAR_APART[format]
    huge_denominator = exponent(denominator) >= 2 * format.bias - 1

    factor = value.like(1)
    cases = (
        (huge_quotient, select(is_denominator, value.like(up), 1)),
        (exponent(denominator).eq(0), up),
        (huge_denominator, select(tiny_quotient & ~is_denominator, value.like(1), 1 / up)),
        (tiny_quotient, select(is_denominator, value.like(1), up)),
        (exponent(numerator) <= format.mantissa_bits + 1, up),
    )
    for condition, choice in reversed(cases):
        factor = select(condition, choice, factor)
    fp = wave.arithmetic(format)
    zero = numerator.eq(0) | denominator.eq(0)
    scaled, is_extreme = (
        select(zero, INVALID, fp.product(value, factor)),
        huge_quotient | tiny_quotient,
    )
    operands = value, denominator, numerator, is_extreme
    wave.write(scaled.apply(Op.NAMED, *operands, detail="scale"), format)
    wave.write_mask(is_extreme)


def _last_step(wave: Operands, format: Format) -> None:
    """A fused multiply-add whose result, where VCC is set, is scaled back before it is rounded."""
    a, b, c = (wave.read(slot, format, flush=False) for slot in SOURCES)
    scaled = wave.lane_bit(wave.scalar(VCC, wave.wave_size))
    up = _SCALE[format]
    factor = select(scaled, select(abs(c) >= 2, a.like(up), 1 / up), 1)
    rounded = wave.arithmetic(format).fused(a, b, c)
    result = rounded * factor
    # A denormal result is rounded a second time. That goes wrong only at a tie that the first
    # rounding made, and the first rounding's error then says which way to go.
    smallest = 2.0 ** (1 - format.bias - format.mantissa_bits)
    lost = rounded - result * up
    error = a.fma(b, c - rounded)
    tie = (factor < 1) & abs(lost).eq(smallest * up / 2)
    further = tie & ((lost > 0) & (error > 0) | (lost < 0) & (error < 0))
    step = select(abs(rounded) > abs(result * up), result.bits + 1, result.bits - 1)
    result = select(further, step.view(format), result)
    wave.write(result.apply(Op.NAMED, a, b, c, scaled, detail="fmas"), format)


def _fix_up(wave: Operands, format: Format, keeps_high_half: bool = True) -> None:
    """The quotient has been rounded and flushed already, so only its sign changes."""
    quotient, denominator, numerator = (wave.read(x, format, x is not Slot.SRC0) for x in SOURCES)
    fp, n, d = wave.arithmetic(format), abs(numerator), abs(denominator)
    sign = numerator.bits ^ denominator.bits
    # An iteration that overflowed or underflowed ends as the rounding mode says.
    underflow = exponent(n) - exponent(d) < -(n.carrier.bias + n.carrier.mantissa_bits)
    extreme = select(underflow, n.like(2.0 ** (1 - format.bias)), 2.0**format.bias)
    result = select(
        (abs(quotient) < math.inf) & ~underflow,
        quotient,
        fp.multiply(copy_sign(extreme, sign), extreme),
    )
    result = select(n.eq(0) | d.eq(math.inf), 0, result)
    result = copy_sign(select(d.eq(0) | n.eq(math.inf), math.inf, result), sign)
    result = select(n.eq(d) & (n.eq(0) | n.eq(math.inf)), INVALID, result)
    nan = quieted(select(n.is_nan, numerator, denominator))
    result = select(n.compare("uno", d), nan, result)
    result = result.apply(Op.NAMED, quotient, denominator, numerator, detail="fixup")
    wave.write(result, format, keeps_high_half, flushes=False)


for t in (F32, F64):
    define(f"v_div_scale_{t.name}", _scale, format=t)
    define(f"v_div_fmas_{t.name}", _last_step, format=t)
for t in (F16, F32, F64):
    define(f"v_div_fixup_{t.name}", _fix_up, format=t)
define("v_div_fixup_legacy_f16", _fix_up, format=F16, keeps_high_half=False)
