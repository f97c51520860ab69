"""A lane loop as LLVM IR. It changes nothing until all lanes are through."""

from operator import attrgetter

from pumice.isa.instruction import EXEC
from pumice.native import abi
from pumice.semantics.ssa import Node, Op
from pumice.translate.cpu.analysis.lane_loops import LaneLoop
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.lanes.stores import MOST_ROUNDS, HeldStores
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.pages import bounds, find_run, next_slot
from pumice.translate.llvm import Typed, constant, integer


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
        self._values: dict[Node, Typed] = {}
        self._lane = self._round = self._left = integer(0)

        nodes = sorted(loop.nodes(), key=attrgetter("order"))
        changing = {*loop.accesses, *loop.carried}
        self._changing = [n for n in nodes if not changing.isdisjoint(loop.sources([n]))]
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
                self._value(node)
        frame.mark(min(self._loop.places.values()))  # should memory be freed meanwhile
        allowed = integer(self._held.room if self._held else abi.BUDGET)
        active = self._read_mask(EXEC)
        ir.require(ir.op("icmp ne", active, 0), self._failure)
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
        self._lane = ir.cast("zext", lane, "i64")
        for node in self._fixed:
            self._value(node)
        firsts = [self._initial(node) for node in loop.carried]
        rounds, left, *_ = ir.do_while(self._one_round, integer(0), allowed, *firsts)
        if self._held:
            self._held.end_lane(rounds)
        for number, array in self._vectors.items():
            ir.store(self._values[loop.vectors[number]], self._own(array), align=4)
        for number, place in self._masks.items():
            others = ir.op("xor", ir.op("shl", integer(1, "i64"), self._lane), -1)
            own = ir.op("shl", ir.cast("zext", self._values[loop.masks[number]], "i64"), self._lane)
            ir.store(ir.op("or", ir.op("and", ir.load("i64", place), others), own), place)
        rest = ir.op("xor", rest, ir.op("shl", integer(1, self._mask), lane))
        return ir.op("icmp ne", rest, 0), [rest, left]

    def _one_round(
        self, round: Typed, allowed: Typed, *carried: Typed
    ) -> tuple[Typed, list[Typed]]:
        ir, loop = self._ir, self._loop
        self._values.update(zip(loop.carried, carried, strict=True))
        self._round, self._left = round, ir.op("add", allowed, -1)
        ir.require(ir.op("icmp ne", self._left, 0), self._failure)
        if self._held:
            ir.require(ir.op("icmp ult", round, MOST_ROUNDS), self._failure)
        for node in self._changing:
            self._value(node)
        following = [self._values[node] for node in loop.carried.values()]
        return self._values[loop.goes_on], [ir.op("add", round, 1), self._left, *following]

    def _value(self, node: Node) -> Typed:
        if node not in self._values:
            operands = [self._value(each) for each in self._loop.operands(node)]
            is_access = node in self._loop.accesses
            self._values[node] = (self._access if is_access else self._lower)(node, *operands)
        return self._values[node]

    def _initial(self, state: Node) -> Typed:
        return self._lower(state, *map(self._initial, state.args))

    def _lower(self, node: Node, *args: Typed) -> Typed:
        ir, frame = self._ir, self._frame
        match node.op:
            case Op.CONST:
                return constant(node)
            case Op.READ_SCALAR:
                return ir.load("i32", frame.scalar_register(node.args[0].detail), align=4)
            case Op.READ_VECTOR:
                register = frame.vector_register(node.args[0].detail)
                return ir.load("i32", self._own(register), align=4)
            case Op.LANE:
                return ir.cast("trunc", self._lane, "i32")
            case Op.LANE_BIT:
                return ir.cast("trunc", ir.op("lshr", frame.mask(args[0]), self._lane), "i1")
            case Op.PART if (size := node.args[0].detail.size) > 4:
                dwords = ir.view(args[0], "i32", size // 4)
                return ir.let("i32", f"extractelement {dwords}, i32 {node.detail}")
            case Op.PART:
                return ir.cast("zext", args[0], "i32")
        return ir.lower(node, args)

    def _run(self, access: Node) -> tuple[Typed, Typed, Typed]:
        """Its slot, and the start and the number of the addresses that it may have."""
        ir, slot = self._ir, next_slot(self._frame, must_be_allocated=True)
        start, end = bounds(self._frame, slot)
        room = ir.op("sub", ir.op("sub", end, start), access.detail.size - 1)
        return slot, start, ir.call("llvm.smax.i64", "i64", room, integer(0, "i64"))

    def _access(self, node: Node, is_made: Typed, address: Typed, *data: Typed) -> Typed:
        """A lane that leaves a load out reads the wave's record."""
        ir, (slot, start, room) = self._ir, self._runs[node]
        is_inside = ir.op("icmp ult", ir.op("sub", address, start), room)
        inside, missed = ir.fresh("inside"), ir.fresh("missed")
        ir.branch(ir.op("or", is_inside, ir.op("xor", is_made, 1)), inside, missed, likely=True)
        ir.begin(missed)
        find_run(ir, slot, address, integer(0, "i64"))
        ir.do(f"br label %{self._failure}")
        ir.begin(inside)
        place = ir.select(is_made, ir.cast("inttoptr", address, "ptr"), WAVE)
        if self._held and node.op is Op.STORE:
            self._held.hold(node, self._round, self._left, is_made, place, *data)
            return place
        if self._held:
            self._held.note_load(node, is_made, address)
        return load_lane(ir, place, node.detail.size, "volatile" if node.detail.size == 8 else "")

    def _read_mask(self, number: int) -> Typed:
        return self._ir.load(self._mask, self._frame.scalar_register(number), align=4)

    def _own(self, array: Typed) -> Typed:
        return self._ir.at(array, self._ir.op("shl", self._lane, 2))

    def _copy(self, source: Typed, target: Typed) -> None:
        for lanes in self._frame.whole_wave().slices:
            lanes.store(lanes.load("i32", source), target)
