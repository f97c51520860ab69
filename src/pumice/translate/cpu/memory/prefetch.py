"""Prefetching. One wave is already too long for the processor to look past by itself."""

from collections.abc import Sequence

from pumice.native import abi
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Function, Typed, integer

LINE, _ROW, _MOST_LINES = 64, 1024, 16
_NEXT_WAVES = 1024  # how far on in memory the waves are that come soon after this one
# The bytes that an access keeps on their way. Long steps tend to fall into few of a cache's sets.
_IN_FLIGHT, _IN_FLIGHT_FAR_APART = 3072, 1024


def next_last_address(frame: Frame) -> Typed:
    """Where an access can note its address, for the next time."""
    last_addresses = frame.ir.load("ptr", frame.field("last_addresses"), align=8)
    return frame.ir.at(last_addresses, 8 * (next(frame.prefetchers) % abi.PREFETCHERS))


def prefetch_line(ir: Function, place: Typed, writes: bool) -> None:
    ir.call("llvm.prefetch.p0", "void", place, integer(int(writes)), integer(3), integer(1))


def prefetch(frame: Frame, start: Typed, strides: Sequence[int | Typed], writes: bool) -> None:
    """An access will move on as it did since the last iteration, or since the last workgroup."""
    ir = frame.ir
    near = [each for each in strides if isinstance(each, int) and 0 <= each < _ROW]
    far = [each for each in strides if each not in near]
    lines = sorted({offset // LINE * LINE for offset in lane_offsets(near)})
    count = len(lines) << len(far)
    if count > _MOST_LINES or not any(near):
        return
    step = _step(ir, start, next_last_address(frame))
    ahead = _steps_ahead(ir, step, LINE * count) if frame.is_in_loop else ir.op("mul", step, 2)
    if frame.is_in_loop:  # the next wave comes too late to fetch the line that this one ends in
        lines.append(max(lane_offsets(near)))
    rows = ir.spread(ir.at(ir.cast("inttoptr", start, "ptr"), ahead), far)
    for place in (ir.at(row, line) for row in rows for line in lines):
        prefetch_line(ir, place, writes)


def distances_ahead(ir: Function, address: Typed, last: Typed, length: int) -> list[Typed]:
    """For an access of `length` bytes that is no ramp, and whose steps may be uneven."""
    return [_steps_ahead(ir, _step(ir, address, last), length), integer(_NEXT_WAVES, "i64")]


def _step(ir: Function, address: Typed, last: Typed) -> Typed:
    step = ir.op("sub", address, ir.load("i64", last, align=8))
    ir.store(address, last, align=8)
    return step


def _steps_ahead(ir: Function, step: Typed, length: int) -> Typed:
    counts = (integer(max(n // length, 1), "i64") for n in (_IN_FLIGHT, _IN_FLIGHT_FAR_APART))
    return ir.op("mul", step, ir.select(ir.op("icmp ult", step, abi.PAGE), *counts))
