"""Moving lanes between a buffer and memory, at offsets that are known to be in bounds."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from pumice.semantics.ssa import Scale
from pumice.translate.cpu.frame import Frame, Slice
from pumice.translate.cpu.memory.prefetch import LINE, Ahead, look_ahead, prefetch_line
from pumice.translate.llvm import Function, Typed, integer

_FEW = 4  # if at most one lane in this many is active, they are quicker one by one
_NEARBY = 8192
_IN_A_LINE = 8  # the most lanes of a tile that are taken to share one


class Kind(NamedTuple):
    is_store: bool
    size: int
    is_lds: bool
    scale: Scale | None  # of the indices, or none for offsets that come as two halves
    is_full: bool  # every lane is active
    is_in_loop: bool


def load_lane(ir: Function, pointer: Typed, size: int, how: str = "") -> Typed:
    """One lane's data, or that of several which lie side by side, in one piece."""
    element, lanes = ("i32", size // 4) if size > 8 else (f"i{8 * size}", 0)
    return ir.load(element, pointer, lanes, how)


def for_each_lane(ir: Function, mask: Typed, body: Callable[[Typed], None]) -> None:
    """Upwards. The mask must not be empty."""

    def step(left: Typed) -> tuple[Typed, list[Typed]]:
        body(ir.cast("zext", ir.lowest_bit(left), "i64"))
        rest = ir.op("and", left, ir.op("add", left, -1))
        return ir.op("icmp ne", rest, 0), [rest]

    ir.do_while(step, mask)


class Mover:
    """It must be made at the start of its function. At least one lane must be active."""

    def __init__(self, frame: Frame, kind: Kind, mask: Typed, buffer: Typed) -> None:
        self._frame = frame
        self._ir = ir = frame.ir
        self._kind = kind
        self._mask = mask
        self._buffer = buffer
        self._slices = frame.whole_wave().slices
        self._offsets = ir.let("ptr", f"alloca [{frame.wave_size} x i32], align 64")
        self._starts = ir.let("ptr", f"alloca [{frame.wave_size} x i32], align 64")

    def of_active(self, offsets: list[Typed]) -> list[Typed]:
        """The other lanes get zero, so that a gather needs no branch for each lane."""
        zeros = integer(0, "i32", self._frame.slice_width)
        pairs = zip(self._slices, offsets, strict=True)
        return [self._ir.select(lanes.bits(self._mask), each, zeros) for lanes, each in pairs]

    def first_of(self, array: Typed) -> Typed:
        return self._lane(array, self._ir.lowest_bit(self._mask))

    def starts_apart(self, array: Typed, step: int) -> Typed:
        """Whether the lane after the first active one, active or not, is other than a step on."""
        distance = self._ir.op("sub", self._lane(array, self._second_lane()), self.first_of(array))
        return self._ir.op("icmp ne", distance, step)

    def _second_lane(self) -> Typed:
        ir = self._ir
        return ir.op("and", ir.op("add", ir.lowest_bit(self._mask), 1), self._frame.wave_size - 1)

    def move(
        self,
        memory: Typed,
        offsets: list[Typed],
        limit: Typed,
        last: Typed | None,
        kept: Typed | None = None,
    ) -> Typed:
        """Offsets below `limit` may be read. `last` holds where the access was the last time, and
        `kept` is an array that has the offsets already."""
        ir, mask = self._ir, self._mask
        self._offsets = kept or self._offsets
        for lanes, each in zip(self._slices, () if kept else offsets, strict=False):
            lanes.store(each, self._offsets, "volatile")
        first = self.first_of(self._offsets)
        ahead = last and self._look_ahead(self._at(memory, first), last)
        strays = self._return_if_dense(memory, offsets, limit, ahead)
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
            self._move_slice(memory, loop.slices[0], strays, ahead)
        return self._buffer

    def _return_if_dense(
        self, memory: Typed, offsets: list[Typed], limit: Typed, ahead: Ahead | None
    ) -> Typed:
        """Else it gives the strays. Where the first two lanes lie apart, all are taken to."""
        ir, mask, before = self._ir, self._mask, self._ir.label
        test, dense, some, mixed = map(ir.fresh, ("test", "dense", "some_dense", "mixed"))
        is_active = ir.cast("trunc", ir.op("lshr", mask, self._second_lane()), "i1")
        are_apart = self.starts_apart(self._offsets, self._kind.size)
        ir.branch(ir.op("and", is_active, are_apart), mixed, test)
        ir.begin(test)
        starts = [self._start(lanes) for lanes in self._slices]
        strays = self._strays(offsets, starts, limit)
        ir.branch(ir.op("icmp eq", strays, 0), dense, some)
        ir.begin(dense)
        for lanes, start in zip(self._slices, starts, strict=True):
            self._move_dense(self._at(memory, start), lanes, ahead)
        ir.do(f"ret {self._buffer}")
        ir.begin(some)
        for lanes, start in zip(self._slices, starts, strict=True):
            ir.store(start, lanes.within(self._starts, 4))
        ir.do(f"br label %{mixed}")
        ir.begin(mixed)
        return ir.let(mask.type, f"phi {mask.type} [-1, %{before}], [{strays.name}, %{some}]")

    def gather_elements(self, memory: Typed, indices: list[Typed]) -> None:
        """Of idle slices too, which takes less time than a mispredicted branch; and return."""
        for lanes, each in zip(self._slices, indices, strict=True):
            lanes.store(each, self._offsets, "volatile")
        with self._frame.slices(2) as loop:
            for lanes in loop.slices:
                self._gather(memory, lanes, self._kind.size)
        self._ir.do(f"ret {self._buffer}")

    def move_rows(self, addresses: list[Typed], last: Typed) -> None:
        """Each slice in one piece, and return."""
        places = [self._ir.cast("inttoptr", each, "ptr") for each in addresses]
        ahead = self._look_ahead(places[0], last)
        for lanes, place in zip(self._slices, places, strict=True):
            self._move_dense(place, lanes, ahead)
        self._ir.do(f"ret {self._buffer}")

    def _look_ahead(self, first: Typed, last: Typed) -> Ahead:
        address = self._ir.cast("ptrtoint", first, "i32")
        length = self._kind.size * self._frame.wave_size
        return look_ahead(self._ir, address, last, length, self._kind.is_in_loop)

    def _own(self, mask: Typed, lanes: Slice) -> Typed:
        ir = self._ir
        first = ir.cast("trunc", ir.op("add", lanes.start, lanes.offset), mask.type)
        return ir.op("and", ir.op("lshr", mask, first), (1 << lanes.width) - 1)

    def _start(self, lanes: Slice) -> Typed:
        """The offset of a slice's first lane, if its active ones lie side by side."""
        ir = self._ir
        lane = ir.lowest_bit(ir.op("or", self._own(self._mask, lanes), 1 << lanes.width))
        lane = ir.op("and", ir.cast("trunc", lane, "i32"), lanes.width - 1)
        first = self._lane(lanes.within(self._offsets, 4), lane)
        return ir.op("sub", first, ir.op("mul", lane, self._kind.size))

    def _strays(self, offsets: list[Typed], starts: list[Typed], limit: Typed) -> Typed:
        """A mask of the lanes that keep their slices from moving in one piece."""
        ir, size, width = self._ir, self._kind.size, self._frame.slice_width
        steps = ir.load("i32", ir.table("i32", range(0, size * width, size)), width)
        uneven = [
            ir.op("icmp ne", ir.op("sub", own, steps), ir.splat(start, width))
            for own, start in zip(offsets, starts, strict=True)
        ]
        strays = ir.op("and", self._frame.whole_wave().ballot(uneven), self._mask)
        if self._kind.is_store:
            return ir.op("or", strays, ir.op("xor", self._mask, -1))
        # A slice that would reach past the limit is so rare that it may hold the others up.
        highest = reduce(partial(ir.call, "llvm.umax.i32", "i32"), starts)
        room = ir.call("llvm.usub.sat.i32", "i32", limit, integer(size * (width - 1)))
        return ir.select(ir.op("icmp ult", highest, room), strays, self._mask)

    def _move_dense(self, place: Typed, lanes: Slice, ahead: Ahead | None) -> None:
        ir, size = self._ir, self._kind.size
        buffer = lanes.within(self._buffer, size)
        for distance, offset in product(
            ahead.distances if ahead else (), range(0, size * lanes.width, LINE)
        ):
            prefetch_line(ir, ir.at(ir.at(place, distance), offset), self._kind.is_store)
        source, target = (buffer, place) if self._kind.is_store else (place, buffer)
        ir.store(ir.load("i64", source, size * lanes.width // 8), target)

    def _move_slice(self, memory: Typed, lanes: Slice, strays: Typed, ahead: Ahead | None) -> None:
        ir, mask = self._ir, self._own(self._mask, lanes)
        some, dense, apart, done = map(ir.fresh, ("some", "dense", "apart", "done"))
        if not self._kind.is_full:
            ir.branch(ir.op("icmp ne", mask, 0), some, done)
            ir.begin(some)
        ir.branch(ir.op("icmp eq", self._own(strays, lanes), 0), dense, apart)
        ir.begin(dense)
        start = ir.load("i32", lanes.within(self._starts, 4))
        self._move_dense(self._at(memory, start), lanes, ahead)
        ir.do(f"br label %{done}")
        ir.begin(apart)
        if self._kind.is_store and self._kind.is_full:
            self._scatter(memory, lanes)
        elif self._kind.is_store:
            self._one_by_one(memory, mask, lanes.start)
        else:
            if ahead:
                self._prefetch_apart(memory, lanes, ahead)
            self._gather(memory, lanes)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _prefetch_apart(self, memory: Typed, lanes: Slice, ahead: Ahead) -> None:
        ir, offsets = self._ir, lanes.within(self._offsets, 4)
        steady, unsteady, done = map(ir.fresh, ("steady", "unsteady", "prefetched"))
        ir.branch(ahead.is_steady, steady, unsteady)
        ir.begin(steady)
        later = ir.at(memory, ahead.distances[0])
        for lane in range(0, lanes.width, min(_IN_A_LINE, LINE // 2 // self._kind.size)):
            prefetch_line(ir, self._at(later, self._lane(offsets, integer(lane))), writes=False)
        ir.do(f"br label %{done}")
        ir.begin(unsteady)
        self._prefetch_nearby(memory, self.first_of(self._offsets), lanes)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _prefetch_nearby(self, memory: Typed, first: Typed, lanes: Slice | None = None) -> None:
        """Lanes that lie close together are mostly followed by the next wave's, as in a sparse
        matrix. As a loop moves them along, each lane takes its turn."""
        ir, size = self._ir, self._frame.wave_size
        span = ir.op("sub", self._lane(self._offsets, ir.highest_bit(self._mask)), first)
        span = ir.select(ir.op("icmp ult", span, _NEARBY), span, integer(0))
        ahead = self._at(memory, ir.op("add", span, 2 * LINE))
        turn = ir.op("and", ir.op("lshr", first, 2), 7)
        offsets = lanes.within(self._offsets, 4) if lanes else self._offsets
        for lane in range(0, lanes.width if lanes else size, 8):
            place = self._at(ahead, self._lane(offsets, ir.op("add", turn, lane)))
            prefetch_line(ir, place, self._kind.is_store)

    def _gather(self, memory: Typed, lanes: Slice, unit: int = 1) -> None:
        """In whole vectors, since a load cannot be served from several stores."""
        ir, size, width = self._ir, self._kind.size, lanes.width
        target, name = lanes.within(self._buffer, size), f"i{8 * size}"
        if self._frame.has_quick_gathers and size in (4, 8):
            offsets = lanes.load("i32", self._offsets)
            pointers = ir.let("ptr", f"getelementptr [{unit} x i8], {memory}, {offsets}", width)
            options = integer(1, "i1", width), integer(0, name, width)
            gather = f"llvm.masked.gather.v{width}{name}.v{width}p0"
            ir.store(ir.call(gather, name, pointers, *options, lanes=width), target)
            return
        values = [load_lane(ir, each, size) for each in self._pointers(memory, lanes, unit)]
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

    def _pointers(self, memory: Typed, lanes: Slice, unit: int = 1) -> Iterator[Typed]:
        """Each offset is loaded on its own, which is quicker than taking it from a vector."""
        ir, offsets = self._ir, lanes.within(self._offsets, 4)
        for n in range(lanes.width):
            offset = ir.load("i32", ir.at(offsets, 4 * n), how="volatile")
            yield ir.at(memory, ir.op("mul", ir.cast("zext", offset, "i64"), unit))

    def _one_by_one(self, memory: Typed, mask: Typed, start: Typed) -> None:
        """The mask's lanes count from `start`. They go in order, so that the last store stays."""
        ir = self._ir

        def move(bit: Typed) -> None:
            lane = ir.op("add", bit, start)
            source = self._at(memory, self._lane(self._offsets, lane))
            target = self._at(self._buffer, ir.op("mul", lane, self._kind.size))
            if self._kind.is_store:
                source, target = target, source
            ir.store(load_lane(ir, source, self._kind.size), target)

        for_each_lane(ir, mask, move)

    def _at(self, pointer: Typed, offset: Typed) -> Typed:
        return self._ir.at(pointer, self._ir.cast("zext", offset, "i64"))

    def _lane(self, array: Typed, lane: Typed) -> Typed:
        return self._ir.load("i32", self._at(array, self._ir.op("shl", lane, 2)), align=4)
