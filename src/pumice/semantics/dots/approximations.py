"""Adders that are much quicker than the models, and whose error is of the same size.

Most of a card's error comes from how often it rounds, so these round as often. RDNA also drops low
bits always in one direction, which adds up over a long sum; the constants here were fitted to that.
tests/semantics/test_matrix_sums.py holds each to its model.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pumice.semantics.dots.grids import binade, sum_on, total
from pumice.semantics.dots.models import Adder, Factors
from pumice.semantics.values import F32, F64, I32, Value, select

UNIT = 2.0**-26  # RDNA's grid, as a share of the accumulator
IN_WMMA = 16  # products
# Takes the accumulator, the sum of an instruction's products, and the first of those.
Finish = Callable[[Value, Value, Value], Value]


def _dot(a: Factors, b: Factors) -> Value:
    return Adder(len(a) - 1)(a[1:], b[1:], a[0] * b[0])


def _pairs(a: Factors, b: Factors) -> list[Value]:
    return [_dot(a[n : n + 2], b[n : n + 2]) for n in range(0, len(a), 2)]


@dataclass(frozen=True)
class Grouped(Adder):
    """Products of 16 bits and fewer, whose sum in f32 is nearly exact."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + _dot(a, b)


@dataclass(frozen=True)
class Scaled(Adder):
    """A block of narrow products. A further pair of factors is its scale."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        scale = a[-1].to(F64) * b[-1].to(F64)
        return (c.to(F64) + _dot(a[:-1], b[:-1]).to(F64) * scale).to(F32)


@dataclass(frozen=True)
class Wide(Adder):
    """Products of 22 bits, whose sum in f32 would have half as much error again as a card's."""

    _widens = True

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + _dot(a, b).to(F32)


@dataclass(frozen=True)
class NearlyExact(Adder):
    _widens = True

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return (c.to(a[0].carrier) + _dot(a, b)).to(F32)


@dataclass(frozen=True)
class Paired(Adder):
    """CDNA 2's own tree, but that it keeps denormals on the way."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + total(_pairs(a, b))


@dataclass(frozen=True)
class Rdna3(Adder):
    """An instruction's products are summed from zero, so that any hardware can make that sum.

    What the card loses depends on each product's sign and size. `finish` takes the first as a
    sample of them all. It spares a sum that has bits to spare, such as one of small integers.
    """

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return self.finish(c, _dot(a[::2], b[::2]) + _dot(a[1::2], b[1::2]), a[0] * b[0])

    @staticmethod
    def finish(c: Value, dot: Value, first: Value) -> Value:
        raise NotImplementedError


@dataclass(frozen=True)
class Rdna3Half(Rdna3):
    """A product of the other sign than the sum's loses a unit, and one that is cut loses less."""

    @staticmethod
    def finish(c: Value, dot: Value, first: Value) -> Value:
        plain = c + dot
        loses = (plain.bits & 3).ne(0) & plain.ne(c)
        cut = select(loses & first.ne(0), c.fma(-6 * UNIT, dot), dot)
        complemented = c.fma(-0.12, first).fma(29 * UNIT, cut)
        return c + select(loses & _differ_in_sign(first, plain), complemented, cut)


@dataclass(frozen=True)
class Rdna3Bfloat(Rdna3):
    """These products are shorter, so rounding hides their loss unless they are large for the sum
    or have bits below its last. `finish` can take the sum of `count` instructions."""

    @staticmethod
    def finish(c: Value, dot: Value, first: Value, count: int = 1) -> Value:
        plain, unit = c + dot, count * UNIT
        is_opposite = _differ_in_sign(first, plain)
        if_rounded = c.fma(select(is_opposite, c.like(-17.3 * unit), -3 * unit), dot)
        if_exact = c.fma(-0.72 * unit, select(is_opposite, first.fma(14 * unit, dot), dot))
        scale = select(is_opposite, c, c * 0.25)  # the grid is finer than the sum's last bit
        is_rounded = (scale + first - scale).compare("one", first)
        return c + select(is_rounded, if_rounded, select((plain.bits & 255).ne(0), if_exact, dot))


@dataclass(frozen=True)
class Rdna4Half(Adder):
    """Pairs of products are rounded down to the accumulator's grid, so integers stay exact."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + sum_on(binade(_finite(c)) * UNIT, _pairs(a, b))


def _differ_in_sign(a: Value, b: Value) -> Value:
    return (a.bits ^ b.bits).view(I32) < 0


def _finite(value: Value) -> Value:
    return select(abs(value) < math.inf, value, 0)
