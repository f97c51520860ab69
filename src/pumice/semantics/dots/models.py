"""The published models of the cards' adders, bit for bit. docs/fidelity.md names the sources.

A card does not round after each product. It aligns a few to the largest exponent among them, drops
the bits that then fall below a fixed width, and rounds their sum with the accumulator once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from pumice.semantics.dots.grids import binade, largest, sum_on, total, units, usable
from pumice.semantics.mode import INVALID, flush, narrow_to_odd, quieted, sum_to_odd, two_sum
from pumice.semantics.ssa import Op
from pumice.semantics.values import F32, F64, I32, Format, Value, select

Factors = Sequence[Value]
LEAST_SINGLE = 2.0**-126  # that is normal
_INVALID_BITS, _NAN_FACTOR = 0xFFC00000, 0xFFC00A3D  # RDNA gives the second for a NaN factor


@dataclass(frozen=True)
class Adder:
    """One step of a dot product, which adds `length` products to an F32, an F64 or an integer.

    This one adds them in turn, each fused, as the cards do with f32, f64 and integer factors.
    """

    length: int
    _widens: ClassVar[bool] = False

    @property
    def widens(self) -> bool:
        """Whether it takes its factors as F64s."""
        return self._widens

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        for x, y in zip(a, b, strict=True):
            c = x.fma(y, c) if c.floating else x * y + c
        return c


def products(a: Factors, b: Factors) -> list[Value]:
    return [x * y for x, y in zip(a, b, strict=True)]


def _is_finite(value: Value) -> Value:
    return abs(value) < math.inf


@dataclass(frozen=True)
class Cdna1(Adder):
    """The exact sum, rounded once."""

    _widens = True

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        terms = [*products(a, b), c.to(F64)]
        parts: list[Value] = []  # Shewchuk's expansion, from the smallest up
        for term in terms:
            for n, part in enumerate(parts):
                term, parts[n] = two_sum(term, part)
            parts.append(term)
        exact = parts[0]
        for part in parts[1:]:
            exact = sum_to_odd(part, exact)
        return select(_is_finite(total(terms)), exact, total(terms)).to(F32)


@dataclass(frozen=True)
class Cdna2(Adder):
    """A tree of f32 additions, with no denormals."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        terms = [flush(each, F32) for each in products(a, b)]
        while len(terms) > 1:
            terms = [flush(x + y, F32) for x, y in zip(terms[::2], terms[1::2], strict=True)]
        return flush(c + terms[0], F32)


@dataclass(frozen=True)
class _Aligning(Adder):
    least: tuple[float, float]  # the least normal number of each factor's format
    _widens = True

    def _scales(self, a: Factors, b: Factors) -> list[Value]:
        """What each product is aligned by: two to the sum of its factors' exponents."""
        return [
            select((x * y).eq(0), 0, binade(x, self.least[0]) * binade(y, self.least[1]))
            for x, y in zip(a, b, strict=True)
        ]


@dataclass(frozen=True)
class Cdna3(_Aligning):
    """Products are cut toward zero to 24 bits, and everything after that is rounded down."""

    is_8_bit: bool
    _product_bits: ClassVar[int] = 24

    def _groups(self) -> list[slice]:
        """The products that are aligned together."""
        return [slice(0, None, 2), slice(1, None, 2)] if self.is_8_bit else [slice(None)]

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return self._accumulate(*self._dot(a, b), c)

    def _dot(self, a: Factors, b: Factors) -> tuple[Value, Value]:
        """The sum of the products, and the power of two that it is aligned to."""
        terms, scales = products(a, b), self._scales(a, b)
        if self.least[0] == LEAST_SINGLE:
            terms = [select(abs(each) < 2.0**128, each, each * math.inf) for each in terms]
        sums = []
        for group in self._groups():
            top = largest(*scales[group])
            sums.append((sum_on(top * 2.0**-self._product_bits, terms[group], Op.TRUNC), top))
        (dot, top), *others = ((each.to(F64), top.to(F64)) for each, top in sums)
        for other, other_top in others:
            top = largest(top, other_top)
            dot = sum_on(top * 2.0**-24, (dot, other))
        plain = total(terms).to(F64)
        return select(_is_finite(plain), dot, plain), top

    def _accumulate(self, dot: Value, top: Value, c: Value) -> Value:
        c = c.to(F64)
        own = binade(c, LEAST_SINGLE)
        top = largest(top, own)
        kept = select(own < top * 2.0**-25, 0, c) if self.is_8_bit else c
        both = sum_on(top * 2.0**-32, [dot]) + sum_on(top * 2.0**-24, [kept])
        result = sum_on(binade(both, LEAST_SINGLE) * 2.0**-31, [both]) + 0.0
        plain = dot + c
        return select(plain.is_nan, INVALID, select(_is_finite(plain), result, plain).to(F32))


