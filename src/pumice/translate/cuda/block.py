"""One region's graph as a thread's code."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

from pumice.native.abi import ADDRESS_BITS, Fault
from pumice.semantics.ssa import ACCESSES, Node, Op, Type, needed_by
from pumice.translate.cuda import arithmetic
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import Lane, Transfer, within_range
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.graph import Fence, ThreadGraph, without_constant
from pumice.translate.cuda.matrices.lanewise import Matrix
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import RefusalError
from pumice.translate.cuda.schedule import by_demand
from pumice.translate.cuda.tables import at
from pumice.translate.cuda.thread import FALSE, TRUE, Thread
from pumice.translate.llvm import Typed, constant, integer

_FENCES = {Fence.WORKGROUP: "cta", Fence.GPU: "gpu", Fence.SYSTEM: "sys"}
_NANOSECONDS_PER_TICK = 10
_QUOTIENTS_AT_ONCE = {32: 16, 64: 4}  # by the wave's size; more would take too many registers
_PINNED = {Op.FADD, Op.NATIVE}  # sums and packings, which free their arguments' registers


def _is_uniform(access: Node) -> bool:
    return access.op is Op.LOAD and not access.varying


def needs_broadcast(graph: ThreadGraph, access: Node) -> bool:
    """Whether all lanes load one value, which may change even between two threads' loads."""
    return _is_uniform(access) and graph.sites[access].may_change


def _is_single_quotient(node: Node) -> bool:
    return node.op is Op.FDIV and node.type is Type.F32


