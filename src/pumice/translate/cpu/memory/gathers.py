"""Accesses with an address for each lane, where all of them fall into LDS or into one allocation.

Each kind is a function of the module. It gives what the routine would, or null to leave it to that.
"""

from functools import partial, reduce

from pumice.semantics.ssa import Scale
from pumice.semantics.values import I32, U32
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import Kind, Mover
from pumice.translate.cpu.memory.pages import bounds, find_run
from pumice.translate.cpu.memory.prefetch import is_steady, note_step
from pumice.translate.llvm import Function, Typed, integer

_LONGEST = integer((1 << 31) - 1, "i64")  # the host's gathers take signed offsets
_NO_WRAP = 1 << 30  # no slice counts past the greatest index from one below this
_NULL = Typed("ptr", "null")


def move_lanes(frame: Frame, kind: Kind, *arguments: Typed) -> Typed:
    """The arguments are the mask and the buffer, then those of `_in_lds` or `_in_global`."""
    return frame.ir.invoke(kind, partial(_write, frame, kind), *arguments)


def split_offsets(frame: Frame, indices: Typed, scale: Scale) -> list[Typed]:
    """The arrays of their lower and upper halves, as the routines take them."""
    ir, halves = frame.ir, [frame.allocate(4 * frame.wave_size) for _ in range(2)]

    def write(indices: Typed, low: Typed, high: Typed) -> None:
        for lanes in frame.whole_wave().slices:
            offsets = _scaled(ir, lanes.load("i32", indices), scale)
            lanes.store(ir.cast("trunc", offsets, "i32"), low)
            lanes.store(ir.cast("trunc", ir.op("lshr", offsets, 32), "i32"), high)

    ir.invoke(scale, write, indices, *halves)
    return halves


def _scaled(ir: Function, index: Typed, scale: Scale) -> Typed:
    return ir.op("shl", ir.cast("sext" if scale.is_signed else "zext", index, "i64"), scale.shift)


def _write(frame: Frame, kind: Kind, mask: Typed, buffer: Typed, *address: Typed) -> Typed:
    ir = frame.ir
    mover = Mover(frame, kind, integer(-1, mask.type) if kind.is_full else mask, buffer)
    if not kind.is_full:
        _return_if(ir, ir.op("icmp eq", mask, 0), buffer)
    return (_in_lds if kind.is_lds else _in_global)(frame, kind, mover, *address)


def _in_lds(frame: Frame, kind: Kind, mover: Mover, low: Typed, lds: Typed, size: Typed) -> Typed:
    ir = frame.ir
    offsets = mover.of_active([lanes.load("i32", low) for lanes in frame.whole_wave().slices])
    limit = ir.cast("trunc", _room(ir, ir.cast("zext", size, "i64"), kind.size), "i32")
    _return_if(ir, _any_reaches(ir, offsets, limit), _NULL)
    return mover.move(lds, offsets, limit, None, kept=low if kind.is_full else None)


def _in_global(frame: Frame, kind: Kind, mover: Mover, *address: Typed) -> Typed:
    """Offsets count from near the start of the run of pages that is in the access's slot."""
    ir, (low, high, base, run, last) = frame.ir, address
    start, end = bounds(frame, run)
    if not kind.is_store and kind.scale and kind.size == 1 << kind.scale.shift:
        _try_scattered(frame, kind, mover, low, base, start, end, last)
        if frame.wave_size > 2 * frame.slice_width:  # two rows make a ramp
            _try_in_rows(frame, kind, mover, low, base, start, end, last)
    room = _room(ir, ir.op("sub", end, start), kind.size)
    if kind.scale:
        memory, limit, steps = _from_indices(frame, kind.scale, low, base, start, room)
    else:
        memory, limit, steps = _from_halves(frame, low, high, base, start, room)
    shift, steps = kind.scale.shift if kind.scale else 0, mover.of_active(steps)
    limit = ir.cast("trunc", ir.call("llvm.umin.i64", "i64", limit, _LONGEST), "i32")
    count = ir.op("lshr", ir.op("add", limit, (1 << shift) - 1), shift)
    missed, inside = ir.fresh("missed"), ir.fresh("inside")
    ir.branch(ir.op("xor", _any_reaches(ir, steps, count), 1), inside, missed, likely=True)
    ir.begin(missed)
    first = mover.first_of(low)
    first = _scaled(ir, first, kind.scale) if kind.scale else ir.pair(first, mover.first_of(high))
    find_run(ir, run, ir.op("add", base, first), integer(0, "i64"))
    ir.do(f"ret {_NULL}")
    ir.begin(inside)
    offsets = [ir.op("shl", each, shift) for each in steps]
    return mover.move(ir.cast("inttoptr", memory, "ptr"), offsets, limit, last)


def _try_scattered(frame: Frame, kind: Kind, mover: Mover, indices: Typed, *address: Typed) -> None:
    """Indices into an array that follow no pattern, in the wave or from call to call, leave nothing
    to move in one piece or to prefetch."""
    ir, (base, start, end, last) = frame.ir, address
    other, first = ir.fresh("other"), mover.first_of(indices)
    ir.require(mover.starts_apart(indices, 1), other)
    ir.require(ir.op("and", ir.op("icmp uge", base, start), ir.op("icmp ult", base, end)), other)
    place = ir.op("add", ir.cast("trunc", base, "i32"), ir.op("mul", first, kind.size))
    ir.require(ir.op("xor", is_steady(ir, place, last), 1), other)
    count = ir.op("udiv", ir.op("sub", end, base), kind.size)
    count = ir.cast("trunc", ir.call("llvm.umin.i64", "i64", count, _LONGEST), "i32")
    active = mover.of_active([each.load("i32", indices) for each in frame.whole_wave().slices])
    ir.require(ir.op("xor", _any_reaches(ir, active, count), 1), other)
    note_step(ir, place, last)
    mover.gather_elements(ir.cast("inttoptr", base, "ptr"), active)
    ir.begin(other)


