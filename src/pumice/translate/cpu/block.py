"""One block as LLVM IR: a whole handler, or a piece of a compiled unit."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce

from pumice.native import abi
from pumice.semantics.instructions.floating import ldexp
from pumice.semantics.ssa import BITS, NOTES, Node, Op
from pumice.semantics.values import I32
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import WAVE, Frame, Loop, Slice
from pumice.translate.cpu.matrices.chains import Chains
from pumice.translate.cpu.memory.accesses import Accesses
from pumice.translate.cpu.memory.loads import Loads
from pumice.translate.cpu.memory.pages import PageChecks
from pumice.translate.cpu.memory.stores import Stores
from pumice.translate.cpu.natives import lower_named
from pumice.translate.cpu.permutes import permute
from pumice.translate.cpu.schedule import (
    ARRAYS,
    SOURCES,
    Phase,
    array_arguments,
    schedule,
    slices_at_once,
)
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import NAMES, Typed, constant, integer

INSTRUCTION = Typed("ptr", "%instruction")  # a handler's second parameter


class BlockWriter:
    """`on_failure` names the label for a failed guard, given its site."""

    def __init__(
        self, frame: Frame, evaluation: Evaluation, on_failure: Callable[[int | None], str]
    ) -> None:
        self._frame = frame
        self._ir = frame.ir
        self._evaluation = evaluation
        self._on_failure = on_failure
        self._scalars: dict[Node, Typed] = {}
        self._arrays: dict[Node, Typed] = {}
        self._slices: dict[Node, list[Typed]] = {}  # of arrays that are also still in registers
        self._guarded: set[Node] = set()
        self._accesses = Accesses(
            frame, self.scalar, self._array, evaluation.places, self._go_on_if
        )
        self._loads, self._stores = Loads(self._accesses), Stores(self._accesses)

    def write(self) -> None:
        self._frame.reset()
        nodes = self._evaluation.nodes()
        self._pages = PageChecks(self._frame, self.scalar, nodes)
        self._chains = Chains(self._frame, nodes, self._array)
        phases = schedule([node for node in nodes if node not in self._chains.writes])
        for phase in phases:
            for node in phase.before:
                self._chains.make_arguments(node)
                self._outside_loop(node)
            self._loads.announce()
            self._write_scalars([node for node in phase.before if node.op is Op.WRITE_SCALAR])
            self._chains.make(may_write_registers=phase is phases[-2])
            if phase.arrays or phase.outputs:
                self._loop(phase)

    def scalar(self, node: Node) -> Typed:
        return constant(node) if node.op is Op.CONST else self._scalars[node]

    def _array(self, node: Node) -> Typed:
        """Where a node's lanes lie in memory."""
        if node in self._arrays:
            return self._arrays[node]
        if node.op is Op.TABLE:
            return self._ir.table(NAMES[node.type], node.detail)
        return self._register(node.args[0], abi.VECTORS_OFFSET, 4 * self._frame.wave_size)

    def _register(self, number: Node, start: int, size: int) -> Typed:
        ir = self._ir
        if number.op is Op.CONST:
            return ir.at(WAVE, start + size * number.detail)
        return ir.at(
            ir.at(WAVE, start), ir.op("mul", ir.cast("zext", self.scalar(number), "i64"), size)
        )

    def _outside_loop(self, node: Node) -> None:
        ir, frame, op = self._ir, self._frame, node.op
        if op in (Op.CONST, Op.WRITE_SCALAR, Op.MAPPED):
            return
        if op is Op.LOAD:
            self._loads.perform(node)
        elif op is Op.STORE:
            self._stores.perform(node)
        elif op is Op.ATOMIC:
            self._loads.update(node, self._stores.data(node))
        elif op in NOTES:
            self._loads.announce()
            self._note(node)
        elif op in (Op.ASSUME, Op.REQUIRE):
            self._guard(node.args[-1], node.detail)
            self._scalars[node] = self.scalar(node.args[0])
        elif op is Op.FENCE:
            if not node.detail:  # a workgroup never leaves its thread
                ir.do("fence seq_cst")
        elif op is Op.ROUTINE:
            self._accesses.mark(node)
            dwords = frame.array_of([ir.cast("zext", self.scalar(arg), "i64") for arg in node.args])
            self._scalars[node] = ir.call(f"pumice_{node.detail}", "i32", WAVE, dwords)
        elif op is Op.COUNT:
            self._count(ir.at(frame.field("counters"), 8 * node.detail), node.args[0])
        elif op is Op.TALLY:
            tallies = ir.load("ptr", frame.field("tallies"), align=8)
            self._count(ir.at(tallies, node.detail), node.args[0])
        elif op is Op.PERMUTE and (node.detail or frame.has_masks):
            self._permute(node)
        elif op in (Op.PERMUTE, Op.PUSH):
            self._arrays[node] = result = frame.allocate(4 * frame.wave_size)
            lanes = integer(frame.wave_size, "i64")
            if op is Op.PUSH:
                lanes = frame.mask(self.scalar(node.args[2]))
            ir.call(f"pumice_{op}", "void", WAVE, result, *map(self._array, node.args[:2]), lanes)
        elif op is Op.DIRECTED_FMA:
            self._directed_fma(node)
        elif op is Op.MATRIX:
            self._arrays[node] = self._chains.add(node)
        elif op is Op.ELEMENT:
            offset = BITS[node.type] // 8 * frame.wave_size * node.detail
            self._arrays[node] = ir.at(self._arrays[node.args[0]], offset)
        else:
            self._scalars[node] = self._uniform(node)

    def _count(self, counter: Typed, amount: Node) -> None:
        ir = self._ir
        ir.store(ir.op("add", ir.load("i64", counter), self.scalar(amount)), counter)

    def _write_scalars(self, writes: list[Node]) -> None:
        """A pair is stored as one, or the host would stall when it is loaded as one."""
        ir = self._ir
        values = {
            number: value
            for number, value in (each.args for each in writes)
            if not (value.op is Op.READ_SCALAR and value.args[0] is number)
        }
        known = {number.constant: value for number, value in values.items()}
        for number, value in values.items():
            data, register = self.scalar(value), self._register(number, abi.SCALARS_OFFSET, 4)
            is_pair = None not in known and number.detail < abi.RAMPS and number.detail ^ 1 in known
            if is_pair and number.detail % 2 == 0:
                high = known[number.detail + 1]
                if high.op is Op.HIGH and value.op is Op.LOW and high.args == value.args:
                    data = self.scalar(high.args[0])
                else:
                    data = ir.pair(data, self.scalar(high))
                ir.store(data, register, "volatile", 8)
            elif not is_pair:
                ir.store(data, register, align=4)

    def _uniform(self, node: Node) -> Typed:
        ir = self._ir
        match node.op:
            case Op.READ_SCALAR:
                return ir.load("i32", self._register(node.args[0], abi.SCALARS_OFFSET, 4), align=4)
            case Op.OPERAND:
                return ir.load("i32", ir.at(INSTRUCTION, abi.Op.operands.offset + 4 * node.detail))
            case Op.NEXT_PC:
                offset = integer(node.detail or 0)
                if node.detail is None:
                    offset = ir.load("i32", ir.at(INSTRUCTION, abi.Op.end.offset))
                entry = ir.load("i64", self._frame.field("entry"))
                return ir.op("add", entry, ir.cast("sext", offset, "i64"))
            case Op.CLOCK:
                return ir.call("pumice_clock", "i64")
            case Op.SCRATCH_SIZE:
                return ir.load("i32", self._frame.field("scratch_size"), align=4)
            case Op.PART:
                return self._loads.uniform_part(node)
            case Op.READ_LANE:
                offset = ir.op("shl", self.scalar(node.args[1]), 2)
                return ir.load("i32", ir.at(self._array(node.args[0]), offset))
        return self._lower(node, [self.scalar(arg) for arg in node.args])

    def _lower(self, node: Node, args: list[Typed]) -> Typed:
        ir = self._ir
        if node.op is Op.PIECE:
            width = args[0].lanes
            dwords = ir.view(args[0], "i32", 2 * width)
            return ir.shuffle(dwords, None, range(node.detail * width, (node.detail + 1) * width))
        if node.op is Op.JOIN:
            return ir.view(ir.concatenate(args), "i64", args[0].lanes)
        if node.op is Op.NAMED:
            return lower_named(self._frame, node, args)
        if node.op is not Op.LDEXP:
            return ir.lower(node, args)
        if not (self._frame.has_masks and node.varying):
            return ir.evaluate(lambda value, power: ldexp(value, power.view(I32)), args)
        value, power = args[0], ir.cast("sitofp", args[1], "float")
        options = value, integer(-1, "i16"), integer(4)  # all lanes, and the usual rounding
        return ir.call(
            "llvm.x86.avx512.mask.scalef.ps.512", "float", value, power, *options, lanes=16
        )

    def _guard(self, condition: Node, guard_site: int | None) -> None:
        if condition in self._guarded:
            return
        self._guarded.add(condition)
        if condition.op is Op.MAPPED:
            self._pages.guard(condition, self._on_failure(guard_site))
        else:
            self._go_on_if(self.scalar(condition), guard_site)

    def _go_on_if(self, condition: Typed, guard_site: int | None = None) -> None:
        passed = self._ir.fresh("checked")
        self._ir.branch(condition, passed, self._on_failure(guard_site), likely=True)
        self._ir.begin(passed)

    def _note(self, node: Node) -> None:
        ir, (mask, *details) = self._ir, map(self.scalar, node.args)
        before, telling, after = ir.label, ir.fresh("note"), ir.fresh("noted")
        ir.branch(ir.op("icmp eq", mask, 0), after, telling, likely=True)
        ir.begin(telling)
        self._accesses.mark(node)
        what = integer(int(node.detail)), self._frame.mask(mask)
        origin = ir.call("pumice_watch_note", "i32", WAVE, *what, *details)
        ir.do(f"br label %{after}")
        ir.begin(after)
        self._scalars[node] = ir.let("i32", f"phi i32 [0, %{before}], [{origin.name}, %{telling}]")
        if node.op is Op.TAINT:
            self._go_on_if(ir.op("icmp sge", self._scalars[node], 0))

    def _all_slices(self, node: Node) -> list[Typed]:
        ir, width = self._ir, self._frame.slice_width
        starts = range(0, 4 * self._frame.wave_size, 4 * width)
        if node in self._slices:
            return self._slices[node]
        return [ir.load("i32", ir.at(self._array(node), start), width) for start in starts]

    def _permute(self, node: Node) -> None:
        ir, frame, width = self._ir, self._frame, self._frame.slice_width
        values, *sources = map(self._all_slices, node.args)
        slices = permute(ir, values, node.detail or sources[0])
        self._arrays[node], self._slices[node] = frame.allocate(4 * frame.wave_size), slices
        for n, each in enumerate(slices):
            ir.store(each, ir.at(self._arrays[node], 4 * width * n), align=32)

    def _directed_fma(self, node: Node) -> None:
        ir, frame = self._ir, self._frame
        count = frame.wave_size if node.varying else 1
        result = frame.allocate(8 * count)
        operands = [self._array(arg) for arg in array_arguments(node)]
        if not node.varying:
            operands = [frame.array_of([self.scalar(arg)]) for arg in node.args[1:]]
        mode, bits = self.scalar(node.args[0]), integer(node.detail)
        ir.call("pumice_directed_fma", "void", result, *operands, integer(count), mode, bits)
        if node.varying:
            self._arrays[node] = result
        else:
            self._scalars[node] = ir.load("double", result)

    def _loop(self, phase: Phase) -> None:
        frame = self._frame
        self._vectors: dict[tuple[Node, Slice | None], Typed] = {}
        self._shared: dict[Node, Typed] = {}
        self._unread = _registers_needed(phase)
        # Finish with each value as soon as it exists, to keep few of them in registers.
        finishing = defaultdict(list)
        computed = set(phase.lanewise)
        for output in phase.outputs:
            ready = max(output.args, key=lambda arg: (arg in computed, arg.order))
            finishing[ready if ready in computed else None].append(output)
        kept = {node: frame.allocate(8 * frame.wave_size) for node in phase.arrays}

        with frame.slices(slices_at_once(phase, frame.vector_bits)) as loop:
            for node in [*phase.lanewise, *(each for each in kept if each not in computed), None]:
                for lanes in loop.slices:
                    if node in computed:
                        args = [self._vector(arg, lanes) for arg in node.args]
                        self._vectors[node, lanes] = self._lower(node, args)
                    if node in kept:
                        lanes.store(self._vector(node, lanes), kept[node])
                for output in finishing.pop(node, ()):
                    self._output(output, loop)
        self._arrays.update(kept)
        if loop.slices[0].is_unrolled:
            self._slices |= {node: [self._vector(node, s) for s in loop.slices] for node in kept}

    def _output(self, node: Node, loop: Loop) -> None:
        if node.op is Op.BALLOT:
            conditions = [self._vector(node.args[0], each) for each in loop.slices]
            self._scalars[node] = loop.ballot(conditions)
            return
        for lanes in loop.slices:
            if node.op is Op.WRITE_VECTOR:
                self._write_register(node.args[0], node.args[1], lanes)
            else:
                dwords = [self._vector(arg, lanes) for arg in node.args[4:]]
                self._stores.pack(node, lanes, dwords)

    def _write_register(self, number: Node, content: Node, lanes: Slice) -> None:
        value = self._vector(content, lanes)
        for read in self._unread:
            if number is read.args[0] or None in (number.constant, read.args[0].constant):
                self._vector(read, lanes)
        # LLVM would turn a merge into a masked store, which is slow and stalls the next load.
        merged = content.args[0] if content.op is Op.PIECE else content
        how = "volatile" if merged.op is Op.SELECT else ""
        register = self._register(number, abi.VECTORS_OFFSET, 4 * self._frame.wave_size)
        lanes.store(value, register, how)

    def _vector(self, node: Node, lanes: Slice) -> Typed:
        """A node's value in a slice. A uniform one is the same in all."""
        key = node, lanes if node.varying or node in self._arrays else None
        if key not in self._vectors:
            self._vectors[key] = self._fetch(node, lanes)
        return self._vectors[key]

    def _fetch(self, node: Node, lanes: Slice) -> Typed:
        ir, element = self._ir, NAMES[node.type]
        if node.op is Op.CONST:
            return constant(node, lanes.width)
        if node in self._slices and lanes.is_unrolled:
            return self._slices[node][lanes.offset // lanes.width]
        if node in self._arrays or (node.varying and node.op in ARRAYS):
            return lanes.load(element, self._array(node))
        if not node.varying:
            return ir.splat(self._broadcastable(node), lanes.width)
        assert node.op in SOURCES, node
        if node.op is Op.PART:
            return self._loads.varying_part(node, lanes)
        if node.op is Op.LANE_BIT:
            return lanes.bits(self.scalar(node.args[0]))
        if node.op is Op.LANE:
            return lanes.load(element, ir.table(element, range(self._frame.wave_size)))
        return self._ramp(node, lanes)

    def _broadcastable(self, node: Node) -> Typed:
        """A scalar, loaded again if that is safe: a broadcast from memory needs no register."""
        part = node.args[0] if node.op is Op.BITCAST else node
        if part.op is Op.PART and self._loads.is_stable(part.args[0]):
            return self._ir.cast("bitcast", self._loads.uniform_part(part), NAMES[node.type])
        return self.scalar(node)

    def _ramp(self, node: Node, lanes: Slice) -> Typed:
        ir, element = self._ir, NAMES[node.type]
        base, *strides = node.args
        modulus = 1 << BITS[node.type]
        known = [offset % modulus for offset in lane_offsets([s.constant or 0 for s in strides])]
        unknown = [bit for bit, stride in enumerate(strides) if stride.op is not Op.CONST]

        def plus(total: Typed, bit: int) -> Typed:
            has_bit = ir.table(element, [-(lane >> bit & 1) for lane in range(len(known))])
            term = ir.op("and", self._vector(strides[bit], lanes), lanes.load(element, has_bit))
            return ir.op("add", total, term)

        # The slices of an iteration share all but the bits that tell them apart.
        apart = [bit for bit in unknown if lanes.width <= 1 << bit < lanes.step]
        if node not in self._shared:
            shared = (bit for bit in unknown if bit not in apart)
            self._shared[node] = reduce(plus, shared, self._vector(base, lanes))
        total = self._shared[node]
        for bit in apart:
            if lanes.offset >> bit & 1:
                total = ir.op("add", total, self._vector(strides[bit], lanes))
        return ir.op("add", total, lanes.load(element, ir.table(element, known)))


def _registers_needed(phase: Phase) -> list[Node]:
    consumers = (*phase.lanewise, *phase.outputs)
    needed = [*phase.arrays, *(arg for node in consumers for arg in node.args)]
    return [node for node in dict.fromkeys(needed) if node.op is Op.READ_VECTOR]
