"""Moving a whole wave's data between a buffer and addresses that are a ramp.

Each pattern is a function of the module, in which lanes that lie side by side move together. It
takes the strides that are known only at run time. Where those lanes are not neighbours in the wave,
as in a tile that is transposed, a shuffle makes them so.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import for_each_lane, load_lane
from pumice.translate.llvm import Typed

SIZES = 1, 2, 4, 8, 16
_WIDEST_SHUFFLED = 8
_Strides = Sequence[int | Typed]


def dense_bits(strides: _Strides, size: int) -> int:
    """How many of the lane number's low bits step through memory with no gap."""
    return next((n for n, stride in enumerate(strides) if stride != size << n), len(strides))


def gather(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    """The buffer is written in whole vectors, since a load cannot be served from several stores."""
    ir, pattern = frame.ir, _Pattern(frame, strides, size, _dense_first(strides, size))

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        room = pattern.room(buffer)
        for vector, runs in pattern.vectors(room, memory, unknown):
            parts = [load_lane(ir, each, pattern.run_size) for each in runs]
            ir.store(ir.concatenate(parts) if parts[0].lanes else ir.vector_of(parts), vector)
        pattern.shuffle(room, buffer, [*map(pattern.lanes.index, sorted(pattern.lanes))])

    ir.invoke((gather, *pattern.key), write, buffer, memory, *pattern.unknown)


def scatter(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    known = [each for each in strides if isinstance(each, int)]
    offsets = sorted(lane_offsets(known))
    are_apart = known == strides and all(b - a >= size for a, b in pairwise(offsets))
    bits = _dense_first(strides, size) if are_apart else range(len(strides))  # the last lane wins
    ir, pattern = frame.ir, _Pattern(frame, strides, size, bits)

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        room, length = pattern.room(buffer), pattern.run_size
        pattern.shuffle(buffer, room, pattern.lanes)
        for vector, runs in pattern.vectors(room, memory, unknown):
            for n, place in enumerate(runs):
                ir.store(load_lane(ir, ir.at(vector, n * length), length), place)

    ir.invoke((scatter, *pattern.key), write, buffer, memory, *pattern.unknown)


def scatter_active(
    frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int, mask: Typed
) -> None:
    """Lane by lane, in order. At least one must be active."""
    ir, pattern = frame.ir, _Pattern(frame, strides, size, range(len(strides)))
    offsets = lane_offsets([each if isinstance(each, int) else 0 for each in strides])
    bits = [bit for bit, each in enumerate(strides) if isinstance(each, Typed)]

    def write(buffer: Typed, memory: Typed, mask: Typed, *unknown: Typed) -> None:
        def store(lane: Typed) -> None:
            entry = ir.at(ir.table("i64", offsets), ir.op("mul", lane, 8))
            place = ir.at(memory, ir.load("i64", entry, align=8))
            for bit, stride in zip(bits, unknown, strict=True):
                place = ir.at(place, ir.op("mul", ir.op("and", ir.op("lshr", lane, bit), 1), stride))
            ir.store(load_lane(ir, ir.at(buffer, ir.op("mul", lane, size)), size), place)

        for_each_lane(ir, mask, store)

    ir.invoke((scatter_active, *pattern.key), write, buffer, memory, mask, *pattern.unknown)


def _dense_first(strides: _Strides, size: int) -> Sequence[int]:
    """The bits of the lane number, in an order that gives longer runs if any does."""
    bits: list[int] = []
    while size << len(bits) in strides:
        bits.append(strides.index(size << len(bits)))
    if size > _WIDEST_SHUFFLED or len(bits) < dense_bits(strides, size) + 2:
        return range(len(strides))
    return [*bits, *(bit for bit in range(len(strides)) if bit not in bits)]


class _Pattern:
    """The lanes, in the order that `bits` of their numbers give."""

    def __init__(self, frame: Frame, strides: _Strides, size: int, bits: Sequence[int]) -> None:
        self._ir, self._size = frame.ir, size
        self._strides = [strides[bit] for bit in bits]
        self._vector_bits = frame.slice_bits - (max(size // 4, 1).bit_length() - 1)
        self._run_bits = min(dense_bits(self._strides, size), self._vector_bits)
        self.run_size = size << self._run_bits
        self.lanes = lane_offsets([1 << bit for bit in bits])
        self.key = size, *bits, *(x if isinstance(x, int) else None for x in self._strides)
        self.unknown = [each for each in self._strides if isinstance(each, Typed)]

    def room(self, buffer: Typed) -> Typed:
        """Where the lanes lie in that order."""
        if self.lanes == sorted(self.lanes):
            return buffer
        return self._ir.let("ptr", f"alloca [{self._size * len(self.lanes)} x i8], align 64")

    def shuffle(self, source: Typed, target: Typed, order: Sequence[int]) -> None:
        if source is not target:
            lanes = self._ir.load(f"i{8 * self._size}", source, len(order))
            self._ir.store(self._ir.shuffle(lanes, None, order), target)

    def vectors(
        self, room: Typed, memory: Typed, unknown: Sequence[Typed]
    ) -> Iterator[tuple[Typed, list[Typed]]]:
        """Each host vector of the room, or slice if its lanes are smaller than dwords, with the
        places of its runs."""
        ir, given, bits = self._ir, iter(unknown), self._vector_bits
        strides = [each if isinstance(each, int) else next(given) for each in self._strides]
        for n, first in enumerate(ir.spread(memory, strides[bits:])):
            runs = ir.spread(first, strides[self._run_bits : bits])
            yield ir.at(room, n * self._size << bits), runs
