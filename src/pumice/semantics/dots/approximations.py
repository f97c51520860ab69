"""Adders that are much quicker than the models, and whose error is of the same size.

Most of a card's error comes from how often it rounds, so these round as often. RDNA also drops low
bits always in one direction, which adds up over a long sum; the constants here were fitted to that.
tests/semantics/test_matrix_sums.py holds each to its model.
"""

import math
from dataclasses import dataclass

from pumice.semantics.dots.grids import binade, sum_on, total
from pumice.semantics.dots.models import Adder, Factors
from pumice.semantics.values import F32, F64, Value, select

_UNIT = 2.0**-26  # RDNA's grid, as a share of the accumulator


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
class Rdna3Half(Adder):
    """Each product loses half a unit, on average, against the accumulator's sign."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + super().__call__(a, b, select(abs(c) < math.inf, c * (-0.75 * _UNIT), 0))


@dataclass(frozen=True)
class Rdna3Bfloat(Adder):
    """Products fit the grid, but one of the other sign loses a unit. The first stands for both."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        first = a[0] * b[0]
        loss = _finite(c.fma(-1.8, first) * _UNIT)
        return c + (_dot(a, b) + select((first.bits ^ c.bits).bit(31), loss, 0))


@dataclass(frozen=True)
class Rdna4Half(Adder):
    """Pairs of products are rounded down to the accumulator's grid, so integers stay exact."""

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        return c + sum_on(binade(_finite(c)) * _UNIT, _pairs(a, b))


def _finite(value: Value) -> Value:
    return select(abs(value) < math.inf, value, 0)
