"""The formats of typed buffers and images, which a descriptor chooses at run time."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache

from pumice.isa.targets import Generation
from pumice.semantics.mode import from_half, to_half
from pumice.semantics.ssa import Access, Op, Space
from pumice.semantics.values import F32, F64, I32, U32, Value, select
from pumice.semantics.wave import Wave


class Number(IntEnum):
    UNORM = 0
    SNORM = 1
    USCALED = 2
    SSCALED = 3
    UINT = 4
    SINT = 5
    FLOAT = 7
    SRGB = 9


_FIXED, _WHOLE = (0, 1, 2, 3, 4, 5), (4, 5, 7)
_ALL = (*_FIXED, 7)
# By gfx8's number: each channel's bits from the lowest up, then the kinds of number that gfx10 and
# gfx11 count through. Pumice lacks those with no bits given, which are packed floats.
_LAYOUTS: dict[int, tuple[tuple[int, ...], Sequence[int], Sequence[int]]] = {
    1: ((8,), _FIXED, _FIXED),
    2: ((16,), _ALL, _ALL),
    3: ((8, 8), _FIXED, _FIXED),
    4: ((32,), _WHOLE, _WHOLE),
    5: ((16, 16), _ALL, _ALL),
    6: ((), _ALL, (7,)),
    7: ((), _ALL, (7,)),
    8: ((2, 10, 10, 10), _FIXED, (0, 1, 4, 5)),
    9: ((10, 10, 10, 2), _FIXED, _FIXED),
    10: ((8,) * 4, _FIXED, _FIXED),
    11: ((32,) * 2, _WHOLE, _WHOLE),
    12: ((16,) * 4, _ALL, _ALL),
    13: ((32,) * 3, _WHOLE, _WHOLE),
    14: ((32,) * 4, _WHOLE, _WHOLE),
}
# Those that only images have, from 128 on gfx10 and from 64 later: the old number and layout.
_OF_IMAGES: dict[int, tuple[int, tuple[int, ...], Number]] = {
    0: (1, (8,), Number.SRGB),
    1: (3, (8, 8), Number.SRGB),
    2: (10, (8,) * 4, Number.SRGB),
    5: (16, (5, 6, 5), Number.UNORM),
    6: (17, (5, 5, 5, 1), Number.UNORM),
    7: (18, (1, 5, 5, 5), Number.UNORM),
    8: (19, (4,) * 4, Number.UNORM),
}
# t ** 0.4 over sRGB's curved part, in powers of t's root, to one part in 100,000
_ROOT = (0.03228557, 1.3767204, -0.99069534, 1.2106048, -1.0216026, 0.4970288, -0.10434413)
IDENTITY = 0o7654


def _packed(widths: Sequence[int]) -> int:
    return sum(width << 6 * channel for channel, width in enumerate(widths))


@cache
def _formats(generation: Generation) -> dict[int, int]:
    """From a descriptor's format to four widths of six bits, and above them the kind of number."""
    if generation < Generation.GFX10:
        old = {number: widths for number, (widths, *_) in _LAYOUTS.items()}
        old |= {number: widths for number, widths, _ in _OF_IMAGES.values()}
        return {number: _packed(widths) for number, widths in old.items()}
    is_gfx10 = generation is Generation.GFX10
    rows = [(row[0], kind) for row in _LAYOUTS.values() for kind in row[1 if is_gfx10 else 2]]
    formats = dict(enumerate(rows, 1))
    for index, (_, widths, number) in _OF_IMAGES.items():
        formats[128 + index if is_gfx10 else 64 + index - (index > 4)] = widths, number
    return {code: _packed(widths) | kind << 24 for code, (widths, kind) in formats.items()}


