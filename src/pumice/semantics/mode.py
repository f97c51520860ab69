"""Floating-point arithmetic as the MODE register sets it: rounding, denormals and clamping."""

import math

from pumice.isa.targets import Generation
from pumice.semantics import state
from pumice.semantics.ssa import Op, Type
from pumice.semantics.values import F16, F32, F64, I32, Format, Operand, Value, copy_sign, select
from pumice.semantics.wave import Wave

TOWARD_ZERO = 3


def flush(value: Value, format: Format) -> Value:
    return select(abs(value) < 2.0 ** (1 - format.bias), copy_sign(value.like(0), value), value)


def from_half(bits: Value) -> Value:
    return bits.apply(Op.FROM_HALF, to=Type.F32)


def to_half(value: Value) -> Value:
    return value.apply(Op.TO_HALF, to=Type.I32).unsigned


def directed(mode: Value, format: Format, a: Value, b: Operand, c: Value) -> Value:
    args = (value.to(F64) for value in (a, a.like(b), c))
    return mode.apply(Op.DIRECTED_FMA, *args, to=Type.F64, detail=format.bits).to(format)


class Arithmetic:
    """The operations on one format. F16 results get their last rounding in `encode`."""

    def __init__(self, wave: Wave, format: Format) -> None:
        self.format = format
        shift = 0 if format is F32 else 2
        self._rounding = wave.scalar(state.ROUNDING).field(shift, 2)
        self._keeps_inputs = wave.scalar(state.DENORMALS).bit(shift)
        self._keeps_results = wave.scalar(state.DENORMALS).bit(shift + 1)
        self._ieee = wave.scalar(state.MODE_FLAGS).bit(state.IEEE_BIT)
        self._clamps_nan = wave.scalar(state.MODE_FLAGS).bit(state.DX10_CLAMP_BIT)
        if wave.target.generation >= Generation.GFX12:  # where they are no longer a choice
            self._ieee, self._clamps_nan = wave.truth(False), wave.truth(True)
        self.clamps_overflow = wave.scalar(state.MODE_FLAGS).bit(state.FP16_OVFL_BIT)

    def input(self, value: Value) -> Value:
        return select(self._keeps_inputs, value, flush(value, self.format))

    def encode(self, value: Value, clamp: bool = False, omod: int = 0) -> Value:
        """A result's bits, after the output modifiers."""
        if omod:
            scaled = value * (2.0, 4.0, 0.5)[omod - 1] + 0.0  # -0 becomes +0
            value = select(self._ieee | self._keeps_results, value, scaled)
        if clamp:
            clamped = select(value > 0, select(value < 1, value, 1), 0)
            value = select(value.is_nan & ~self._clamps_nan, value, clamped)
        if self.format is F16:
            bits = to_half(value)
            overflowed = (bits & 0x7FFF).eq(0x7C00) & (abs(value) < math.inf)
            bits = select(self.clamps_overflow & overflowed, bits - 1, bits)
            return select(self._keeps_results | (bits & 0x7C00).ne(0), bits, bits & 0x8000)
        return select(self._keeps_results, value, flush(value, self.format)).bits

    def _rounded(self, nearest: Value, a: Value, b: Operand, c: Value) -> Value:
        """`a * b + c` in the current rounding mode, given how it rounds to nearest."""
        return select(self._rounding.eq(0), nearest, directed(self._rounding, self.format, a, b, c))

    def add(self, a: Value, b: Value) -> Value:
        return self._rounded(a + b, a, 1, b)

    def multiply(self, a: Value, b: Value) -> Value:
        return self._rounded(a * b, a, b, copy_sign(a.like(0), a * b))

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return self._rounded(_sum_to_odd(a * b, c) if self.format is F16 else a.fma(b, c), a, b, c)

    def convert(self, value: Value) -> Value:
        """An integer or a wider float, rounded."""
        exact = value.to(F64)
        return self._rounded(value.to(self.format), exact, 1, copy_sign(exact.like(0), exact))

    def minimum(self, a: Value, b: Value) -> Value:
        zeros = (a.bits | b.bits).view(F64 if a.width == 64 else F32)
        return self._number(a, b, select(a.eq(b), zeros, select(a < b, a, b)))

    def maximum(self, a: Value, b: Value) -> Value:
        zeros = (a.bits & b.bits).view(F64 if a.width == 64 else F32)
        return self._number(a, b, select(a.eq(b), zeros, select(a > b, a, b)))

    def strict_minimum(self, a: Value, b: Value) -> Value:
        """IEEE 754-2019's: a NaN always wins."""
        return select(a.compare("uno", b), a + b, self.minimum(a, b))

    def strict_maximum(self, a: Value, b: Value) -> Value:
        return select(a.compare("uno", b), a + b, self.maximum(a, b))

    def _number(self, a: Value, b: Value, ordered: Value) -> Value:
        """A NaN loses to a number, unless it signals in IEEE mode."""
        nan, other = select(a.is_nan, a, b), select(a.is_nan, b, a)
        signals = self._ieee & ~nan.bits.bit(51 if a.width == 64 else 22)
        return select(a.compare("uno", b), select(signals, a + b, other), ordered)


def _sum_to_odd(a: Value, b: Value) -> Value:
    """`a + b` rounded to odd, so that rounding it again to half precision does no harm."""
    total = a + b
    b_part = total - a
    error = (a - (total - b_part)) + (b - b_part)
    overshot = (total.bits ^ error.bits).view(I32) >> 31
    return select(error.compare("one", 0), (total.view(I32) + overshot | 1).view(F32), total)
