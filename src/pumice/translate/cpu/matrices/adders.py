"""Adders that suit the host's instructions. Their error is that of the adders they stand for.

AMX multiplies pairs of bf16s. It sums the first products of the pairs and the second ones apart,
each in f32, adds those two, and adds that to the accumulator.
"""

import math
from dataclasses import dataclass

from pumice.semantics.dots import approximations as fast
from pumice.semantics.dots.approximations import IN_WMMA, UNIT, Finish
from pumice.semantics.dots.grids import total
from pumice.semantics.dots.models import Adder, Factors
from pumice.semantics.values import F32, Value, select

HALVES_IN_TILE = 8  # each product of f16s takes four of a tile's 32


def split(value: Value, bits: int) -> tuple[Value, Value]:
    """Its first bits, and the rest."""
    upper = (value.bits & -(1 << 24 - bits)).view(F32)
    return upper, value - upper


def split_right(value: Value) -> tuple[Value, Value]:
    return split(value, 8)


def _dot(a: Factors, b: Factors) -> Value:
    return Adder(len(a))(a, b, a[0].like(0))


def _plainly(c: Value, dot: Value, _first: Value) -> Value:
    return c + dot


def _downward(c: Value, dot: Value, _first: Value) -> Value:
    """What RDNA 4 loses goes by the mean of an instruction's partial sums, if they are inexact."""
    plain = c + dot
    is_inexact = ((plain - c).ne(dot) | (dot.bits & 15).ne(0)) & (abs(plain) < math.inf)
    return c + select(is_inexact, abs(dot.fma(0.5, c)).fma(-1.75 * UNIT, dot), dot)


_FINISHES: dict[type, Finish] = {
    fast.Rdna3Half: fast.Rdna3Half.finish,
    fast.Rdna3Bfloat: fast.Rdna3Bfloat.finish,
    fast.Rdna4Half: _downward,
}


@dataclass(frozen=True)
class Tiled(Adder):
    """AMX's bits wherever it neither flushes a denormal nor has to split an infinity.

    With `finish`, the products are summed from zero, and that adds them to the accumulator.
    """

    are_halves: bool
    finish: Finish | None
    is_rough: bool

    @property
    def depth(self) -> int:
        """The products in one of AMX's instructions."""
        return HALVES_IN_TILE if self.are_halves else self.length

    def split_left(self, value: Value) -> tuple[Value, Value]:
        """Products with three bits have an exact sum, and those with the rest hardly add an error.
        Those with eight are rounded about as often as on RDNA 3."""
        return split(value, 8 if self.is_rough else 3)

    def left_pair(self, value: Value) -> Value:
        upper, lower = self.split_left(value)
        return upper.bits | lower.bits >> 16

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        parts = (slice(n, n + self.depth) for n in range(0, self.length, self.depth))
        dot = total(self._instruction(a[part], b[part]) for part in parts)
        return (self.finish or _plainly)(c, dot, a[0] * b[0])

    def _instruction(self, a: Factors, b: Factors) -> Value:
        if not self.are_halves:
            return _dot(a[::2], b[::2]) + _dot(a[1::2], b[1::2])
        upper, lower = zip(*map(split_right, b), strict=True)
        lefts = zip(*map(self.split_left, a), strict=True)
        dot = total(_dot([*each, *each], [*upper, *lower]) for each in lefts)
        return select(dot.is_nan, _dot(a, b), dot)


@dataclass(frozen=True)
class InPairs(Adder):
    """The bits of AVX-512's `vdpbf16ps`, which takes the second of each pair first."""

    finish: Finish

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        left, right = ([each[n ^ 1] for n in range(self.length)] for each in (a, b))
        return self.finish(c, _dot(left, right), a[0] * b[0])


def may_be_tiled(adder: object) -> bool:
    """An instruction of AMX rounds once, so it gains nothing for a card that rounds very often."""
    if type(adder) in _FINISHES:
        return True
    kinds = Adder, fast.Grouped, fast.Wide
    return isinstance(adder, Adder) and type(adder) in kinds and adder.length >= HALVES_IN_TILE


def for_tiles(adder: Adder, format: str) -> Tiled:
    finish = _FINISHES.get(type(adder))
    length = IN_WMMA if finish else adder.length
    return Tiled(length, format == "f16", finish, is_rough=isinstance(adder, fast.Rdna3))


def for_pairs(adder: Adder) -> InPairs:
    tiled = for_tiles(adder, "bf16")
    return InPairs(tiled.length, tiled.finish or _plainly)
