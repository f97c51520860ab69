"""Prefetching. One wave is already too long for the processor to look past by itself."""

from collections.abc import Sequence

from pumice.native import abi
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Function, Typed, integer

LINE, _AHEAD, _STREAM, _MOST_LINES = 64, 1024, 2048, 16


def next_last_address(frame: Frame) -> Typed:
    """Where an access can note its address, for the next time."""
    last_addresses = frame.ir.load("ptr", frame.field("last_addresses"), align=8)
    return frame.ir.at(last_addresses, 8 * (next(frame.prefetchers) % abi.PREFETCHERS))


def prefetch_line(ir: Function, place: Typed, writes: bool) -> None:
    ir.call("llvm.prefetch.p0", "void", place, integer(int(writes)), integer(3), integer(1))


def prefetch(frame: Frame, start: Typed, strides: Sequence[int | Typed], writes: bool) -> None:
    """An access will move on as it did since the last iteration, or since the last workgroup."""
    ir = frame.ir
    near = [each for each in strides if isinstance(each, int) and 0 <= each < _AHEAD]
    far = [each for each in strides if each not in near]
    lines = sorted({offset // LINE * LINE for offset in lane_offsets(near)})
    count = len(lines) << len(far)
    if count > _MOST_LINES or not any(near):
        return
    step = _step(ir, start, next_last_address(frame))
    ahead = ir.op("mul", step, _steps_ahead(LINE * count) if frame.is_in_loop else 2)
    if frame.is_in_loop:  # the next wave comes too late to fetch the line that this one ends in
        lines.append(max(lane_offsets(near)))
    rows = ir.spread(ir.at(ir.cast("inttoptr", start, "ptr"), ahead), far)
    for place in (ir.at(row, line) for row in rows for line in lines):
        prefetch_line(ir, place, writes)


def distance_ahead(ir: Function, address: Typed, last: Typed, length: int) -> Typed:
    """For an access of `length` bytes that is no ramp. Short steps are taken to be a stream's."""
    ahead = ir.op("mul", _step(ir, address, last), _steps_ahead(length))
    is_short = ir.op("icmp ult", ir.op("add", ahead, _STREAM), 2 * _STREAM)
    return ir.select(is_short, integer(_STREAM, "i64"), ahead)


def _step(ir: Function, address: Typed, last: Typed) -> Typed:
    step = ir.op("sub", address, ir.load("i64", last, align=8))
    ir.store(address, last, align=8)
    return step


def _steps_ahead(length: int) -> int:
    return max(_AHEAD // length, 1)
