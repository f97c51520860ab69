"""Floating-point formats that instructions only convert: bfloat16, and those of 4 to 8 bits."""

import math
from enum import Enum, auto
from typing import NamedTuple

from pumice.isa.targets import Feature, Target
from pumice.semantics.mode import INVALID
from pumice.semantics.ssa import Op
from pumice.semantics.values import F32, I32, Value, select


class Specials(Enum):
    IEEE = auto()  # the top exponent holds infinities and NaNs
    ONE_NAN = auto()  # all ones, with either sign
    FNUZ = auto()  # the only NaN takes the place of negative zero
    NONE = auto()


class Minifloat(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    specials: Specials
    is_signed: bool = True

    @property
    def bits(self) -> int:
        return self.is_signed + self.exponent_bits + self.mantissa_bits

    @property
    def _sign(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def _bias(self) -> int:
        return (1 << self.exponent_bits - 1) - (self.specials is not Specials.FNUZ)

    @property
    def least(self) -> float:
        """The least normal number."""
        return 2.0 ** (1 - self._bias)

    @property
    def _largest(self) -> int:
        reserved = {Specials.IEEE: 1 << self.mantissa_bits, Specials.ONE_NAN: 1}
        return self._sign - 1 - reserved.get(self.specials, 0)

    def decode(self, bits: Value) -> Value:
        """The low bits as an F32, which holds them all exactly."""
        if self.exponent_bits == 8:
            return (bits << 16).view(F32)
        size = bits & self._sign - 1
        normal = ((size << 23 - self.mantissa_bits) + (127 - self._bias << 23)).view(F32)
        tiny = size.view(I32).to(F32) * 2.0 ** (1 - self._bias - self.mantissa_bits)
        value = select(size < 1 << self.mantissa_bits, tiny, normal)
        if self.specials is Specials.IEEE:
            value = select(size.eq(self._largest + 1), math.inf, value)
        value = (value.bits | (bits & self._sign) << 32 - self.bits).view(F32)
        if self.specials is Specials.FNUZ:
            return select((bits & 2 * self._sign - 1).eq(self._sign), INVALID, value)
        if self.specials is Specials.NONE:
            return value
        return select(size > self._largest + (self.specials is Specials.IEEE), INVALID, value)

    def encode(
        self, value: Value, saturates: Value | None = None, random: Value | None = None
    ) -> Value:
        """An F32, rounded to nearest, or up with a chance that the top bits of `random` decide."""
        size, dropped = abs(value), 23 - self.mantissa_bits
        if random is None:
            nudge = size.bits.field(dropped, 1) + ((1 << dropped - 1) - 1)
        else:
            nudge = random >> 32 - dropped
        code = (size.bits + nudge >> dropped) - (127 - self._bias << self.mantissa_bits)
        if self.exponent_bits < 8:
            units = size * 2.0 ** (self._bias - 1 + self.mantissa_bits)
            if random is None:
                tiny = units.apply(Op.ROUNDEVEN).to(I32).unsigned
            else:
                tiny = (units * 2.0**dropped).to(I32).unsigned + nudge >> dropped
            code = select(size < self.least, tiny, code)

        sign = value.bits >> 32 - self.bits & self._sign
        if self.specials is Specials.NONE:
            return code.min(self._largest) | sign
        code = code.min(self._largest + 1)
        if saturates is not None:
            code = select(saturates & (size < math.inf), code.min(self._largest), code)
        if self.specials is Specials.FNUZ:  # where the code after the largest is the NaN
            return select(code.eq(0), 0, code | sign)
        if self.bits == 8:
            return select(value.is_nan, 0xFE + (self.specials is Specials.ONE_NAN), code | sign)
        return select(value.is_nan, self._sign - 1, code) | sign


HALF, BFLOAT = Minifloat(5, 10, Specials.IEEE), Minifloat(8, 7, Specials.IEEE)
_FORMATS = {
    "f16": HALF,
    "bf16": BFLOAT,
    "fp8": Minifloat(4, 3, Specials.ONE_NAN),
    "bf8": Minifloat(5, 2, Specials.IEEE),
    "e5m3": Minifloat(5, 3, Specials.ONE_NAN, is_signed=False),
    "fp6": Minifloat(2, 3, Specials.NONE),
    "bf6": Minifloat(3, 2, Specials.NONE),
    "fp4": Minifloat(2, 1, Specials.NONE),
}


def power_of_e8m0(byte: Value) -> Value:
    """A block's scale, which is only an exponent."""
    return select(byte.eq(0xFF), math.nan, (byte << 23).max(1 << 22).view(F32))


def minifloat(target: Target, name: str) -> Minifloat:
    format = _FORMATS[name]
    is_fnuz = format.bits == 8 and Feature.OCP_FP8 not in target.features
    return format._replace(specials=Specials.FNUZ) if is_fnuz else format
