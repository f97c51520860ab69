"""`v_rcp_f64`, which is good to about 25 bits: a cubic in each of 32 segments, in fixed point.

The coefficients and the places where it rounds are those that were fitted to gfx1100 and gfx1201;
docs/fidelity.md has the source.
"""

import math

from pumice.semantics.ssa import Op, Type
from pumice.semantics.values import F64, I32, U64, Value, copy_sign, select

# fmt: off
_CONSTANT = (
    67108864, 65075262, 63161283, 61356675, 59652323, 58040098, 56512727, 55063683,
    53687091, 52377649, 51130563, 49941480, 48806446, 47721858, 46684427, 45691141,
    44739242, 43826196, 42949672, 42107522, 41297762, 40518559, 39768215, 39045157,
    38347922, 37675151, 37025580, 36398027, 35791394, 35204649, 34636833, 34087042,
)
_LINEAR = (
    2097138, 1971966, 1857674, 1753039, 1657001, 1568644, 1487171, 1411884,
    1342172, 1277499, 1217390, 1161426, 1109234, 1060483, 1014876, 972149,
    932065, 894410, 858991, 825636, 794186, 764500, 736447, 709911,
    684783, 660966, 638371, 616915, 596522, 577124, 558658, 541063,
)
_QUADRATIC = (
    65462, 59693, 54582, 50039, 45986, 42359, 39104, 36174, 33529, 31136, 28966, 26992, 25194,
    23552, 22050, 20673, 19408, 18244, 17171, 16181, 15266, 14418, 13632, 12902, 12223, 11591,
    11002, 10452, 9938, 9458, 9007, 8585,
)
_CUBIC = (
    1925, 1705, 1516, 1352, 1210, 1086, 977, 882, 798, 724, 658, 599, 547, 501, 459, 421,
    388, 357, 330, 305, 282, 262, 243, 226, 210, 196, 183, 171, 160, 150, 140, 131,
)
# fmt: on
_FRACTION = (1 << 52) - 1


def _cubic(fraction: Value) -> Value:
    """The reciprocal of one plus a 29-bit fraction, in units of 2**-35. Every product is exact."""
    segment, offset = fraction >> 24, (fraction & 0xFFFFFF).view(I32)

    def coefficient(table: tuple[int, ...]) -> Value:
        return segment.apply(Op.LOOKUP, to=Type.I32, detail=table).view(I32).to(F64)

    def nearest(value: Value, dropped: int) -> Value:
        return (value * 2.0**-dropped).apply(Op.ROUNDEVEN)

    slope = coefficient(_LINEAR) * offset.to(F64)
    lower = ((slope + (2**21 * 0.75 - 1)) * 2.0**-21).apply(Op.FLOOR)
    linear = select(slope < 2.0**44, lower, nearest(slope, 21))
    coarse = (offset >> 7).to(F64)
    square = (coarse * coarse * 2.0**-10).apply(Op.FLOOR)
    cubic = nearest(coefficient(_CUBIC) * ((offset >> 4) + 1).to(F64), 12)
    curve = (coefficient(_QUADRATIC) * 256 - cubic) * square
    curve = select(curve < 2.0**47, nearest(curve, 23), nearest(curve, 24) * 2)
    # Each constant but the first is half a unit more.
    doubled = (2 * each + (n > 0) for n, each in enumerate(_CONSTANT))
    return coefficient((*doubled,)) * 256 - linear * 64 + curve


def short_reciprocal(x: Value) -> Value:
    is_tiny = abs(x) < 2.0**-1022
    bits = abs(select(is_tiny, x * 2.0**64, x)).bits
    fraction = bits & _FRACTION
    # Twice the inverse of the power of two, so that it is never a denormal.
    scale = (x.like(math.inf).bits - (bits - fraction)).view(F64)
    half = select(is_tiny, x.like(2.0**63), 0.5)
    estimate = _cubic((fraction >> 23).low) * 2.0**-35 * half * scale
    # Next to a power of two, it is one ULP from that power's inverse.
    power = half * scale
    below = select(power < math.inf, power.bits - fraction.ne(0).to(U64), power.bits)
    estimate = select((fraction >> 23).eq(0), below.view(F64), estimate)
    estimate = select(fraction.eq(_FRACTION), ((power * 0.5).bits + 1).view(F64), estimate)
    return select(x.is_nan, x + x, copy_sign(estimate, x))