class BlockWriter:
    def __init__(
        self, ir: Thread, routines: Routines, body: Body, fences: dict[Node, Fence | None]
    ) -> None:
        self._ir = ir
        self._routines = routines
        self._body = body
        self._traits = body.graph.traits
        self._fences = fences
        self._halves: Sequence[int] = ir.halves
        self._values: dict[Node, dict[int, Typed]] = {}
        self._parts: dict[Node, dict[int, list[Typed]]] = {}
        self._matrices: dict[Node, Matrix] = {}
        self._quotients: dict[Node, list[Node]] = defaultdict(list)  # by their denominator
        self._pins = False  # whether branches come between values and their users
        self._bit = cache(self._find_bit)

    def write(self) -> None:
        nodes = self._nodes()
        for node in nodes:
            if _is_single_quotient(node):
                self._quotients[node.args[1]].append(node)
        for node in nodes:
            self._write_node(node)
        self._write_registers()

    def evaluate(self, *nodes: Node) -> list[Typed]:
        """Instead of `write`, for a few that need no effect."""
        for node in needed_by(nodes):
            self._write_node(node)
        return [*map(self.value, nodes)]

    def _nodes(self) -> list[Node]:
        nodes = self._body.nodes()
        denominators = [node.args[1] for node in nodes if _is_single_quotient(node)]
        if len(set(denominators)) == len(denominators):
            return nodes
        return by_demand(self._body, {node for node in nodes if self._fences.get(node)})

    def _write_node(self, node: Node) -> None:
        ir, body = self._ir, self._body
        self._fence(self._fences.get(node))
        if node.op in ACCESSES:
            self._parts[node] = parts = self._access(node)
            if needs_broadcast(body.graph, node):
                parts[0] = [ir.from_thread(each, integer(0)) for each in parts[0]]
        elif node.op is Op.MATRIX:
            self._matrices[node] = Matrix(ir, node, self.value)
        elif node.op is Op.REQUIRE:
            is_lacking = ir.negate(self.value(node.args[0]))
            if node.varying:
                halves = (ir.negate(self.value(node.args[0], half)) for half in ir.halves)
                is_lacking = ir.in_any_thread(ir.either(*halves))
            offset = ir.offset(body.graph.sites[node].offset)
            ir.fail_if(Fault.INSTRUCTION, offset, [is_lacking])
        elif node.op is Op.FDIV and len(self._quotients[node.args[1]]) > 1:
            self._divide(node)
            self._pins = True
        elif node.op not in (Op.FENCE, Op.PART):
            values = {half: self._compute(node, half) for half in self._halves_of(node)}
            is_pinned = self._pins and node.op in _PINNED
            self._values[node] = {n: ir.pin(x) for n, x in values.items()} if is_pinned else values

    def _divide(self, node: Node) -> None:
        """With the next few that have its denominator."""
        if node in self._values:
            return
        waiting = (each for each in self._quotients[node.args[1]] if each not in self._values)
        ready = [each for each in waiting if each is node or each.args[0] in self._values]
        batch = ready[: _QUOTIENTS_AT_ONCE[self._body.wave_size]]
        places = [(each, half) for each in batch for half in self._halves_of(each)]
        pairs = [(self.value(x.args[0], half), self.value(x.args[1], half)) for x, half in places]
        for (each, half), value in zip(places, arithmetic.divide_all(self._ir, pairs), strict=True):
            self._values.setdefault(each, {})[half] = value

    def _write_registers(self) -> None:
        ir, body = self._ir, self._body
        bits = {n: self._bit(value, 0) for n, value in body.masks.items() if self._owns(n)}
        for number, bit in bits.items():
            ir.put(f"m{number}", bit)
        for (number, is_vector), value in body.writes.items():
            for half in self._halves if is_vector else [0]:
                ir.put(f"v{number}.{half}" if is_vector else f"s{number}", self.value(value, half))

    def _halves_of(self, node: Node) -> Sequence[int]:
        return self._halves if node.varying or node.op is Op.STORE else [0]

    def _owns(self, mask: int) -> bool:
        return True

    def value(self, node: Node, half: int = 0) -> Typed:
        if node.op is Op.PART and node not in self._values:  # no sooner, since it waits for a load
            self._values[node] = {each: self._part(node, each) for each in self._halves_of(node)}
        return self._values[node][half if node.varying else 0]

    def _part(self, node: Node, half: int) -> Typed:
        access = node.args[0]
        dword = self._parts[access][half][int(node.detail)]
        if access.op is not Op.LOAD or len(access.args) == 2:
            return dword
        lane = next(each for each in self._lanes(access) if each.half == half)
        transfer = Transfer.of(self._body.graph, access)
        return within_range(self._ir, transfer, lane, node.detail, dword)

    def _fence(self, fence: Fence | None) -> None:
        if fence is Fence.BARRIER:
            self._ir.sync_block()
        elif fence is Fence.LOCKSTEP:
            self._ir.sync_warp()
        elif fence:
            self._ir.fence(_FENCES[fence])

    def _compute(self, node: Node, half: int) -> Typed:
        ir, args, tables = self._ir, node.args, self._body.graph.tables
        match node.op:
            case Op.CONST:
                return constant(node)
            case _ if node.type is Type.BOOL and node in tables:
                return ir.is_among([bool(at(tables[node], WARP * half + n)) for n in range(WARP)])
            case Op.PERMUTE if args[1] in tables:
                return self._permute(node, half)
            case Op.OPERAND if self._traits[node].pointers:
                return ir.assume_below(ir.operand(node.detail), 1 << ADDRESS_BITS)
            case Op.OPERAND:
                return ir.operand(node.detail)
            case Op.LANE:
                return ir.lanes[half]
            case Op.READ_SCALAR if self._traits[node].is_mask:
                return ir.ballot(self._bit(node, 0))
            case Op.READ_SCALAR:
                return ir.get(f"s{args[0].detail}")
            case Op.READ_VECTOR:
                return ir.get(f"v{args[0].detail}.{half}")
            case Op.ELEMENT:
                return self._matrices[args[0]].result(node.detail, half)
            case Op.LANE_BIT:
                return self._bit(args[0], half)
            case Op.ICMP if self._is_test_of_mask(node):
                is_set = self._is_set(args[0])
                return is_set if node.detail == "ne" else ir.negate(is_set)
            case Op.BALLOT:
                low, *high = (ir.ballot(self.value(args[0], each)) for each in ir.halves)
                return ir.pair(low, *high) if high else low
            case Op.READ_LANE | Op.PERMUTE:
                return self._pull(args[0], self.value(args[1], half))
            case Op.PUSH:
                return self._push(*args, half=half)
            case Op.CLOCK:
                (now,) = ir.ptx("mov.u64 $0, %globaltimer", ["i64"])
                return ir.op("udiv", ir.from_thread(now, integer(0)), _NANOSECONDS_PER_TICK)
        if not arithmetic.can_lower(node):
            raise RefusalError(f"the PTX back end has no operation for {node.op}")
        return arithmetic.lower(ir, node, [self.value(arg, half) for arg in args])

    def _is_test_of_mask(self, node: Node) -> bool:
        is_test = node.detail in ("eq", "ne") and node.args[1].constant == 0
        return is_test and self._traits[node.args[0]].is_mask

    def _is_set(self, mask: Node) -> Typed:
        """Whether any bit is."""
        ir = self._ir
        if mask.op is Op.CONST:
            return TRUE if mask.detail else FALSE
        if not self._traits[mask].is_mask:
            return ir.op("icmp ne", self.value(mask), 0)
        dwords = range(2 if mask.type is Type.I64 else 1)
        return ir.in_any_thread(ir.either(*(self._bit(mask, dword) for dword in dwords)))

    def _find_bit(self, node: Node, dword: int) -> Typed:
        """This thread's bit of one dword of a uniform value, with no ballot if it is a mask."""
        ir, args = self._ir, node.args
        word = node.detail >> 32 * dword & 0xFFFFFFFF if node.op is Op.CONST else None
        if word in (0, 0xFFFFFFFF):
            return TRUE if word else FALSE
        if node.op is Op.SELECT:
            return ir.select(self.value(args[0]), *(self._bit(arg, dword) for arg in args[1:]))
        if not self._traits[node].is_mask:
            return ir.own_bit(ir.dwords(self.value(node))[dword])
        match node.op:
            case Op.READ_SCALAR:
                return ir.get(f"m{args[0].detail}", "i1")
            case Op.BALLOT:
                return self.value(args[0], dword)
            case Op.LOW | Op.HIGH:
                return self._bit(args[0], node.op is Op.HIGH)
            case Op.PAIR:
                return self._bit(args[dword], 0)
        return ir.op(node.op, *(self._bit(arg, dword) for arg in args))

    def _pull(self, value: Node, lane: Typed) -> Typed:
        ir = self._ir
        low, *high = (ir.from_thread(self.value(value, half), lane) for half in ir.halves)
        return ir.select(ir.op("icmp eq", ir.op("and", lane, WARP), 0), low, *high) if high else low

    def _permute(self, node: Node, half: int) -> Typed:
        """From lanes that are known. Most often they lie in one half, in a simple pattern."""
        (value, lane), first = node.args, WARP * half
        table, size = self._body.graph.tables[lane], WARP * len(self._ir.halves)
        wanted = (n for n in range(WARP) if at(node.detail or (1,), first + n))
        sources = {n: at(table, first + n) % size for n in wanted}
        halves = {source // WARP for source in sources.values()}
        if len(halves) > 1:
            return self._pull(value, self.value(lane, half))
        sent = self.value(value, halves.pop() if halves else half)
        threads = {n: source % WARP for n, source in sources.items()}
        shuffled = self._ir.in_pattern(sent, threads)
        return shuffled or self._ir.from_thread(sent, self.value(lane, half))

    def _push(self, value: Node, target: Node, mask: Node, *, half: int) -> Typed:
        """Where two lanes push to one, the higher wins."""
        ir, result = self._ir, integer(0)
        for source in ir.halves:
            aim = ir.op("and", self.value(target, source), WARP * len(ir.halves) - 1)
            aim = ir.select(self._bit(mask, source), aim, integer(-1))
            for thread in map(integer, range(WARP)):
                arrives = ir.op("icmp eq", ir.from_thread(aim, thread), ir.lanes[half])
                sent = ir.from_thread(self.value(value, source), thread)
                result = ir.select(arrives, sent, result)
        return result

    def _lanes(self, access: Node) -> list[Lane]:
        mask, address, *data = access.args
        base = without_constant(address)[0]
        return [
            Lane(
                half,
                self._is_set(mask) if _is_uniform(access) else self._bit(mask, half),
                self.value(address, half),
                self.value(base, half),
                [self.value(each, half) for each in data],
            )
            for half in self._halves_of(access)
        ]

    def _access(self, node: Node) -> dict[int, list[Typed]]:
        transfer = Transfer.of(self._body.graph, node)
        results = self._routines.access(transfer, self._lanes(node))
        return dict(zip(self._halves_of(node), results, strict=True))


class LaneWriter(BlockWriter):
    """For one half of the wave, with no regard for the other threads. `lane_loops.py` has proved
    that whatever comes out wrong that way does not matter."""

    def __init__(self, ir: Thread, routines: Routines, body: Body, half: int) -> None:
        super().__init__(ir, routines, body, {})
        self._halves = [half]

    def _compute(self, node: Node, half: int) -> Typed:
        if node.op in (Op.BALLOT, Op.READ_SCALAR) and self._traits[node].is_mask:
            return integer(0, node.type)
        return super()._compute(node, half)

    def _is_set(self, mask: Node) -> Typed:
        if mask.op is Op.CONST or not self._traits[mask].is_mask:
            return super()._is_set(mask)
        return self._bit(mask, self._halves[0] * (mask.type is Type.I64))

    def _owns(self, mask: int) -> bool:
        return mask % len(self._ir.halves) == self._halves[0]

    def _find_bit(self, node: Node, dword: int) -> Typed:
        if node.op is Op.BALLOT and dword not in self._halves:
            return FALSE
        return super()._find_bit(node, dword)