@dataclass(frozen=True)
class Cdna4(Cdna3):
    """The same for 16-bit factors, but that zero has no sign."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return super().__call__(a, b, c) + 0.0


@dataclass(frozen=True)
class Cdna4Narrow(Cdna4):
    """Products of 8 bits and fewer are cut to 13. A further pair of factors is a block's scale."""

    is_scaled: bool = False
    _widens = False
    _product_bits = 13

    def _groups(self) -> list[slice]:
        return [slice(n, n + 8) for n in range(0, self.length - self.is_scaled, 8)]

    def _dot(self, a: Factors, b: Factors) -> tuple[Value, Value]:
        if not self.is_scaled:
            return super()._dot(a, b)
        dot, top = super()._dot(a[:-1], b[:-1])
        scale = a[-1].to(F64) * b[-1].to(F64)
        return dot * scale, top * scale


@dataclass(frozen=True)
class _Rdna(_Aligning):
    """The sum is an integer, on a grid 24 bits below the products or 26 below the accumulator."""

    result: Format

    @property
    def widens(self) -> bool:
        """F32 will do if it holds every product, and rounds the integer as the result should be."""
        return self.least[0] == LEAST_SINGLE or self.result is not F32

    def _grid(self, scales: Factors, start: Value) -> Value:
        least = 2.0 ** (1 - self.result.bias) if self.widens else 2.0**-50  # any product is above
        return largest(largest(*scales) * 2.0**-24, binade(start, least) * 2.0**-26)

    def _rounded(self, exact: Value) -> Value:
        """To f32, or ready for one more rounding to f16. What will round to zero has no sign."""
        if self.widens:
            least = 2.0 ** -(self.result.bias + self.result.mantissa_bits)
            exact = select(abs(exact) > least, exact, 0)
        return exact.to(F32) if self.result is F32 else narrow_to_odd(exact)

    def _finish(self, a: Factors, b: Factors, c: Value, exact: Value, invalid: int) -> Value:
        """A NaN factor comes first, then an invalid product, and then a NaN accumulator."""
        dot = total(products(a, b))
        plain = dot + c.to(dot.carrier)
        nan = select(c.is_nan & ~dot.is_nan, quieted(c).bits, invalid)
        for x, y in zip(a, b, strict=True):
            nan = select(x.compare("uno", y), _NAN_FACTOR, nan)
        special = select(plain.is_nan, nan.view(F32), plain.to(F32))
        return select(_is_finite(plain), self._rounded(exact), special)


@dataclass(frozen=True)
class Rdna3(_Rdna):
    """A term whose sign is not the accumulator's is added in ones' complement, so one unit off."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        if self.least[0] == LEAST_SINGLE:
            a, b = ([flush(each, F32) for each in factors] for factors in (a, b))
        format = a[0].carrier
        start, terms, scales = flush(c, F32).to(format), products(a, b), self._scales(a, b)
        grid = self._grid(scales, start)
        whole = total(units(grid, each, Op.TRUNC).to(I32) for each in (start, *terms))
        for term in terms:
            whole += (_signs(term) ^ _signs(start)) & (_signs(term) | 1)
        exact = select(largest(*scales).eq(0), start + 0.0, whole.to(format) * grid)
        if self.widens:  # it rounds to 24 bits first, and flushes only what is then a denormal
            exact = select(abs(exact) < LEAST_SINGLE * (1 - 2.0**-25), 0, exact)
        return self._finish(a, b, c, exact, _INVALID_BITS)


@dataclass(frozen=True)
class Rdna4(_Rdna):
    """Products are aligned in twos, or in fours if of 8 bits. Everything is rounded down."""

    is_8_bit: bool

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        format, size = a[0].carrier, 4 if self.is_8_bit else 2
        start, terms, scales = c.to(format), products(a, b), self._scales(a, b)
        grid = self._grid(scales, start)
        is_lost = (abs(start) < grid) & (grid > 2.0 ** (1 - self.result.bias))
        whole = select(is_lost, 0, units(grid, start, Op.FLOOR).to(I32))
        for n in range(0, self.length, size):
            own = usable(largest(*scales[n : n + size]) * 2.0**-24)
            group = total(units(own, each, Op.FLOOR).to(I32) for each in terms[n : n + size])
            whole += group >> ((grid.bits - own.bits) >> format.mantissa_bits).min(31).to(I32)
        exact = select(largest(*scales).eq(0), start + 0.0, whole.to(format) * grid)
        return self._finish(a, b, c, exact, _NAN_FACTOR if self.is_8_bit else _INVALID_BITS)


def _signs(value: Value) -> Value:
    """All ones if it is negative."""
    return value.dwords[-1].view(I32) >> 31