class TexelFormat:
    """`code` is the format; before gfx10, the layout's six bits with the kind of number above."""

    def __init__(self, wave: Wave, code: Value, selectors: Value) -> None:
        self._wave = wave
        self._selectors = [selectors.field(3 * n, 3) for n in range(4)]
        is_split = wave.target.generation < Generation.GFX10
        packed = wave.const(0)
        for known, entry in _formats(wave.target.generation).items():
            packed = select((code & 63 if is_split else code).eq(known), entry, packed)
        self._number = code >> 6 if is_split else packed >> 24
        self._widths = [packed.field(6 * n, 6) for n in range(4)]
        self._offsets = [sum(self._widths[:n], wave.const(0)) for n in range(5)]
        self.size = self._offsets[4] >> 3
        self.is_whole = self._is(Number.UINT, Number.SINT)
        self.is_signed = self._is(Number.SNORM, Number.SSCALED, Number.SINT)
        # The code of no format, as in a null descriptor, reads as zeros.
        wave.require(self.size.ne(0) & self._is(*Number) | code.eq(0))

    def _is(self, *kinds: Number) -> Value:
        return self._wave.const(sum(1 << kind for kind in kinds)).bit(self._number)

    def _pieces(self) -> list[tuple[int, int, Value]]:
        """The accesses that a texel may take: (dword, bytes, whether it does)."""
        short = [(0, size, self.size.eq(size)) for size in (1, 2)]
        return [*short, *((n, 4, self.size >= 4 * n + 4) for n in range(4))]

    def load(self, base: Value, offset: Value, wanted: Value) -> list[Value]:
        """A texel's dwords, which are zero where it is not wanted."""
        wave, dwords = self._wave, [self._wave.const(0)] * 4
        for n, size, exists in self._pieces():
            mask = select(exists, wave.ballot(wanted), 0)
            (part,) = wave.access(Op.LOAD, Access(Space.GLOBAL, size), mask, base + 4 * n, offset)
            dwords[n] = select(exists & wanted, part, dwords[n])
        return dwords

    def store(self, base: Value, offset: Value, wanted: Value, dwords: list[Value]) -> None:
        for n, size, exists in self._pieces():
            mask, access = select(exists, self._wave.ballot(wanted), 0), Access(Space.GLOBAL, size)
            self._wave.access(Op.STORE, access, mask, base + 4 * n, offset, dwords[n])

    def _scale(self, channel: int) -> Value:
        """What 1.0 is stored as."""
        one, width = self._wave.const(1), self._widths[channel].max(2)
        unsigned = select(
            self._is(Number.UNORM, Number.SRGB), (one << self._widths[channel].max(1)) - 1, 1
        )
        return select(self._is(Number.SNORM), (one << width - 1) - 1, unsigned).to(F32)

    def decode(self, dwords: list[Value]) -> list[Value]:
        """The bits of the four channels as they lie in memory, each a float or a whole number."""
        channels = []
        for n, (offset, width) in enumerate(zip(self._offsets, self._widths, strict=False)):
            dword = dwords[0]
            for index in range(1, n + 1):
                dword = select((offset >> 5).eq(index), dwords[index], dword)
            top = select(width.eq(0), 0, dword << -(offset + width))
            whole = select(self.is_signed, top.view(I32) >> -width, top >> -width)
            fixed = whole.view(I32).to(F32) / self._scale(n)
            fixed = select(self._is(Number.SNORM) & (fixed < -1), -1, fixed)
            fixed = select(self._is(Number.SRGB), _linear(fixed), fixed) if n < 3 else fixed
            floating = select(width.eq(16), from_half(whole).bits, whole.unsigned)
            value = select(self._is(Number.FLOAT), floating, fixed.bits)
            channels.append(select(self.is_whole, whole.unsigned, value))
        return channels

    def one(self) -> Value:
        return select(self.is_whole, 1, self._wave.const(1.0, F32).bits)

    def arrange(self, channels: list[Value]) -> list[Value]:
        """From memory's order to x, y, z and w."""
        arranged = []
        for selector in self._selectors:
            value = select(selector.eq(1), self.one(), 0)
            for n, channel in enumerate(channels):
                is_absent = self._widths[n].eq(0) & self.size.ne(0)
                present = select(is_absent, self.one(), channel) if n == 3 else channel
                value = select(selector.eq(4 + n), present, value)
            arranged.append(value)
        return arranged

    def encode(self, components: list[Value]) -> list[Value]:
        """The inverse of `decode` and `arrange`. Whole numbers are clamped to their channel."""
        wave, dwords = self._wave, [self._wave.const(0)] * 4
        wave.require(~self._is(Number.SRGB))
        for n, (offset, width) in enumerate(zip(self._offsets, self._widths, strict=False)):
            value = wave.const(0)
            for selector, component in reversed(
                list(zip(self._selectors, components, strict=True))
            ):
                value = select(selector.eq(4 + n), component, value)
            ones = select(width.eq(0), 0, wave.const(-1) >> -width)
            high = select(self.is_signed, ones >> 1, ones)
            low = select(self.is_signed, ~high + self._is(Number.SNORM).to(U32), 0).view(I32)
            scaled = (value.view(F32).to(F64) * self._scale(n).to(F64)).apply(Op.ROUNDEVEN)
            fixed = select(scaled > low.to(F64), scaled, select(scaled.is_nan, 0, low.to(F64)))
            fixed = select(fixed < high.to(F64), fixed, high.to(F64)).to(I32).unsigned
            whole = select(
                self.is_signed, value.view(I32).max(low).min(high).unsigned, value.min(high)
            )
            floating = select(width.eq(16), to_half(value.view(F32)), value)
            bits = select(self.is_whole, whole, select(self._is(Number.FLOAT), floating, fixed))
            for index in range(n + 1):
                dwords[index] |= select((offset >> 5).eq(index), (bits & ones) << offset, 0)
        return dwords


def _linear(srgb: Value) -> Value:
    t = (srgb + 0.055) * (1 / 1.055)
    root, power = t.apply(Op.SQRT), t.like(0)
    for coefficient in reversed(_ROOT):
        power = power.fma(root, coefficient)
    return select(srgb > 0.04045, select(srgb < 1, t * t * power, 1), srgb * (1 / 12.92))
