"""A lane loop as LLVM IR. It changes nothing until all lanes are through."""

from operator import attrgetter
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.native import abi
from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.analysis.lane_loops import LaneLoop
from pumice.translate.cpu.analysis.rounds import countdown, counters, even_steps
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.lanes.ahead import run_ahead
from pumice.translate.cpu.lanes.stores import MOST_ROUNDS, HeldStores
from pumice.translate.cpu.lanes.values import Values, own
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.pages import bounds, find_run, next_slot
from pumice.translate.cpu.memory.prefetch import LINE, prefetch_line
from pumice.translate.llvm import Function, Typed, integer

_AHEAD = 1024, 1024 + LINE  # in bytes, from where a lane starts to where later ones will
_MOST_HELD_ROUNDS = integer(MOST_ROUNDS, "i64")


class _Run(NamedTuple):
    slot: Typed
    start: Typed
    room: Typed  # how many addresses an access may have in it


def _times(ir: Function, round: Typed, step: int, element: str) -> Typed:
    return ir.op("mul", ir.cast("trunc", round, element), step)


class LaneLoopWriter:
    """The code goes to `failure` at an address outside the run that its access was last in, and
    after so many rounds that the wave should yield or its stores have no room."""

    def __init__(self, frame: Frame, loop: LaneLoop, failure: str) -> None:
        frame.reset()
        self._frame = frame
        self._ir = frame.ir
        self._loop = loop
        self._failure = failure
        self._mask = f"i{frame.wave_size}"
        self._uniform = Values(frame, loop, self._access, {}, integer(0, "i64"))
        self._steps = even_steps(loop)
        self._counters = counters(loop)
        self._countdown = countdown(loop)
        self._round = self._allowed = integer(0, "i64")
        self._starts: dict[Node, Typed] = {}

        nodes = sorted(loop.nodes(), key=attrgetter("order"))
        self._changing = list(filter(loop.changes, nodes))
        self._fixed = [node for node in nodes if node not in self._changing]
        self._runs = {access: self._run(access) for access in loop.accesses}
        self._held = HeldStores(frame, loop, failure) if loop.stores else None
        self._vectors = {n: frame.allocate(4 * frame.wave_size) for n in loop.vectors}
        self._masks = {n: frame.array_of([frame.mask(self._read_mask(n))]) for n in loop.masks}

    def write(self) -> None:
        ir, frame = self._ir, self._frame
        for number, array in self._vectors.items():
            self._copy(frame.vector_register(number), array)
        for node in self._fixed:
            if not node.varying:
                self._uniform(node)
        frame.mark(min(self._loop.places.values()))  # should memory be freed meanwhile
        allowed = integer(self._held.room if self._held else abi.BUDGET, "i64")
        active = self._read_mask(EXEC)
        ir.require(ir.op("icmp ne", active, 0), self._failure)
        gone = {number: self._read_mask(number) for number in self._loop.gone}
        for mask in gone.values():
            ir.require(ir.op("icmp eq", ir.op("and", mask, active), 0), self._failure)
        if self._held:
            run_ahead(ir, self._loop, self._uniform, active, self._load_if_inside)
        _, left = ir.do_while(self._one_lane, active, allowed)
        if self._held:
            self._held.make()
        for number, array in self._vectors.items():
            self._copy(array, frame.vector_register(number))
        for number, place in self._masks.items():
            ir.store(ir.load(self._mask, place), frame.scalar_register(number))
        for number, mask in gone.items():
            ir.store(ir.op("or", mask, active), frame.scalar_register(number))
        ir.store(integer(0, self._mask), frame.scalar_register(EXEC))
        spent, budget = ir.cast("trunc", ir.op("sub", allowed, left), "i32"), frame.field("budget")
        ir.store(ir.op("sub", ir.load("i32", budget, align=4), spent), budget, align=4)

    def _one_lane(self, rest: Typed, allowed: Typed) -> tuple[Typed, list[Typed]]:
        """The variables are the lanes that remain, and the rounds that they may take."""
        ir, loop = self._ir, self._loop
        lane = (ir.highest_bit if self._held else ir.lowest_bit)(rest)
        values = of_lane = self._uniform.for_lane(lane)
        for node in self._fixed:
            of_lane(node)
        firsts = of_lane.firsts()
        first_round = of_lane.for_round(firsts)
        self._starts = {access: first_round(loop.accesses[access][1]) for access in self._steps}
        for access, address in self._starts.items():
            self._start(access, address)
        count = self._count(first_round, allowed)
        most = None if count else self._most_rounds(allowed)
        uneven = [node for node in loop.carried if node not in self._counters]

        def one_round(round: Typed, *old: Typed) -> tuple[Typed, list[Typed]]:
            nonlocal values
            counters = {
                node: ir.op("add", firsts[node], _times(ir, round, step, firsts[node].element))
                for node, step in self._counters.items()
            }
            values = of_lane.for_round(counters | dict(zip(uneven, old, strict=True)))
            if most:
                ir.require(ir.op("icmp ne", round, most), self._failure)
            self._round, self._allowed = round, allowed
            for node in self._changing:
                values(node)
            following = ir.op("add", round, 1)
            goes_on = ir.op("icmp ne", following, count) if count else values(loop.goes_on)
            return goes_on, [following, *(values(loop.carried[node]) for node in uneven)]

        rounds, *_ = ir.do_while(one_round, integer(0, "i64"), *map(firsts.__getitem__, uneven))
        if self._held:
            self._held.end_lane(ir.cast("trunc", rounds, "i32"))
        for number, array in self._vectors.items():
            ir.store(values(loop.vectors[number]), own(self._frame, array, values.lane), align=4)
        for number, place in self._masks.items():
            others = ir.op("xor", ir.op("shl", integer(1, "i64"), values.lane), -1)
            bit = ir.op("shl", ir.cast("zext", values(loop.masks[number]), "i64"), values.lane)
            ir.store(ir.op("or", ir.op("and", ir.load("i64", place), others), bit), place)
        rest = ir.op("xor", rest, ir.op("shl", integer(1, self._mask), lane))
        return ir.op("icmp ne", rest, 0), [rest, ir.op("sub", allowed, rounds)]

    def _start(self, access: Node, address: Typed) -> None:
        ir = self._ir
        self._check(access, integer(1, "i1"), address)
        for distance in _AHEAD if not self._held else ():
            prefetch_line(ir, ir.at(ir.cast("inttoptr", address, "ptr"), distance), writes=False)

    def _count(self, first_round: Values, allowed: Typed) -> Typed | None:
        """The lane's rounds, if they can be known now and are within `_most_rounds`."""
        if not self._countdown:
            return None
        ir, (low, high) = self._ir, map(first_round, self._countdown)
        distance = ir.select(first_round(self._loop.goes_on), high, low)
        more = ir.cast("zext", ir.op("sub", distance, low), "i64")
        ir.require(ir.op("icmp ult", more, self._most_allowed(allowed)), self._failure)
        for access, step in self._steps.items():
            last = ir.op("add", self._starts[access], ir.op("mul", more, step))
            ir.require(self._is_inside(access, last), self._failure)
        return ir.op("add", more, 1)

    def _most_rounds(self, allowed: Typed) -> Typed:
        """So few that the accesses with even steps stay in their runs, and need no more checks."""
        ir, most = self._ir, self._most_allowed(allowed)
        for access, step in self._steps.items():
            _, start, room = self._runs[access]
            rest = ir.op("sub", room, ir.op("sub", self._starts[access], start))
            limit = ir.op("lshr", ir.op("add", rest, step - 1), (step - 1).bit_length())
            most = ir.call("llvm.umin.i64", "i64", most, limit)
        return most

    def _most_allowed(self, allowed: Typed) -> Typed:
        ir, most = self._ir, self._ir.op("add", allowed, -1)
        return ir.call("llvm.umin.i64", "i64", most, _MOST_HELD_ROUNDS) if self._held else most

    def _run(self, access: Node) -> _Run:
        ir, slot = self._ir, next_slot(self._frame, must_be_allocated=True)
        start, end = bounds(self._frame, slot)
        room = ir.op("sub", ir.op("sub", end, start), access.detail.size - 1)
        return _Run(slot, start, ir.call("llvm.smax.i64", "i64", room, integer(0, "i64")))

    def _is_inside(self, access: Node, address: Typed) -> Typed:
        _, start, room = self._runs[access]
        return self._ir.op("icmp ult", self._ir.op("sub", address, start), room)

    def _check(self, access: Node, is_made: Typed, address: Typed) -> None:
        ir, slot, is_inside = self._ir, self._runs[access].slot, self._is_inside(access, address)
        inside, missed = ir.fresh("inside"), ir.fresh("missed")
        ir.branch(ir.op("or", is_inside, ir.op("xor", is_made, 1)), inside, missed, likely=True)
        ir.begin(missed)
        find_run(ir, slot, address, integer(0, "i64"))
        ir.do(f"br label %{self._failure}")
        ir.begin(inside)

    def _access(self, node: Node, is_made: Typed, address: Typed, *data: Typed) -> Typed:
        """A lane that leaves a load out reads the wave's record."""
        ir = self._ir
        if step := self._steps.get(node):
            address = ir.op("add", self._starts[node], ir.op("mul", self._round, step))
        else:
            self._check(node, is_made, address)
        place = ir.select(is_made, ir.cast("inttoptr", address, "ptr"), WAVE)
        if self._held and node.op is Op.STORE:
            left = ir.op("sub", ir.op("add", self._allowed, -1), self._round)
            round, number = (ir.cast("trunc", each, "i32") for each in (self._round, left))
            self._held.hold(node, round, number, is_made, place, *data)
            return place
        if self._held:
            self._held.note_load(node, is_made, address)
        return load_lane(ir, place, node.detail.size, "volatile" if node.detail.size == 8 else "")

    def _load_if_inside(self, node: Node, is_made: Typed, address: Typed) -> Typed:
        ir, is_inside = self._ir, self._is_inside(node, address)
        place = ir.select(is_inside, ir.cast("inttoptr", address, "ptr"), WAVE)
        return load_lane(ir, place, node.detail.size)

    def _read_mask(self, number: int) -> Typed:
        return self._ir.load(self._mask, self._frame.scalar_register(number), align=4)

    def _copy(self, source: Typed, target: Typed) -> None:
        for lanes in self._frame.whole_wave().slices:
            lanes.store(lanes.load("i32", source), target)