def _try_in_rows(frame: Frame, kind: Kind, mover: Mover, indices: Typed, *address: Typed) -> None:
    """Where each slice's indices count up from its first lane's, as when a part of a wave reads a
    row, only those few need their range checked."""
    ir, (base, start, end, last), width = frame.ir, address, frame.slice_width
    slices, apart = frame.whole_wave().slices, ir.fresh("apart")
    firsts = [ir.load("i32", lanes.within(indices, 4), how="volatile") for lanes in slices]
    steps = ir.load("i32", ir.table("i32", range(width)), width)
    strays = mover.of_active(
        [
            ir.op("xor", ir.op("sub", lanes.load("i32", indices), steps), ir.splat(first, width))
            for lanes, first in zip(slices, firsts, strict=True)
        ]
    )
    for some in strays[:1], strays[1:]:  # most gathers end with the first
        even = ir.fresh("even")
        ir.branch(_any_reaches(ir, some, integer(1)), apart, even)
        ir.begin(even)
    ir.require(ir.op("icmp ult", reduce(partial(ir.op, "or"), firsts), _NO_WRAP), apart)
    room = _room(ir, ir.op("sub", end, start), kind.size * width)
    offsets = (ir.op("mul", ir.cast("zext", first, "i64"), kind.size) for first in firsts)
    places = [ir.op("add", base, offset) for offset in offsets]
    for place in places:
        ir.require(ir.op("icmp ult", ir.op("sub", place, start), room), apart)
    mover.move_rows(places, last)
    ir.begin(apart)


def _from_indices(
    frame: Frame, scale: Scale, indices: Typed, base: Typed, start: Typed, room: Typed
) -> tuple[Typed, Typed, list[Typed]]:
    """The address of the least index that is in the run, the first offset from there that is not
    or that no index reaches, and how far each lane's index is above the least."""
    ir, (lowest, highest) = frame.ir, (I32 if scale.is_signed else U32).limits
    distance = ir.op("add", ir.op("sub", start, base), (1 << scale.shift) - 1)
    least = ir.op("ashr", distance, scale.shift)
    least = ir.call("llvm.smax.i64", "i64", least, integer(lowest, "i64"))
    least = ir.call("llvm.smin.i64", "i64", least, integer(highest, "i64"))
    memory = ir.op("add", base, offset := ir.op("shl", least, scale.shift))
    left = ir.call("llvm.usub.sat.i64", "i64", room, ir.op("sub", memory, start))
    reach = ir.op("sub", integer(highest + 1 << scale.shift, "i64"), offset)
    leasts = ir.splat(ir.cast("trunc", least, "i32"), frame.slice_width)
    steps = [ir.op("sub", each.load("i32", indices), leasts) for each in frame.whole_wave().slices]
    return memory, ir.call("llvm.umin.i64", "i64", left, reach), steps


def _from_halves(
    frame: Frame, low: Typed, high: Typed, base: Typed, start: Typed, room: Typed
) -> tuple[Typed, Typed, list[Typed]]:
    """Likewise, in bytes from the run's start. A lane that is 4 GiB away or more has all ones."""
    ir, least = frame.ir, frame.ir.op("sub", start, base)
    halves = (ir.cast("trunc", half, "i32") for half in (least, ir.op("lshr", least, 32)))
    least_low, least_high = (ir.splat(half, frame.slice_width) for half in halves)
    offsets = []
    for lanes in frame.whole_wave().slices:
        lows = lanes.load("i32", low)
        borrows = ir.op("icmp ult", lows, least_low)
        expected = ir.select(borrows, ir.op("add", least_high, 1), least_high)
        is_near = ir.op("icmp eq", lanes.load("i32", high), expected)
        far = integer(-1, "i32", lanes.width)
        offsets.append(ir.select(is_near, ir.op("sub", lows, least_low), far))
    return start, room, offsets


def _room(ir: Function, length: Typed, size: int) -> Typed:
    """The first offset at which an access no longer fits."""
    return ir.call("llvm.smax.i64", "i64", ir.op("sub", length, size - 1), integer(0, "i64"))


def _any_reaches(ir: Function, slices: list[Typed], limit: Typed) -> Typed:
    width = slices[0].lanes
    highest = reduce(partial(ir.call, f"llvm.umax.v{width}i32", "i32", lanes=width), slices)
    reached = ir.op("icmp uge", highest, ir.splat(limit, width))
    return ir.op("icmp ne", ir.view(reached, f"i{width}", 0), 0)


def _return_if(ir: Function, condition: Typed, result: Typed) -> None:
    onward, early = ir.fresh("onward"), ir.fresh("early")
    ir.branch(ir.op("xor", condition, 1), onward, early, likely=True)
    ir.begin(early)
    ir.do(f"ret {result}")
    ir.begin(onward)
