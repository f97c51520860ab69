"""The pseudocode's values. Integers are unbounded until they are stored, and floats are exact
until they are rounded, once, as MODE says."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple


class Format(NamedTuple):
    exponent: int
    fraction: int
    bias: int
    specials: str = "ieee"  # or "ocp", with one NaN and no infinity, or "fnuz"

    @property
    def width(self):
        return 1 + self.exponent + self.fraction

    @property
    def largest(self):
        """The code of the largest finite number."""
        spare = {"ieee": 1 << self.fraction, "ocp": 1, "fnuz": 0}[self.specials]
        return (1 << self.width - 1) - 1 - spare


F16, BF16 = Format(5, 10, 15), Format(8, 7, 127)
F32, F64 = Format(8, 23, 127), Format(11, 52, 1023)
FLOATS = {16: F16, 32: F32, 64: F64}
OCP = {"fp8": Format(4, 3, 7, "ocp"), "bf8": Format(5, 2, 15)}
FNUZ = {"fp8": Format(4, 3, 8, "fnuz"), "bf8": Format(5, 2, 16, "fnuz")}
NEAREST, UP, DOWN, TOWARD_ZERO = range(4)


class Value(NamedTuple):
    """`kind` is "u", "i", "b", a Format, or "real" for a number that has no format yet."""

    kind: object
    width: int
    number: object  # of a float, its bits
    is_source: bool = False

    @property
    def is_float(self):
        return not isinstance(self.kind, str)

    @property
    def bits(self):
        return self.number & (1 << self.width) - 1

    @property
    def sign(self):
        return (
            math.copysign(1, self.number) < 0
            if self.kind == "real"
            else self.bits >> self.width - 1
        )

    @property
    def real(self):
        if not self.is_float:
            return self.number
        format, size = self.kind, self.number & (1 << self.width - 1) - 1
        if size > format.largest or (format.specials == "fnuz" and self.sign and not size):
            is_infinite = format.specials == "ieee" and size == format.largest + 1
            result = math.inf if is_infinite else math.nan
        else:
            field = max(size >> format.fraction, 1)
            significand = size - (field - 1 << format.fraction)
            result = math.ldexp(significand, field - format.bias - format.fraction)
        return -result if self.sign else result

    @property
    def is_denormal(self):
        return not self.number >> self.kind.fraction & (1 << self.kind.exponent) - 1

    def with_sign(self, sign):
        top = 1 << self.width - 1
        return Value(self.kind, self.width, self.bits & ~top | top * sign)


def truth(condition):
    return Value("u", 1, int(bool(condition)))


@dataclass
class Mode:
    """MODE, and what the manual's prose adds for the instruction."""

    register: int
    bytes: dict  # the 8-bit formats
    rounding: int | None = None  # whatever MODE says
    flushes: bool | None = None
    saturates: bool = False  # integers

    def field(self, first, format):
        return self.register >> first + 2 * (format is not F32) & 3

    def direction(self, format):
        return self.field(0, format) if self.rounding is None else self.rounding

    def keeps(self, format, bit):
        if format not in FLOATS.values() or self.flushes is not None:
            return not self.flushes
        return self.field(4, format) >> bit & 1

    def integer(self, kind, width, number, is_result=True):
        low = -(1 << width - 1) * (kind == "i")
        if self.saturates and is_result and kind != "b":
            number = min(max(number, low), low + (1 << width) - 1)
        return Value(kind, width, (number - low) % (1 << width) + low)

    def view(self, value, kind, width):
        """The low bits, read as another type."""
        if isinstance(kind, str):
            is_result = not value.is_source and not value.is_float and value.kind != "b"
            return self.integer(kind, width, value.number, is_result)._replace(
                is_source=value.is_source
            )
        if value.kind == "real":
            return self.round(kind, value.number)
        result = Value(kind, width, value.number & (1 << width) - 1)
        if value.is_source and result.is_denormal and not self.keeps(kind, 0):
            return Value(kind, width, result.sign << width - 1)
        return result

    def whole(self, size, negative, direction):
        if direction == NEAREST:
            return round(size)
        return math.ceil(size) if direction == (DOWN if negative else UP) else math.floor(size)

    def round(self, format, real):
        negative = real < 0 or (isinstance(real, float) and math.copysign(1, real) < 0)
        if real != real or abs(real) == math.inf:
            is_nan = real != real and format.specials == "ieee"
            code = format.largest + 1 + (is_nan << format.fraction - 1)
        else:
            code = self._code(format, abs(Fraction(real)), negative)
        if format.specials == "fnuz" and not code:
            negative = False
        return Value(format, format.width, code | negative << format.width - 1)

    def _code(self, format, size, negative):
        if not size:
            return 0
        direction, least = self.direction(format), 1 - format.bias
        power = size.numerator.bit_length() - size.denominator.bit_length()
        power -= size < Fraction(2) ** power
        flushes = not self.keeps(format, 1)  # then it is rounded as if it were normal
        power = power if flushes else max(power, least)
        units = self.whole(size / Fraction(2) ** (power - format.fraction), negative, direction)
        code = (power - least << format.fraction) + units
        if flushes and code < 1 << format.fraction:
            return 0
        if code <= format.largest:
            return code
        saturates = format.width <= 16 and format is not BF16 and self.register >> 23 & 1
        is_outward = direction in (NEAREST, DOWN if negative else UP)
        return format.largest + (is_outward and not saturates)

    def fma(self, format, a, b, c=None):
        """Of reals."""
        if isinstance(b, Fraction):  # a power of two that no float holds
            return self.round(format, Fraction(a) * b if a and math.isfinite(a) else a)
        sign = math.copysign(1, a) * math.copysign(1, b)
        c = math.copysign(0, sign) if c is None else c
        if not (math.isfinite(a) and math.isfinite(b)):
            return self.round(format, a * b + c)
        if not math.isfinite(c):
            return self.round(format, c)
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        if sign != math.copysign(1, c):
            sign = -1 if self.direction(format) == DOWN else 1
        return self.round(format, exact or math.copysign(0, sign))
