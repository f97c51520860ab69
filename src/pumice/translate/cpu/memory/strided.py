"""Moving a whole wave's data between a buffer and addresses that are a ramp.

Each pattern is a function of the module, in which lanes that lie side by side move together. It
takes the strides that are known only at run time. Where those lanes are not neighbours in the wave,
as in a tile that is transposed, a shuffle makes them so.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.llvm import Function, Typed

SIZES = 1, 2, 4, 8, 16
_WIDEST_SHUFFLED = 8
_Strides = Sequence[int | Typed]


def dense_bits(strides: _Strides, size: int) -> int:
    """How many of the lane number's low bits step through memory with no gap."""
    return next((n for n, stride in enumerate(strides) if stride != size << n), len(strides))


def gather(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    _move(frame, _load_runs, buffer, memory, strides, size, _dense_first(strides, size))


def scatter(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    known = [each for each in strides if isinstance(each, int)]
    offsets = sorted(lane_offsets(known))
    are_apart = known == strides and all(b - a >= size for a, b in pairwise(offsets))
    bits = _dense_first(strides, size) if are_apart else range(len(strides))  # the last lane wins
    _move(frame, _store_runs, buffer, memory, strides, size, bits)


def _dense_first(strides: _Strides, size: int) -> Sequence[int]:
    """The bits of the lane number, in an order that gives longer runs if any does."""
    bits: list[int] = []
    while size << len(bits) in strides:
        bits.append(strides.index(size << len(bits)))
    if size > _WIDEST_SHUFFLED or len(bits) < dense_bits(strides, size) + 2:
        return range(len(strides))
    return [*bits, *(bit for bit in range(len(strides)) if bit not in bits)]


def _move(
    frame: Frame,
    move_runs: Callable[[Function, Typed, list[Typed], int], None],
    buffer: Typed,
    memory: Typed,
    strides: _Strides,
    size: int,
    bits: Sequence[int],
) -> None:
    """A host vector at a time, or a slice if its lanes are smaller than dwords."""
    ir = frame.ir
    vector_bits = frame.slice_bits - (max(size // 4, 1).bit_length() - 1)
    strides, lanes = [strides[bit] for bit in bits], lane_offsets([1 << bit for bit in bits])
    run_bits, is_shuffled = min(dense_bits(strides, size), vector_bits), lanes != sorted(lanes)

    def shuffle(source: Typed, target: Typed, order: Sequence[int]) -> None:
        ir.store(ir.shuffle(ir.load(f"i{8 * size}", source, len(order)), None, order), target)

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        given = iter(unknown)
        own = [each if isinstance(each, int) else next(given) for each in strides]
        room = buffer
        if is_shuffled:
            room = ir.let("ptr", f"alloca [{size * len(lanes)} x i8], align 64")
        if is_shuffled and move_runs is _store_runs:
            shuffle(buffer, room, lanes)
        for n, first in enumerate(ir.spread(memory, own[vector_bits:])):
            runs = ir.spread(first, own[run_bits:vector_bits])
            move_runs(ir, ir.at(room, n * size << vector_bits), runs, size << run_bits)
        if is_shuffled and move_runs is _load_runs:
            shuffle(room, buffer, [*map(lanes.index, range(len(lanes)))])

    known = (each if isinstance(each, int) else None for each in strides)
    unknown = (each for each in strides if isinstance(each, Typed))
    ir.invoke((move_runs, size, *bits, *known), write, buffer, memory, *unknown)


def _load_runs(ir: Function, buffer: Typed, runs: list[Typed], length: int) -> None:
    """The buffer is written in whole vectors, since a load cannot be served from several stores."""
    parts = [load_lane(ir, each, length) for each in runs]
    ir.store(ir.concatenate(parts) if parts[0].lanes else ir.vector_of(parts), buffer)


def _store_runs(ir: Function, buffer: Typed, runs: list[Typed], length: int) -> None:
    for n, place in enumerate(runs):
        ir.store(load_lane(ir, ir.at(buffer, n * length), length), place)
