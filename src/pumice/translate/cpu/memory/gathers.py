"""Accesses with an address for each lane, where all of them fall into LDS or into one allocation.

Each kind is a function of the module. It gives what the routine would, or null to leave it to that.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pumice.translate.cpu.frame import Frame, Slice
from pumice.translate.cpu.memory.pages import bounds, find_run
from pumice.translate.cpu.memory.prefetch import LINE, distance_ahead, prefetch_line
from pumice.translate.llvm import Function, Typed, integer

_FEW = 4  # if at most one lane in this many is active, they are quicker one by one
_LONGEST = (1 << 31) - 1  # the host's gathers take signed offsets
_NEARBY = 8192


class Kind(NamedTuple):
    is_store: bool
    size: int
    is_lds: bool
    has_high: bool  # the offsets have an upper half
    is_full: bool  # every lane is active


def move_lanes(frame: Frame, kind: Kind, *arguments: Typed) -> Typed:
    """The arguments are those of `_Mover.in_lds` or `_Mover.in_global`."""
    mover = _Mover(frame, kind)
    write = mover.in_lds if kind.is_lds else mover.in_global
    return frame.ir.invoke(kind, write, *arguments)


def load_lane(ir: Function, pointer: Typed, size: int) -> Typed:
    """One lane's data, in one piece."""
    return ir.load("i32", pointer, size // 4) if size > 8 else ir.load(f"i{8 * size}", pointer)


class _Mover:
    def __init__(self, frame: Frame, kind: Kind) -> None:
        self._frame = frame
        self._ir = frame.ir
        self._kind = kind
        self._loop = frame.whole_wave()
        self._slices = self._loop.slices

    def in_lds(self, mask: Typed, buffer: Typed, low: Typed, lds: Typed, size: Typed) -> Typed:
        self._start(mask, buffer)
        offsets = [lanes.load("i32", low) for lanes in self._slices]
        limit = self._limit(self._ir.cast("zext", size, "i64"))
        outside = [self._compare("uge", each, limit) for each in offsets]
        self._return_if(self._any(outside), Typed("ptr", "null"))
        if self._kind.is_full:
            self._offsets = low
        else:
            self._keep(offsets, integer(0))
        return self._move(lds, limit, None)

    def in_global(
        self,
        mask: Typed,
        buffer: Typed,
        low: Typed,
        high: Typed,
        base: Typed,
        run: Typed,
        last: Typed,
    ) -> Typed:
        """`run` is the access's slot, and `last` holds where it was the last time."""
        ir = self._ir
        self._start(mask, buffer)
        start, end = bounds(self._frame, run)
        limit, least = self._limit(ir.op("sub", end, start)), ir.op("sub", start, base)
        least_low, least_high = (
            ir.splat(ir.cast("trunc", half, "i32"), self._frame.slice_width)
            for half in (least, ir.op("lshr", least, 32))
        )
        offsets, outside = [], []
        for lanes in self._slices:
            lows = lanes.load("i32", low)
            highs = (
                lanes.load("i32", high) if self._kind.has_high else integer(0, "i32", lanes.width)
            )
            offsets.append(ir.op("sub", lows, least_low))
            borrows = ir.op("icmp ult", lows, least_low)
            expected = ir.select(borrows, ir.op("add", least_high, 1), least_high)
            is_far = ir.op("icmp ne", highs, expected)
            outside.append(ir.op("or", is_far, self._compare("uge", offsets[-1], limit)))
        missed, inside = ir.fresh("missed"), ir.fresh("inside")
        ir.branch(ir.op("xor", self._any(outside), 1), inside, missed, likely=True)
        ir.begin(missed)
        halves = self._lane(low, self._first), integer(0)
        if self._kind.has_high:
            halves = halves[0], self._lane(high, self._first)
        address = ir.op("add", base, ir.pair(*halves))
        find_run(ir, run, address, integer(0, "i64"))
        ir.do("ret ptr null")
        ir.begin(inside)
        self._keep(
            offsets, ir.op("sub", self._lane(low, self._first), ir.cast("trunc", least, "i32"))
        )
        return self._move(ir.cast("inttoptr", start, "ptr"), limit, last)

    def _start(self, mask: Typed, buffer: Typed) -> None:
        ir = self._ir
        self._mask, self._buffer = integer(-1, mask.type) if self._kind.is_full else mask, buffer
        self._offsets = ir.let("ptr", f"alloca [{self._frame.wave_size} x i32], align 64")
        self._first = integer(0, mask.type)
        if not self._kind.is_full:
            self._return_if(ir.op("icmp eq", mask, 0), buffer)
            self._first = self._lowest(mask)

    def _limit(self, length: Typed) -> Typed:
        """The first offset at which an access no longer fits."""
        ir = self._ir
        room = ir.op("sub", length, self._kind.size - 1)
        room = ir.call("llvm.smax.i64", "i64", room, integer(0, "i64"))
        return ir.cast(
            "trunc", ir.call("llvm.smin.i64", "i64", room, integer(_LONGEST, "i64")), "i32"
        )

    def _keep(self, offsets: list[Typed], safe: Typed) -> None:
        """Inactive lanes get a safe offset, so that a gather needs no branch for each lane."""
        ir = self._ir
        for lanes, each in zip(self._slices, offsets, strict=True):
            own = ir.select(lanes.bits(self._mask), each, ir.splat(safe, lanes.width))
            lanes.store(own, self._offsets, "volatile")

    def _move(self, memory: Typed, limit: Typed, last: Typed | None) -> Typed:
        ir, mask = self._ir, self._mask
        first = self._lane(self._offsets, self._first)
        ahead = None
        if last:
            address = ir.cast("ptrtoint", self._at(memory, first), "i64")
            ahead = distance_ahead(ir, address, last, self._kind.size * self._frame.wave_size)
        if not self._kind.is_full:
            many, few = ir.fresh("many"), ir.fresh("few")
            count = ir.call(f"llvm.ctpop.{mask.type}", mask.type, mask)
            ir.branch(ir.op("icmp ugt", count, self._frame.wave_size // _FEW), many, few)
            ir.begin(few)
            if ahead:
                self._prefetch_nearby(memory, first)
            self._one_by_one(memory, mask, integer(0, "i64"))
            ir.do(f"ret {self._buffer}")
            ir.begin(many)
        with self._frame.slices(1) as loop:
            self._move_slice(memory, loop.slices[0], limit, ahead)
        return self._buffer

    def _move_slice(self, memory: Typed, lanes: Slice, limit: Typed, ahead: Typed | None) -> None:
        ir, size = self._ir, self._kind.size
        some, dense, apart, done = map(ir.fresh, ("some", "dense", "apart", "done"))
        mask = ir.op("lshr", self._mask, ir.cast("trunc", lanes.start, self._mask.type))
        mask = ir.op("and", mask, (1 << lanes.width) - 1)
        if self._kind.is_full:
            mask = integer((1 << lanes.width) - 1, mask.type)
        else:
            ir.branch(ir.op("icmp ne", mask, 0), some, done)
            ir.begin(some)
        lane = ir.cast("trunc", self._lowest(mask), "i32")
        first = self._lane(lanes.within(self._offsets, 4), lane)
        start = ir.op("sub", first, ir.op("mul", lane, size))
        ir.branch(self._is_dense(lanes, mask, start, limit), dense, apart)
        ir.begin(dense)
        place, buffer = self._at(memory, start), lanes.within(self._buffer, size)
        for offset in range(0, size * lanes.width if ahead else 0, LINE):
            prefetch_line(ir, ir.at(ir.at(place, ahead or 0), offset), self._kind.is_store)
        source, target = (buffer, place) if self._kind.is_store else (place, buffer)
        ir.store(ir.load("i64", source, size * lanes.width // 8), target)
        ir.do(f"br label %{done}")
        ir.begin(apart)
        if self._kind.is_store and self._kind.is_full:
            self._scatter(memory, lanes)
        elif self._kind.is_store:
            self._one_by_one(memory, mask, lanes.start)
        else:
            if ahead:
                self._prefetch_nearby(memory, self._lane(self._offsets, self._first), lanes)
            self._gather(memory, lanes)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _is_dense(self, lanes: Slice, mask: Typed, start: Typed, limit: Typed) -> Typed:
        """Whether the lanes lie side by side from `start`, and the inactive ones may move too."""
        ir, size = self._ir, self._kind.size
        steps = ir.load("i32", ir.table("i32", range(0, size * lanes.width, size)), lanes.width)
        uneven = self._compare("ne", ir.op("sub", lanes.load("i32", self._offsets), steps), start)
        bits = ir.cast("zext", ir.view(uneven, f"i{lanes.width}", 0), mask.type)
        if self._kind.is_store:
            may_move = ir.op("icmp eq", mask, (1 << lanes.width) - 1)
        else:
            end = ir.op("add", ir.cast("zext", start, "i64"), size * (lanes.width - 1))
            may_move = ir.op("icmp ult", end, ir.cast("zext", limit, "i64"))
        return ir.op("and", ir.op("icmp eq", ir.op("and", bits, mask), 0), may_move)

    def _prefetch_nearby(self, memory: Typed, first: Typed, lanes: Slice | None = None) -> None:
        """Lanes that lie close together are mostly followed by the next wave's, as in a sparse
        matrix. As a loop moves them along, each lane takes its turn."""
        ir, mask, size = self._ir, self._mask, self._frame.wave_size
        leading = ir.call(f"llvm.ctlz.{mask.type}", mask.type, mask, integer(1, "i1"))
        span = ir.op("sub", self._lane(self._offsets, ir.op("xor", leading, size - 1)), first)
        span = ir.select(ir.op("icmp ult", span, _NEARBY), span, integer(0))
        ahead = self._at(memory, ir.op("add", span, 2 * LINE))
        turn = ir.op("and", ir.op("lshr", first, 2), 7)
        offsets = lanes.within(self._offsets, 4) if lanes else self._offsets
        for lane in range(0, lanes.width if lanes else size, 8):
            place = self._at(ahead, self._lane(offsets, ir.op("add", turn, lane)))
            prefetch_line(ir, place, self._kind.is_store)

    def _gather(self, memory: Typed, lanes: Slice) -> None:
        """In whole vectors, since a load cannot be served from several stores."""
        ir, size, width = self._ir, self._kind.size, lanes.width
        target, name = lanes.within(self._buffer, size), f"i{8 * size}"
        if self._frame.has_quick_gathers and size in (4, 8):
            offsets = lanes.load("i32", self._offsets)
            pointers = ir.let("ptr", f"getelementptr i8, {memory}, {offsets}", width)
            options = integer(1, "i1", width), integer(0, name, width)
            gather = f"llvm.masked.gather.v{width}{name}.v{width}p0"
            ir.store(ir.call(gather, name, pointers, *options, lanes=width), target)
            return
        array = lanes.within(self._offsets, 4)
        values = [
            load_lane(
                ir, self._at(memory, ir.load("i32", ir.at(array, 4 * n), how="volatile")), size
            )
            for n in range(width)
        ]
        if size == 12:
            for n, value in enumerate(values):
                ir.store(value, ir.at(target, size * n))
        else:
            ir.store(ir.concatenate(values) if size == 16 else ir.vector_of(values), target)

    def _scatter(self, memory: Typed, lanes: Slice) -> None:
        ir, size = self._ir, self._kind.size
        offsets, data = lanes.within(self._offsets, 4), lanes.within(self._buffer, size)
        for n in range(lanes.width):
            offset = ir.load("i32", ir.at(offsets, 4 * n), how="volatile")
            ir.store(load_lane(ir, ir.at(data, size * n), size), self._at(memory, offset))

    def _one_by_one(self, memory: Typed, mask: Typed, start: Typed) -> None:
        """The mask's lanes count from `start`. They go in order, so that the last store stays."""
        ir = self._ir
        before, head, after = ir.label, ir.fresh("lane"), ir.fresh("moved")
        rest = Typed(mask.type, ir.fresh("%rest"))
        ir.do(f"br label %{head}")
        ir.begin(head)
        left = ir.let(
            mask.type, f"phi {mask.type} [{mask.name}, %{before}], [{rest.name}, %{head}]"
        )
        lane = ir.op("add", ir.cast("zext", self._lowest(left), "i64"), start)
        source = self._at(memory, self._lane(self._offsets, lane))
        target = self._at(self._buffer, ir.op("mul", lane, self._kind.size))
        if self._kind.is_store:
            source, target = target, source
        ir.store(load_lane(ir, source, self._kind.size), target)
        ir.do(f"{rest.name} = and {left}, {ir.op('add', left, -1).name}")
        ir.branch(ir.op("icmp ne", rest, 0), head, after)
        ir.begin(after)

    def _lowest(self, mask: Typed) -> Typed:
        return self._ir.call(f"llvm.cttz.{mask.type}", mask.type, mask, integer(1, "i1"))

    def _at(self, pointer: Typed, offset: Typed) -> Typed:
        return self._ir.at(pointer, self._ir.cast("zext", offset, "i64"))

    def _lane(self, array: Typed, lane: Typed) -> Typed:
        return self._ir.load("i32", self._at(array, self._ir.op("shl", lane, 2)), align=4)

    def _compare(self, predicate: str, vector: Typed, scalar: Typed) -> Typed:
        return self._ir.op(f"icmp {predicate}", vector, self._ir.splat(scalar, vector.lanes))

    def _any(self, conditions: Sequence[Typed]) -> Typed:
        """Among the active lanes."""
        ir = self._ir
        return ir.op("icmp ne", ir.op("and", self._loop.ballot(conditions), self._mask), 0)

    def _return_if(self, condition: Typed, result: Typed) -> None:
        ir = self._ir
        onward, early = ir.fresh("onward"), ir.fresh("early")
        ir.branch(ir.op("xor", condition, 1), onward, early, likely=True)
        ir.begin(early)
        ir.do(f"ret {result}")
        ir.begin(onward)
