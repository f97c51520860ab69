"""Moving a whole wave's data between a buffer and addresses whose strides are known.

Each pattern is a function of the module, in which lanes that lie side by side move together.
"""

from collections.abc import Sequence

from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed

_SIZES = 4, 8, 16


def pattern(strides: Sequence[int | Typed], size: int) -> list[int]:
    """The strides if the functions here can take them, or else none."""
    known = [stride for stride in strides if isinstance(stride, int)]
    return known if known == strides and size in _SIZES else []


def dense_bits(strides: Sequence[int | Typed], size: int) -> int:
    """How many of the lane number's low bits step through memory with no gap."""
    return next((n for n, stride in enumerate(strides) if stride != size << n), len(strides))


def gather(frame: Frame, buffer: Typed, memory: Typed, strides: Sequence[int], size: int) -> None:
    """The buffer is written in whole vectors, since a load cannot be served from several stores."""
    ir, vector = frame.ir, 4 * frame.slice_width
    run, offsets = _runs(strides, size, vector)

    def write(buffer: Typed, memory: Typed) -> None:
        for first in range(0, len(offsets), vector // run):
            pointers = (ir.at(memory, each) for each in offsets[first : first + vector // run])
            if run > 8:
                whole = ir.concatenate([ir.load("i64", each, run // 8) for each in pointers])
            else:
                whole = ir.vector_of([ir.load(f"i{8 * run}", each) for each in pointers])
            ir.store(whole, ir.at(buffer, first * run))

    _call(frame, ir.subroutine(("gather", size, *strides), ["ptr", "ptr"], write), buffer, memory)


def scatter(frame: Frame, buffer: Typed, memory: Typed, strides: Sequence[int], size: int) -> None:
    ir = frame.ir
    run, offsets = _runs(strides, size, 4 * frame.slice_width)

    def write(buffer: Typed, memory: Typed) -> None:
        element, count = ("i64", run // 8) if run > 8 else (f"i{8 * run}", 0)
        for n, offset in enumerate(offsets):
            ir.store(ir.load(element, ir.at(buffer, n * run), count), ir.at(memory, offset))

    _call(frame, ir.subroutine(("scatter", size, *strides), ["ptr", "ptr"], write), buffer, memory)


def _runs(strides: Sequence[int], size: int, longest: int) -> tuple[int, list[int]]:
    """The bytes that move together, and where each such run starts."""
    bits = min(dense_bits(strides, size), (longest // size).bit_length() - 1)
    return size << bits, lane_offsets(strides[bits:])


def _call(frame: Frame, function: Typed, buffer: Typed, memory: Typed) -> None:
    frame.ir.do(f"call void {function.name}({buffer}, {memory})")
