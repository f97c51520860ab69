"""Moving a whole wave's data between a buffer and addresses that are a ramp.

Each pattern is a function of the module, in which lanes that lie side by side move together. It
takes the strides that are known only at run time. Where those lanes are not neighbours in the wave,
as in a tile that is transposed, a shuffle makes them so.
"""

from collections.abc import Sequence
from itertools import pairwise

from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import for_each_lane, load_lane
from pumice.translate.cpu.memory.transposes import HALF, take_part
from pumice.translate.llvm import Typed

SIZES = 1, 2, 4, 8, 16
_WIDEST_SHUFFLED = 8
_Strides = Sequence[int | Typed]


def dense_bits(strides: _Strides, size: int) -> int:
    """How many of the lane number's low bits step through memory with no gap."""
    return next((n for n, stride in enumerate(strides) if stride != size << n), len(strides))


def gather(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    """The buffer is written in whole vectors, since a load cannot be served from several stores."""
    if not frame.has_masks and (bits := _bits_in_half(frame, strides, size)):
        _gather_halves(frame, buffer, memory, strides, size, bits)
        return
    ir, pattern = frame.ir, _Pattern(frame, strides, size, _dense_first(strides, size))

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        def load(places: Sequence[Typed]) -> Typed:
            parts = [load_lane(ir, each, pattern.run_size) for each in places]
            return ir.concatenate(parts) if parts[0].lanes else ir.vector_of(parts)

        runs = pattern.runs(memory, unknown)
        if pattern.is_shuffled:
            lanes = ir.view(load(runs), f"i{8 * size}", frame.wave_size)
            order = [*map(pattern.lanes.index, range(frame.wave_size))]
            ir.store(ir.shuffle(lanes, None, order), buffer)
            return
        for n in range(0, len(runs), pattern.runs_in_vector):
            vector = load(runs[n : n + pattern.runs_in_vector])
            ir.store(vector, ir.at(buffer, n * pattern.run_size))

    ir.invoke((gather, *pattern.key), write, buffer, memory, *pattern.unknown)


def _bits_in_half(frame: Frame, strides: _Strides, size: int) -> Sequence[int]:
    """Those of the lane number that step through half an AVX2 vector, if no slice has them."""
    steps = [size << n for n in range((HALF // size).bit_length() - 1)]
    is_across = size >= 4 and all(each in strides[frame.slice_bits :] for each in steps)
    return [strides.index(each, frame.slice_bits) for each in steps] if is_across else []


def _gather_halves(
    frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int, bits: Sequence[int]
) -> None:
    ir, others = frame.ir, [bit for bit in range(len(strides)) if bit not in bits]
    pattern, parts = _Pattern(frame, strides, size, [*bits, *others]), HALF // size

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        places = ir.spread(memory, pattern.strides(unknown)[len(bits) :])
        for first in range(0, len(places), frame.slice_width):
            own = places[first : first + frame.slice_width]
            halves = [ir.load(f"i{8 * size}", each, parts, "volatile") for each in own]
            for part in range(parts):
                target = ir.at(buffer, size * pattern.lanes[first * parts + part])
                ir.store(take_part(ir, halves, parts, part), target)

    ir.invoke((_gather_halves, *pattern.key), write, buffer, memory, *pattern.unknown)


def scatter(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    known = [each for each in strides if isinstance(each, int)]
    offsets = sorted(lane_offsets(known))
    are_apart = known == strides and all(b - a >= size for a, b in pairwise(offsets))
    bits = _dense_first(strides, size) if are_apart else range(len(strides))  # the last lane wins
    ir, pattern = frame.ir, _Pattern(frame, strides, size, bits)

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        length = pattern.run_size
        lanes = pattern.is_shuffled and ir.load(f"i{8 * size}", buffer, frame.wave_size)
        for n, place in enumerate(pattern.runs(memory, unknown)):
            if lanes:
                run = ir.shuffle(lanes, None, pattern.lanes[n * length // size :][: length // size])
            else:
                run = load_lane(ir, ir.at(buffer, n * length), length)
            ir.store(run, place)

    ir.invoke((scatter, *pattern.key), write, buffer, memory, *pattern.unknown)


def scatter_active(
    frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int, mask: Typed
) -> None:
    """Lane by lane, in order. At least one must be active."""
    ir = frame.ir
    offsets = lane_offsets([each if isinstance(each, int) else 0 for each in strides])
    bits = [bit for bit, each in enumerate(strides) if isinstance(each, Typed)]

    def write(buffer: Typed, memory: Typed, mask: Typed, *unknown: Typed) -> None:
        def store(lane: Typed) -> None:
            entry = ir.at(ir.table("i64", offsets), ir.op("mul", lane, 8))
            place = ir.at(memory, ir.load("i64", entry, align=8))
            for bit, stride in zip(bits, unknown, strict=True):
                is_set = ir.op("and", ir.op("lshr", lane, bit), 1)
                place = ir.at(place, ir.op("mul", is_set, stride))
            ir.store(load_lane(ir, ir.at(buffer, ir.op("mul", lane, size)), size), place)

        for_each_lane(ir, mask, store)

    key = scatter_active, size, *_known(strides)
    ir.invoke(key, write, buffer, memory, mask, *_unknown(strides))


def _known(strides: _Strides) -> list[int | None]:
    return [each if isinstance(each, int) else None for each in strides]


def _unknown(strides: _Strides) -> list[Typed]:
    return [each for each in strides if isinstance(each, Typed)]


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
        self._ir = frame.ir
        self._strides = [strides[bit] for bit in bits]
        self._vector_bits = frame.slice_bits - (max(size // 4, 1).bit_length() - 1)
        self._run_bits = min(dense_bits(self._strides, size), self._vector_bits)
        self.run_size = size << self._run_bits
        # Where lanes are smaller than dwords, a slice stands for the vector.
        self.runs_in_vector = 1 << self._vector_bits - self._run_bits
        self.lanes = lane_offsets([1 << bit for bit in bits])
        self.is_shuffled = self.lanes != sorted(self.lanes)
        self.key = size, *bits, *_known(self._strides)
        self.unknown = _unknown(self._strides)

    def strides(self, unknown: Sequence[Typed]) -> list[int | Typed]:
        given = iter(unknown)
        return [each if isinstance(each, int) else next(given) for each in self._strides]

    def runs(self, memory: Typed, unknown: Sequence[Typed]) -> list[Typed]:
        ir, strides, bits = self._ir, self.strides(unknown), self._vector_bits
        firsts = ir.spread(memory, strides[bits:])
        return [run for first in firsts for run in ir.spread(first, strides[self._run_bits : bits])]
