"""Moving a whole wave's data between a buffer and addresses that are a ramp.

Each pattern is a function of the module, in which lanes that lie side by side move together. It
takes the strides that are known only at run time.
"""

from collections.abc import Callable, Sequence

from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.llvm import Function, Typed

SIZES = 1, 2, 4, 8, 16
_Strides = Sequence[int | Typed]


def dense_bits(strides: _Strides, size: int) -> int:
    """How many of the lane number's low bits step through memory with no gap."""
    return next((n for n, stride in enumerate(strides) if stride != size << n), len(strides))


def gather(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    _move(frame, _load_runs, buffer, memory, strides, size)


def scatter(frame: Frame, buffer: Typed, memory: Typed, strides: _Strides, size: int) -> None:
    _move(frame, _store_runs, buffer, memory, strides, size)


def _move(
    frame: Frame,
    move_runs: Callable[[Function, Typed, list[Typed], int], None],
    buffer: Typed,
    memory: Typed,
    strides: _Strides,
    size: int,
) -> None:
    """A host vector at a time, or a slice if its lanes are smaller than dwords."""
    ir = frame.ir
    vector_bits = frame.slice_bits - (max(size // 4, 1).bit_length() - 1)
    run_bits = min(dense_bits(strides, size), vector_bits)

    def write(buffer: Typed, memory: Typed, *unknown: Typed) -> None:
        given = iter(unknown)
        own = [each if isinstance(each, int) else next(given) for each in strides]
        for n, first in enumerate(ir.spread(memory, own[vector_bits:])):
            runs = ir.spread(first, own[run_bits:vector_bits])
            move_runs(ir, ir.at(buffer, n * size << vector_bits), runs, size << run_bits)

    known = (each if isinstance(each, int) else None for each in strides)
    unknown = (each for each in strides if isinstance(each, Typed))
    ir.invoke((move_runs, size, *known), write, buffer, memory, *unknown)


def _load_runs(ir: Function, buffer: Typed, runs: list[Typed], length: int) -> None:
    """The buffer is written in whole vectors, since a load cannot be served from several stores."""
    parts = [load_lane(ir, each, length) for each in runs]
    ir.store(ir.concatenate(parts) if parts[0].lanes else ir.vector_of(parts), buffer)


def _store_runs(ir: Function, buffer: Typed, runs: list[Typed], length: int) -> None:
    for n, place in enumerate(runs):
        ir.store(load_lane(ir, ir.at(buffer, n * length), length), place)
