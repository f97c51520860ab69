"""Prefetching for ramps. One wave is already too long for the processor to look past by itself."""

from collections.abc import Sequence

from pumice.native import abi
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Frame
from pumice.translate.llvm import Typed, integer

_LINE, _AHEAD, _MOST_LINES = 64, 1024, 16


def prefetch(frame: Frame, start: Typed, strides: Sequence[int | Typed], writes: bool) -> None:
    """An access will move on as it did since the last iteration, or since the last workgroup."""
    ir = frame.ir
    near = [each for each in strides if isinstance(each, int) and 0 <= each < _AHEAD]
    far = [each for each in strides if each not in near]
    lines = sorted({offset // _LINE * _LINE for offset in lane_offsets(near)})
    count = len(lines) << len(far)
    if count > _MOST_LINES or not any(near):
        return
    last_addresses = ir.load("ptr", frame.field("last_addresses"), align=8)
    last = ir.at(last_addresses, 8 * (next(frame.prefetchers) % abi.PREFETCHERS))
    step = ir.op("sub", start, ir.load("i64", last, align=8))
    ir.store(start, last, align=8)
    ahead = ir.op("mul", step, max(_AHEAD // (_LINE * count), 1) if frame.is_in_loop else 2)
    rows = ir.spread(ir.at(ir.cast("inttoptr", start, "ptr"), ahead), far)
    for place in (ir.at(row, line) for row in rows for line in lines):
        ir.call("llvm.prefetch.p0", "void", place, integer(int(writes)), integer(3), integer(1))
