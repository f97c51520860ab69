"""Floating-point arithmetic as the MODE register sets it: rounding, denormals and clamping."""

import math

from pumice.isa.targets import Generation
from pumice.semantics import state
from pumice.semantics.ssa import Op, Type
from pumice.semantics.values import F16, F32, F64, Format, Operand, Value, copy_sign, select
from pumice.semantics.wave import Wave

TOWARD_ZERO = 3
INVALID = -math.nan  # what an invalid operation gives, on a card as on x86-64


def flush(value: Value, format: Format) -> Value:
    return select(abs(value) < 2.0 ** (1 - format.bias), copy_sign(value.like(0), value), value)


def from_half(bits: Value) -> Value:
    return bits.apply(Op.FROM_HALF, to=Type.F32)


def to_half(value: Value) -> Value:
    return value.apply(Op.TO_HALF, to=Type.I32).unsigned


def quieted(nan: Value) -> Value:
    return (nan.bits | 1 << nan.carrier.mantissa_bits - 1).view(nan.carrier)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """`a + b`, and what its rounding lost."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _to_odd(rounded: Value, error: Value) -> Value:
    """A result rounded to odd instead, so that rounding it again to fewer bits does no harm."""
    overshot = (rounded.bits ^ error.bits) >> rounded.width - 1
    odd = (rounded.bits - overshot | 1).view(rounded.carrier)
    return select(error.compare("one", 0), odd, rounded)


def sum_to_odd(a: Value, b: Value) -> Value:
    return _to_odd(*two_sum(a, b))


def narrow_to_odd(value: Value) -> Value:
    """An F64 as an F32, for rounding to half precision."""
    rounded = value.to(F32)
    return _to_odd(rounded, (value - rounded.to(F64)).to(F32))


def directed(mode: Value, format: Format, a: Value, b: Operand, c: Value) -> Value:
    args = (value.to(F64) for value in (a, a.like(b), c))
    return mode.apply(Op.DIRECTED_FMA, *args, to=Type.F64, detail=format.bits).to(format)


class Arithmetic:
    """The operations on one format. F16 results get their last rounding in `encode`.

    `flushes` overrules what MODE says of denormal results, and if it is true of inputs too.
    """

    def __init__(self, wave: Wave, format: Format, flushes: bool | None = None) -> None:
        self.format = format
        shift = 0 if format is F32 else 2
        self._rounding = wave.scalar(state.ROUNDING).field(shift, 2)
        self._keeps_inputs = wave.scalar(state.DENORMALS).bit(shift)
        self.keeps_results = wave.scalar(state.DENORMALS).bit(shift + 1)
        self.ieee = wave.scalar(state.MODE_FLAGS).bit(state.IEEE_BIT)
        self._clamps_nan = wave.scalar(state.MODE_FLAGS).bit(state.DX10_CLAMP_BIT)
        self.clamps_overflow = wave.scalar(state.MODE_FLAGS).bit(state.FP16_OVFL_BIT)
        self._scales = ~self.ieee & (wave.truth(True) if flushes else ~self.keeps_results)
        self.quiets = self.ieee
        if wave.target.generation >= Generation.GFX12:  # where they are no longer a choice
            self.ieee = wave.truth(False)
            self._clamps_nan = self._scales = self.quiets = wave.truth(True)
        if flushes is not None:
            self.keeps_results = wave.truth(not flushes)
        if flushes:
            self._keeps_inputs = wave.truth(False)

    def input(self, value: Value) -> Value:
        return select(self._keeps_inputs, value, flush(value, self.format))

    def encode(self, value: Value, clamp: bool = False, omod: int = 0) -> Value:
        """A result's bits. The output modifiers come after the rounding, and before the flush."""
        if omod:
            value = select(self._scales, self._scaled(value, omod), value)
        if clamp:
            value = self.clamped(value)
        value = self._flushed(value, value)
        return self._half(value) if self.format is F16 else value.bits

    def clamped(self, value: Value) -> Value:
        clamped = select(value > 0, select(value < 1, value, 1), 0)
        return select(value.is_nan & ~self._clamps_nan, value, clamped)

    def _half(self, value: Value) -> Value:
        bits = to_half(value)
        overflowed = (bits & 0x7FFF).eq(0x7C00) & (abs(value) < math.inf)
        return select(self.clamps_overflow & overflowed, bits - 1, bits)

    def _is_tiny(self, value: Value, scale: int = 1) -> Value:
        """Whether `value / scale` is below the normal range even when rounded to all its bits."""
        least = 2.0 ** (1 - self.format.bias)
        return abs(value) < scale * least * (1 - 2.0**-12 * (self.format is F16))

    def _flushed(self, value: Value, witness: Value, scale: int = 1) -> Value:
        """A result that has been rounded as a denormal no longer tells, but its double does."""
        zero = copy_sign(value.like(0), value)
        return select(self.keeps_results, value, select(self._is_tiny(witness, scale), zero, value))

    def _scaled(self, value: Value, omod: int) -> Value:
        rounded = from_half(self._half(value)) if self.format is F16 else value
        factor = (2.0, 4.0, 0.5)[omod - 1]
        scaled = self.product(rounded, value.like(factor))
        if factor < 1:
            scaled = select(self._is_tiny(rounded, 2), copy_sign(value.like(0), value), scaled)
        return select(self._is_tiny(value), 0, scaled)

    def _rounded(self, nearest: Value, a: Value, b: Operand, c: Value) -> Value:
        """`a * b + c` in the current rounding mode, given how it rounds to nearest."""
        other = directed(self._rounding, self.format, a, b, c)
        if self.format is F16:  # `encode` must still see that it is an overflow
            other = select(self.clamps_overflow & abs(other).eq(math.inf), nearest, other)
        return select(self._rounding.eq(0), nearest, other)

    def add(self, a: Value, b: Value) -> Value:
        return self._rounded(a + b, a, 1, b)

    def product(self, a: Value, b: Value) -> Value:
        """Not flushed."""
        return self._rounded(a * b, a, b, copy_sign(a.like(0), a * b))

    def multiply(self, a: Value, b: Value) -> Value:
        return self._flushed(self.product(a, b), self.product(a + a, b), 2)

    def fused(self, a: Value, b: Value, c: Value) -> Value:
        """Not flushed."""
        if self.format is not F16:
            return self._rounded(a.fma(b, c), a, b, c)
        odd = sum_to_odd(a * b, c).apply(Op.NAMED, a, b, c, detail="fma to odd")
        return self._rounded(odd, a, b, c)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return self._flushed(self.fused(a, b, c), self.fused(a + a, b, c + c), 2)

    def wide_fma(self, a: Value, b: Value, c: Value) -> Value:
        """Singles' sum, rounded once to a half."""

        def to_odd(a: Value, b: Value, c: Value) -> Value:
            return narrow_to_odd(sum_to_odd(a * b, c))

        x, y, z = (each.to(F64) for each in (a, b, c))
        result = self._rounded(
            to_odd(x, y, z).apply(Op.NAMED, a, b, c, detail="fma to odd"), x, y, z
        )
        return self._flushed(result, self._rounded(to_odd(x + x, y, z + z), x + x, y, z + z), 2)

    def convert(self, value: Value) -> Value:
        """An integer or a wider float, rounded."""

        def rounded(value: Value) -> Value:
            exact = value.to(F64)
            return self._rounded(value.to(self.format), exact, 1, copy_sign(exact.like(0), exact))

        if not value.floating:
            return rounded(value)
        return self._flushed(rounded(value), rounded(value + value), 2)

    def whole(self, value: Value) -> Value:
        """Rounded to an integer."""
        result = value.apply(Op.ROUNDEVEN)
        for mode, op in enumerate((Op.CEIL, Op.FLOOR, Op.TRUNC), 1):
            result = select(self._rounding.eq(mode), value.apply(op), result)
        return result

    def minimum(self, a: Value, b: Value) -> Value:
        zeros = (a.bits | b.bits).view(a.carrier)
        result = self._number(a, b, select(a.eq(b), zeros, select(a < b, a, b)))
        return result.apply(Op.NAMED, a, b, self.ieee, detail="minimum")

    def maximum(self, a: Value, b: Value) -> Value:
        zeros = (a.bits & b.bits).view(a.carrier)
        result = self._number(a, b, select(a.eq(b), zeros, select(a > b, a, b)))
        return result.apply(Op.NAMED, a, b, self.ieee, detail="maximum")

    def strict_minimum(self, a: Value, b: Value) -> Value:
        """IEEE 754-2019's: a NaN always wins."""
        return select(a.compare("uno", b), a + b, self.minimum(a, b))

    def strict_maximum(self, a: Value, b: Value) -> Value:
        return select(a.compare("uno", b), a + b, self.maximum(a, b))

    def _number(self, a: Value, b: Value, ordered: Value) -> Value:
        """A NaN loses to a number, unless it signals in IEEE mode."""
        nan, other = select(a.is_nan, a, b), select(a.is_nan, b, a)
        signals = self.ieee & ~nan.bits.bit(a.carrier.mantissa_bits - 1)
        return select(a.compare("uno", b), select(signals | other.is_nan, a + b, other), ordered)
