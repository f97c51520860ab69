"""A lane loop as LLVM IR. It changes nothing until all lanes are through."""

from operator import attrgetter

from pumice.isa.instruction import EXEC
from pumice.native import abi
from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.analysis.lane_loops import LaneLoop, even_steps
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.lanes.ahead import run_ahead
from pumice.translate.cpu.lanes.stores import MOST_ROUNDS, HeldStores
from pumice.translate.cpu.lanes.values import Values, own
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.pages import bounds, find_run, next_slot
from pumice.translate.cpu.memory.prefetch import LINE, prefetch_line
from pumice.translate.llvm import Typed, integer

_AHEAD = 1024, 1024 + LINE  # in bytes, from where a lane starts to where later ones will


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
        self._round = self._left = integer(0)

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
        allowed = integer(self._held.room if self._held else abi.BUDGET)
        active = self._read_mask(EXEC)
        ir.require(ir.op("icmp ne", active, 0), self._failure)
        if self._held:
            run_ahead(ir, self._loop, self._uniform, active, self._load_if_inside)
        _, left = ir.do_while(self._one_lane, active, allowed)
        if self._held:
            self._held.make()
        for number, array in self._vectors.items():
            self._copy(array, frame.vector_register(number))
        for number, place in self._masks.items():
            ir.store(ir.load(self._mask, place), frame.scalar_register(number))
        ir.store(integer(0, self._mask), frame.scalar_register(EXEC))
        spent, budget = ir.op("sub", allowed, left), frame.field("budget")
        ir.store(ir.op("sub", ir.load("i32", budget, align=4), spent), budget, align=4)

    def _one_lane(self, rest: Typed, allowed: Typed) -> tuple[Typed, list[Typed]]:
        """The variables are the lanes that remain, and the rounds that they may take."""
        ir, loop = self._ir, self._loop
        lane = (ir.highest_bit if self._held else ir.lowest_bit)(rest)
        values = of_lane = self._uniform.for_lane(lane)
        for node in self._fixed:
            of_lane(node)
        firsts = of_lane.firsts()
        most = self._most_rounds(of_lane.for_round(firsts), allowed)

        def one_round(round: Typed, *carried: Typed) -> tuple[Typed, list[Typed]]:
            nonlocal values
            values = of_lane.for_round(dict(zip(loop.carried, carried, strict=True)))
            ir.require(ir.op("icmp ne", round, most), self._failure)
            following = ir.op("add", round, 1)
            self._round, self._left = round, ir.op("sub", allowed, following)
            for node in self._changing:
                values(node)
            return values(loop.goes_on), [following, *map(values, loop.carried.values())]

        rounds, *_ = ir.do_while(one_round, integer(0), *firsts.values())
        if self._held:
            self._held.end_lane(rounds)
        for number, array in self._vectors.items():
            ir.store(values(loop.vectors[number]), own(self._frame, array, values.lane), align=4)
        for number, place in self._masks.items():
            others = ir.op("xor", ir.op("shl", integer(1, "i64"), values.lane), -1)
            bit = ir.op("shl", ir.cast("zext", values(loop.masks[number]), "i64"), values.lane)
            ir.store(ir.op("or", ir.op("and", ir.load("i64", place), others), bit), place)
        rest = ir.op("xor", rest, ir.op("shl", integer(1, self._mask), lane))
        return ir.op("icmp ne", rest, 0), [rest, ir.op("sub", allowed, rounds)]

    def _most_rounds(self, first_round: Values, allowed: Typed) -> Typed:
        """So few that the accesses with even steps stay in their runs, and need no more checks."""
        ir, most = self._ir, self._ir.cast("zext", self._ir.op("add", allowed, -1), "i64")
        limits = [integer(MOST_ROUNDS, "i64")] if self._held else []
        for access, step in self._steps.items():
            (_, start, room), address = self._runs[access], self._loop.accesses[access][1]
            self._check(access, integer(1, "i1"), first_round(address))
            place = ir.cast("inttoptr", first_round(address), "ptr")
            for offset in _AHEAD if not self._held else ():
                prefetch_line(ir, ir.at(place, offset), writes=False)
            rest = ir.op("sub", room, ir.op("sub", first_round(address), start))
            limits.append(ir.op("lshr", ir.op("add", rest, step - 1), (step - 1).bit_length()))
        for limit in limits:
            most = ir.call("llvm.umin.i64", "i64", most, limit)
        return ir.cast("trunc", most, "i32")

    def _run(self, access: Node) -> tuple[Typed, Typed, Typed]:
        """Its slot, and the start and the number of the addresses that it may have."""
        ir, slot = self._ir, next_slot(self._frame, must_be_allocated=True)
        start, end = bounds(self._frame, slot)
        room = ir.op("sub", ir.op("sub", end, start), access.detail.size - 1)
        return slot, start, ir.call("llvm.smax.i64", "i64", room, integer(0, "i64"))

    def _is_inside(self, access: Node, address: Typed) -> Typed:
        _, start, room = self._runs[access]
        return self._ir.op("icmp ult", self._ir.op("sub", address, start), room)

    def _check(self, access: Node, is_made: Typed, address: Typed) -> None:
        ir, slot, is_inside = self._ir, self._runs[access][0], self._is_inside(access, address)
        inside, missed = ir.fresh("inside"), ir.fresh("missed")
        ir.branch(ir.op("or", is_inside, ir.op("xor", is_made, 1)), inside, missed, likely=True)
        ir.begin(missed)
        find_run(ir, slot, address, integer(0, "i64"))
        ir.do(f"br label %{self._failure}")
        ir.begin(inside)

    def _access(self, node: Node, is_made: Typed, address: Typed, *data: Typed) -> Typed:
        """A lane that leaves a load out reads the wave's record."""
        ir = self._ir
        if node not in self._steps:
            self._check(node, is_made, address)
        place = ir.select(is_made, ir.cast("inttoptr", address, "ptr"), WAVE)
        if self._held and node.op is Op.STORE:
            self._held.hold(node, self._round, self._left, is_made, place, *data)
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
