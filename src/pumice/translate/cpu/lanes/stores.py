"""A lane loop's stores. They wait until all lanes are through, and are made in the wave's order.

That gives the wave's result unless a load should have seen one of them. So none may fall between
the lowest and the highest address of any load.
"""

from collections.abc import Callable

from pumice.semantics.ssa import Node
from pumice.translate.cpu.analysis.lane_loops import LaneLoop
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.prefetch import prefetch_line
from pumice.translate.llvm import Typed, integer

MOST_ROUNDS, _MOST_HELD = 128, 2048  # of one lane; stores
_ENTRY, _NEXT, _DATA = 32, 8, 16  # an entry's size, and where what follows its address lies


class HeldStores:
    """Each store has a list for each round. Lanes must come from the last to the first."""

    def __init__(self, frame: Frame, loop: LaneLoop, failure: str) -> None:
        self._frame = frame
        self._ir = ir = frame.ir
        self._loop = loop
        self._failure = failure
        self.room = _MOST_HELD // len(loop.stores)  # in rounds of all lanes together
        self._entries = {store: frame.allocate(_ENTRY * self.room) for store in loop.stores}
        self._lists = {store: frame.allocate(4 * MOST_ROUNDS) for store in loop.stores}
        for firsts in self._lists.values():
            ir.store(integer(0, "i32", MOST_ROUNDS), firsts)
        self._longest = frame.array_of([integer(0)])
        nothing = integer(-1, "i64"), integer(0, "i64")
        self._spans = {load: frame.array_of(nothing) for load in loop.loads}

    def note_load(self, load: Node, is_made: Typed, address: Typed) -> None:
        ir = self._ir
        for offset, name in (0, "umin"), (8, "umax"):
            old = ir.load("i64", bound := ir.at(self._spans[load], offset))
            new = ir.call(f"llvm.{name}.i64", "i64", old, address)
            ir.store(ir.select(is_made, new, old), bound)

    def hold(
        self, store: Node, round: Typed, number: Typed, is_made: Typed, place: Typed, *data: Typed
    ) -> None:
        """No other round of any lane has this `number`, which lies between zero and `room`."""
        ir = self._ir
        entry, first = self._entry(store, number), self._first(store, round)
        prefetch_line(ir, place, writes=True)
        ir.store(place, entry)
        ir.store(following := ir.load("i32", first), ir.at(entry, _NEXT))
        ir.store(ir.select(is_made, number, following), first)
        for index, dword in enumerate(data):
            ir.store(dword, ir.at(entry, _DATA + 4 * index))

    def end_lane(self, rounds: Typed) -> None:
        ir, longest = self._ir, self._ir.load("i32", self._longest)
        ir.store(ir.call("llvm.umax.i32", "i32", longest, rounds), self._longest)

    def make(self) -> None:
        self._for_each(self._require_unseen)
        self._for_each(self._make)

    def _require_unseen(self, store: Node, entry: Typed) -> None:
        ir, is_seen = self._ir, integer(0, "i1")
        start = ir.load("i64", entry)
        end = ir.op("add", start, store.detail.size)
        for load, span in self._spans.items():
            lowest, highest = ir.load("i64", span), ir.load("i64", ir.at(span, 8))
            is_below = ir.op("icmp ult", start, ir.op("add", highest, load.detail.size))
            is_seen = ir.op("or", is_seen, ir.op("and", is_below, ir.op("icmp ugt", end, lowest)))
        ir.require(ir.op("xor", is_seen, 1), self._failure)

    def _make(self, store: Node, entry: Typed) -> None:
        ir = self._ir
        self._frame.mark(self._loop.places[store])
        ir.store(load_lane(ir, ir.at(entry, _DATA), store.detail.size), ir.load("ptr", entry))

    def _for_each(self, visit: Callable[[Node, Typed], None]) -> None:
        ir, longest = self._ir, self._ir.load("i32", self._longest)

        def each_round(round: Typed) -> tuple[Typed, list[Typed]]:
            for store in self._loop.stores:
                self._walk(store, round, visit)
            following = ir.op("add", round, 1)
            return ir.op("icmp ult", following, longest), [following]

        ir.do_while(each_round, integer(0))

    def _walk(self, store: Node, round: Typed, visit: Callable[[Node, Typed], None]) -> None:
        ir = self._ir

        def each_entry(number: Typed) -> tuple[Typed, list[Typed]]:
            visit(store, entry := self._entry(store, number))
            following = ir.load("i32", ir.at(entry, _NEXT))
            return ir.op("icmp ne", following, 0), [following]

        first = ir.load("i32", self._first(store, round))
        some, done = ir.fresh("some"), ir.fresh("done")
        ir.branch(ir.op("icmp ne", first, 0), some, done)
        ir.begin(some)
        ir.do_while(each_entry, first)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _entry(self, store: Node, number: Typed) -> Typed:
        return self._ir.at(self._entries[store], self._ir.op("mul", number, _ENTRY))

    def _first(self, store: Node, round: Typed) -> Typed:
        return self._ir.at(self._lists[store], self._ir.op("mul", round, 4))
