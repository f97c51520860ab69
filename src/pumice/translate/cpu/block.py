"""One block as LLVM IR: a whole handler, or a trace of a compiled unit."""

from collections.abc import Callable
from functools import partial

from pumice.native import abi
from pumice.semantics.ssa import BITS, NOTES, Node, Op
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.lanewise import LoopWriter
from pumice.translate.cpu.matrices.chains import Chains
from pumice.translate.cpu.memory.accesses import Accesses
from pumice.translate.cpu.memory.loads import Loads
from pumice.translate.cpu.memory.prefetch import Leap
from pumice.translate.cpu.memory.ranges import RANGES, RangeChecks
from pumice.translate.cpu.memory.stores import Stores
from pumice.translate.cpu.natives import lower
from pumice.translate.cpu.permutes import permute
from pumice.translate.cpu.schedule import array_arguments, schedule
from pumice.translate.cpu.values import Values
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import Typed, integer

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
        self._values = Values(frame)
        self._guarded: set[Node] = set()
        self._accesses = Accesses(
            frame, self._values.scalar, self._values.array, evaluation.places, self._go_on_if
        )
        self._stores = Stores(self._accesses)

    def write(self) -> None:
        self._frame.reset()
        nodes = self._evaluation.nodes()
        self._loads = Loads(self._accesses, nodes)
        self._ranges = RangeChecks(self._frame, self._values.scalar, nodes)
        self._chains = Chains(self._frame, nodes, self._values.array)
        phases = schedule(
            [x for x in nodes if x not in self._chains.writes], self._frame.vector_bits
        )
        for phase in phases:
            for node in phase.before:
                self._chains.make_arguments(node)
                self._outside_loop(node)
            self._loads.announce()
            self._write_scalars([node for node in phase.before if node.op is Op.WRITE_SCALAR])
            self._chains.make(may_write_registers=phase is phases[-2])
            if phase.arrays or phase.outputs:
                LoopWriter(self._frame, self._values, self._loads, self._stores, phase).write()

    def condition(self) -> Typed | None:
        """Under which the last instruction leaves, once the block is written."""
        condition = self._evaluation.condition
        return self._values.scalar(condition) if condition else None

    def leap(self) -> Leap | None:
        return self._accesses.prefetcher.leap()

    def _outside_loop(self, node: Node) -> None:
        ir, frame, op = self._ir, self._frame, node.op
        if op in (Op.CONST, Op.WRITE_SCALAR) or op in RANGES:
            return
        if op is Op.LOAD:
            self._loads.perform(node)
        elif op is Op.STORE:
            self._store(node)
        elif op is Op.ATOMIC:
            self._loads.update(node, self._stores.data(node))
        elif op in NOTES:
            self._loads.announce()
            self._note(node)
        elif op in (Op.ASSUME, Op.REQUIRE):
            self._guard(node.args[-1], node.detail)
            if op is Op.ASSUME:
                self._values.scalars[node] = self._values.scalar(node.args[0])
        elif op is Op.FENCE:
            if not node.detail:  # a workgroup never leaves its thread
                ir.do("fence seq_cst")
        elif op is Op.ROUTINE:
            self._accesses.mark(node)
            dwords = frame.array_of(
                [ir.cast("zext", self._values.scalar(arg), "i64") for arg in node.args]
            )
            self._values.scalars[node] = ir.call(f"pumice_{node.detail}", "i32", WAVE, dwords)
        elif op is Op.COUNT:
            self._count(ir.at(frame.field("counters"), 8 * node.detail), node.args[0])
        elif op is Op.TALLY:
            tallies = ir.load("ptr", frame.field("tallies"), align=8)
            self._count(ir.at(tallies, node.detail), node.args[0])
        elif op is Op.PERMUTE and (node.detail or frame.has_masks):
            self._permute(node)
        elif op in (Op.PERMUTE, Op.PUSH):
            self._values.arrays[node] = result = frame.allocate(4 * frame.wave_size)
            lanes = integer(frame.wave_size, "i64")
            if op is Op.PUSH:
                lanes = frame.mask(self._values.scalar(node.args[2]))
            ir.call(
                f"pumice_{op}", "void", WAVE, result, *map(self._values.array, node.args[:2]), lanes
            )
        elif op is Op.DIRECTED_FMA:
            self._directed_fma(node)
        elif op is Op.MATRIX:
            self._values.arrays[node] = self._chains.add(node)
        elif op is Op.ELEMENT:
            offset = BITS[node.type] // 8 * frame.wave_size * node.detail
            self._values.arrays[node] = ir.at(self._values.arrays[node.args[0]], offset)
        else:
            self._values.scalars[node] = self._uniform(node)

    def _store(self, node: Node) -> None:
        self._stores.perform(node)

    def _count(self, counter: Typed, amount: Node) -> None:
        ir = self._ir
        ir.store(ir.op("add", ir.load("i64", counter), self._values.scalar(amount)), counter)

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
            data, register = (
                self._values.scalar(value),
                self._values.register(number, abi.SCALARS_OFFSET, 4),
            )
            is_pair = None not in known and number.detail < abi.RAMPS and number.detail ^ 1 in known
            if is_pair and number.detail % 2 == 0:
                high = known[number.detail + 1]
                if high.op is Op.HIGH and value.op is Op.LOW and high.args == value.args:
                    data = self._values.scalar(high.args[0])
                else:
                    data = ir.pair(data, self._values.scalar(high))
                ir.store(data, register, "volatile", 8)
            elif not is_pair:
                ir.store(data, register, align=4)

    def _uniform(self, node: Node) -> Typed:
        ir = self._ir
        match node.op:
            case Op.READ_SCALAR:
                return ir.load(
                    "i32", self._values.register(node.args[0], abi.SCALARS_OFFSET, 4), align=4
                )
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
            case Op.PART:
                return self._loads.uniform_part(node)
            case Op.READ_LANE:
                offset = ir.op("shl", self._values.scalar(node.args[1]), 2)
                return ir.load("i32", ir.at(self._values.array(node.args[0]), offset))
        return lower(self._frame, node, [self._values.scalar(arg) for arg in node.args])

    def _guard(self, condition: Node, guard_site: int | None) -> None:
        if condition in self._guarded:
            return
        self._guarded.add(condition)
        if condition.op in RANGES:
            self._ranges.guard(condition, partial(self._on_failure, guard_site))
        else:
            self._go_on_if(self._values.scalar(condition), guard_site)

    def _go_on_if(self, condition: Typed, guard_site: int | None = None) -> None:
        self._ir.require(condition, self._on_failure(guard_site))

    def _note(self, node: Node) -> None:
        ir, (mask, *details) = self._ir, map(self._values.scalar, node.args)
        before, telling, after = ir.label, ir.fresh("note"), ir.fresh("noted")
        ir.branch(ir.op("icmp eq", mask, 0), after, telling, likely=True)
        ir.begin(telling)
        self._accesses.mark(node)
        what = integer(int(node.detail)), self._frame.mask(mask)
        origin = ir.call("pumice_watch_note", "i32", WAVE, *what, *details)
        ir.do(f"br label %{after}")
        ir.begin(after)
        self._values.scalars[node] = ir.let(
            "i32", f"phi i32 [0, %{before}], [{origin.name}, %{telling}]"
        )
        if node.op is Op.TAINT:
            self._go_on_if(ir.op("icmp sge", self._values.scalars[node], 0))

    def _permute(self, node: Node) -> None:
        frame, values = self._frame, self._values
        data, *sources = map(values.all_slices, node.args)
        values.slices[node] = permute(self._ir, data, node.detail or sources[0])
        values.arrays[node] = frame.allocate(4 * frame.wave_size)
        for lanes, each in zip(frame.whole_wave().slices, values.slices[node], strict=True):
            values.keep_slice(node, each, lanes, values.arrays[node])

    def _directed_fma(self, node: Node) -> None:
        ir, frame = self._ir, self._frame
        count = frame.wave_size if node.varying else 1
        result = frame.allocate(8 * count)
        operands = [self._values.array(arg) for arg in array_arguments(node)]
        if not node.varying:
            operands = [frame.array_of([self._values.scalar(arg)]) for arg in node.args[1:]]
        mode, bits = self._values.scalar(node.args[0]), integer(node.detail)
        ir.call("pumice_directed_fma", "void", result, *operands, integer(count), mode, bits)
        if node.varying:
            self._values.arrays[node] = result
        else:
            self._values.scalars[node] = ir.load("double", result)
