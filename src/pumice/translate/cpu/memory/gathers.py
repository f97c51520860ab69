"""Accesses with an address for each lane, where all of them fall into LDS or into one allocation.

Each kind is a function of the module. It gives what the routine would, or null to leave it to that.
"""

from collections.abc import Sequence
from functools import partial

from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import Kind, Mover
from pumice.translate.cpu.memory.pages import bounds, find_run
from pumice.translate.llvm import Function, Typed, integer

_LONGEST = (1 << 31) - 1  # the host's gathers take signed offsets
_NULL = Typed("ptr", "null")


def move_lanes(frame: Frame, kind: Kind, *arguments: Typed) -> Typed:
    """The arguments are the mask and the buffer, then those of `_in_lds` or `_in_global`."""
    return frame.ir.invoke(kind, partial(_write, frame, kind), *arguments)


def _write(frame: Frame, kind: Kind, mask: Typed, buffer: Typed, *address: Typed) -> Typed:
    ir = frame.ir
    offsets = ir.let("ptr", f"alloca [{frame.wave_size} x i32], align 64")
    if kind.is_full:
        mask = integer(-1, mask.type)
    else:
        _return_if(ir, ir.op("icmp eq", mask, 0), buffer)
    mover = Mover(frame, kind, mask, buffer, offsets)
    return (_in_lds if kind.is_lds else _in_global)(frame, kind, mover, *address)


def _in_lds(frame: Frame, kind: Kind, mover: Mover, low: Typed, lds: Typed, size: Typed) -> Typed:
    ir = frame.ir
    offsets = [lanes.load("i32", low) for lanes in frame.whole_wave().slices]
    limit = _limit(ir, ir.cast("zext", size, "i64"), kind.size)
    outside = [ir.op("icmp uge", each, ir.splat(limit, each.lanes)) for each in offsets]
    _return_if(ir, _any(frame, outside, mover.mask), _NULL)
    if kind.is_full:
        mover.offsets = low
    else:
        mover.keep(offsets, integer(0))
    return mover.move(lds, limit, None)


def _in_global(frame: Frame, kind: Kind, mover: Mover, *address: Typed) -> Typed:
    """Offsets count from the start of the run of pages that is in the access's slot."""
    ir, (low, high, base, run, last) = frame.ir, address
    start, end = bounds(frame, run)
    limit, least = _limit(ir, ir.op("sub", end, start), kind.size), ir.op("sub", start, base)
    least_halves = [ir.cast("trunc", half, "i32") for half in (least, ir.op("lshr", least, 32))]
    least_low, least_high, limits = (ir.splat(x, frame.slice_width) for x in (*least_halves, limit))
    offsets, outside = [], []
    for lanes in frame.whole_wave().slices:
        lows = lanes.load("i32", low)
        highs = lanes.load("i32", high) if kind.has_high else integer(0, "i32", lanes.width)
        offsets.append(ir.op("sub", lows, least_low))
        borrows = ir.op("icmp ult", lows, least_low)
        expected = ir.select(borrows, ir.op("add", least_high, 1), least_high)
        is_far = ir.op("icmp ne", highs, expected)
        outside.append(ir.op("or", is_far, ir.op("icmp uge", offsets[-1], limits)))
    first_low = mover.lane(low, mover.first)
    missed, inside = ir.fresh("missed"), ir.fresh("inside")
    ir.branch(ir.op("xor", _any(frame, outside, mover.mask), 1), inside, missed, likely=True)
    ir.begin(missed)
    first_high = mover.lane(high, mover.first) if kind.has_high else integer(0)
    find_run(ir, run, ir.op("add", base, ir.pair(first_low, first_high)), integer(0, "i64"))
    ir.do(f"ret {_NULL}")
    ir.begin(inside)
    mover.keep(offsets, ir.op("sub", first_low, least_halves[0]))
    return mover.move(ir.cast("inttoptr", start, "ptr"), limit, last)


def _limit(ir: Function, length: Typed, size: int) -> Typed:
    """The first offset at which an access no longer fits."""
    room = ir.call("llvm.smax.i64", "i64", ir.op("sub", length, size - 1), integer(0, "i64"))
    return ir.cast("trunc", ir.call("llvm.smin.i64", "i64", room, integer(_LONGEST, "i64")), "i32")


def _any(frame: Frame, conditions: Sequence[Typed], mask: Typed) -> Typed:
    bits = frame.whole_wave().ballot(conditions)
    return frame.ir.op("icmp ne", frame.ir.op("and", bits, mask), 0)


def _return_if(ir: Function, condition: Typed, result: Typed) -> None:
    onward, early = ir.fresh("onward"), ir.fresh("early")
    ir.branch(ir.op("xor", condition, 1), onward, early, likely=True)
    ir.begin(early)
    ir.do(f"ret {result}")
    ir.begin(onward)
