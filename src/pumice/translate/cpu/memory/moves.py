"""Moving lanes between a buffer and memory, at offsets that are known to be in bounds."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from pumice.translate.cpu.frame import Frame, Slice
from pumice.translate.cpu.memory.prefetch import LINE, distances_ahead, prefetch_line
from pumice.translate.llvm import Function, Typed, integer

_FEW = 4  # if at most one lane in this many is active, they are quicker one by one
_NEARBY = 8192


class Kind(NamedTuple):
    is_store: bool
    size: int
    is_lds: bool
    has_high: bool  # the offsets have an upper half
    is_full: bool  # every lane is active
    is_in_loop: bool


def load_lane(ir: Function, pointer: Typed, size: int, how: str = "") -> Typed:
    """One lane's data, or that of several which lie side by side, in one piece."""
    element, lanes = ("i32", size // 4) if size > 8 else (f"i{8 * size}", 0)
    return ir.load(element, pointer, lanes, how)


class Mover:
    """At least one lane must be active. `offsets` is an array of them, which `keep` fills."""

    def __init__(
        self, frame: Frame, kind: Kind, mask: Typed, buffer: Typed, offsets: Typed
    ) -> None:
        self._frame = frame
        self._ir = frame.ir
        self._kind = kind
        self._buffer = buffer
        self.mask = mask
        self.offsets = offsets
        self.first = integer(0, mask.type) if kind.is_full else frame.ir.lowest_bit(mask)

    def keep(self, offsets: list[Typed], safe: Typed) -> None:
        """Inactive lanes get a safe offset, so that a gather needs no branch for each lane."""
        ir = self._ir
        for lanes, each in zip(self._frame.whole_wave().slices, offsets, strict=True):
            own = ir.select(lanes.bits(self.mask), each, ir.splat(safe, lanes.width))
            lanes.store(own, self.offsets, "volatile")

    def move(self, memory: Typed, limit: Typed, last: Typed | None) -> Typed:
        """Offsets below `limit` may be read. `last` holds where the access was the last time."""
        ir, mask = self._ir, self.mask
        first = self.lane(self.offsets, self.first)
        ahead: list[Typed] = []
        if last:
            address = ir.cast("ptrtoint", self._at(memory, first), "i64")
            length = self._kind.size * self._frame.wave_size
            ahead = distances_ahead(ir, address, last, length, self._kind.is_in_loop)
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

    def _move_slice(self, memory: Typed, lanes: Slice, limit: Typed, ahead: list[Typed]) -> None:
        ir, size = self._ir, self._kind.size
        some, dense, apart, done = map(ir.fresh, ("some", "dense", "apart", "done"))
        mask = ir.op("lshr", self.mask, ir.cast("trunc", lanes.start, self.mask.type))
        mask = ir.op("and", mask, (1 << lanes.width) - 1)
        if self._kind.is_full:
            mask = integer((1 << lanes.width) - 1, mask.type)
        else:
            ir.branch(ir.op("icmp ne", mask, 0), some, done)
            ir.begin(some)
        lane = ir.cast("trunc", ir.lowest_bit(mask), "i32")
        first = self.lane(lanes.within(self.offsets, 4), lane)
        start = ir.op("sub", first, ir.op("mul", lane, size))
        ir.branch(self._is_dense(lanes, mask, start, limit), dense, apart)
        ir.begin(dense)
        place, buffer = self._at(memory, start), lanes.within(self._buffer, size)
        for distance, offset in product(ahead, range(0, size * lanes.width, LINE)):
            prefetch_line(ir, ir.at(ir.at(place, distance), offset), self._kind.is_store)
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
                self._prefetch_nearby(memory, self.lane(self.offsets, self.first), lanes)
            self._gather(memory, lanes)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _is_dense(self, lanes: Slice, mask: Typed, start: Typed, limit: Typed) -> Typed:
        """Whether the lanes lie side by side from `start`, and the inactive ones may move too."""
        ir, size = self._ir, self._kind.size
        steps = ir.load("i32", ir.table("i32", range(0, size * lanes.width, size)), lanes.width)
        starts = ir.op("sub", lanes.load("i32", self.offsets), steps)
        uneven = ir.op("icmp ne", starts, ir.splat(start, lanes.width))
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
        ir, size = self._ir, self._frame.wave_size
        span = ir.op("sub", self.lane(self.offsets, ir.highest_bit(self.mask)), first)
        span = ir.select(ir.op("icmp ult", span, _NEARBY), span, integer(0))
        ahead = self._at(memory, ir.op("add", span, 2 * LINE))
        turn = ir.op("and", ir.op("lshr", first, 2), 7)
        offsets = lanes.within(self.offsets, 4) if lanes else self.offsets
        for lane in range(0, lanes.width if lanes else size, 8):
            place = self._at(ahead, self.lane(offsets, ir.op("add", turn, lane)))
            prefetch_line(ir, place, self._kind.is_store)

    def _gather(self, memory: Typed, lanes: Slice) -> None:
        """In whole vectors, since a load cannot be served from several stores."""
        ir, size, width = self._ir, self._kind.size, lanes.width
        target, name = lanes.within(self._buffer, size), f"i{8 * size}"
        if self._frame.has_quick_gathers and size in (4, 8):
            offsets = lanes.load("i32", self.offsets)
            pointers = ir.let("ptr", f"getelementptr i8, {memory}, {offsets}", width)
            options = integer(1, "i1", width), integer(0, name, width)
            gather = f"llvm.masked.gather.v{width}{name}.v{width}p0"
            ir.store(ir.call(gather, name, pointers, *options, lanes=width), target)
            return
        values = [load_lane(ir, each, size) for each in self._pointers(memory, lanes)]
        if size == 12:
            for n, value in enumerate(values):
                ir.store(value, ir.at(target, size * n))
        else:
            ir.store(ir.concatenate(values) if size == 16 else ir.vector_of(values), target)

    def _scatter(self, memory: Typed, lanes: Slice) -> None:
        ir, size = self._ir, self._kind.size
        data = lanes.within(self._buffer, size)
        for n, pointer in enumerate(self._pointers(memory, lanes)):
            ir.store(load_lane(ir, ir.at(data, size * n), size), pointer)

    def _pointers(self, memory: Typed, lanes: Slice) -> Iterator[Typed]:
        """Each offset is loaded on its own, which is quicker than taking it from a vector."""
        ir, offsets = self._ir, lanes.within(self.offsets, 4)
        for n in range(lanes.width):
            yield self._at(memory, ir.load("i32", ir.at(offsets, 4 * n), how="volatile"))

    def _one_by_one(self, memory: Typed, mask: Typed, start: Typed) -> None:
        """The mask's lanes count from `start`. They go in order, so that the last store stays."""
        ir = self._ir

        def move(left: Typed) -> tuple[Typed, list[Typed]]:
            lane = ir.op("add", ir.cast("zext", ir.lowest_bit(left), "i64"), start)
            source = self._at(memory, self.lane(self.offsets, lane))
            target = self._at(self._buffer, ir.op("mul", lane, self._kind.size))
            if self._kind.is_store:
                source, target = target, source
            ir.store(load_lane(ir, source, self._kind.size), target)
            rest = ir.op("and", left, ir.op("add", left, -1))
            return ir.op("icmp ne", rest, 0), [rest]

        ir.do_while(move, mask)

    def _at(self, pointer: Typed, offset: Typed) -> Typed:
        return self._ir.at(pointer, self._ir.cast("zext", offset, "i64"))

    def lane(self, array: Typed, lane: Typed) -> Typed:
        return self._ir.load("i32", self._at(array, self._ir.op("shl", lane, 2)), align=4)
