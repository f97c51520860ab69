"""Running cold code from a table, with its registers in local memory.

As in the CPU's first tier, each form of instruction has a handler. The table has, for each
instruction, its handler's number, its offset, and those of its operands that the handler reads.
"""

from collections.abc import Sequence

from pumice.isa.instruction import Form, Instruction
from pumice.semantics.ssa import ACCESSES, Exit, Node, Op, Space, Type
from pumice.semantics.state import SCALAR_REGISTERS, TARGET
from pumice.translate.cuda import abi
from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.cold.excursions import Handover, Start
from pumice.translate.cuda.demand import Demand
from pumice.translate.cuda.graph import Fence, Site, ThreadGraph
from pumice.translate.cuda.plan import Body, is_coherent
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.traits import Pointers
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import Typed, integer

_GO, _LEAVE = 0, 1  # handlers whose one word is a place in the table, and an offset in the code
_OPERANDS = 2  # where they start


class _Handler(Body):
    """A form's meaning, with operands that are known only when it runs."""

    scalar, initial_scalar = Evaluation.scalar, Evaluation.initial_scalar
    vector, initial_vector = Evaluation.vector, Evaluation.initial_vector
    _write_vector = Evaluation._write_vector

    def __init__(self, program: Program, instruction: Instruction) -> None:
        super().__init__(
            program, ThreadGraph(Pointers(abi.Variant()), program.wave_size), {}, Demand(0, 0, {})
        )
        self.template = program.template(instruction)
        self.graph.site = Site(None, is_coherent(self.template))
        self.run(self.template, place=range(instruction.size))
        self.commit_all()
        self.slots = [node.detail for node in self.nodes() if _is_slot(node)]

    def fences(self) -> dict[Node, Fence | None]:
        """The strongest that `ordering.py` could ask for."""
        fences: dict[Node, Fence | None] = {}
        for node in self.graph.effects:
            if node.op is Op.FENCE:
                fences[node] = Fence.SYSTEM
            elif node.op in ACCESSES:
                may_release = node.op is not Op.LOAD and node.detail.space is not Space.PRIVATE
                fences[node] = Fence.SYSTEM if may_release else Fence.LOCKSTEP
        return fences


def _is_slot(node: Node) -> bool:
    return node.op is Op.OPERAND and node.type is Type.I32


def _place(ir: Thread, registers: Typed, number: Typed, half: int | None) -> Typed:
    """A scalar has no half."""
    if half is not None:
        number = ir.op("add", ir.op("mul", number, len(ir.halves)), SCALAR_REGISTERS + half)
    return ir.let("ptr", f"getelementptr i32, {registers}, {number}")


class _HandlerWriter(BlockWriter):
    def __init__(
        self,
        ir: Thread,
        routines: Routines,
        handler: _Handler,
        registers: Typed,
        operands: dict[int, Typed],
    ) -> None:
        super().__init__(ir, routines, handler, handler.fences())
        self._template = handler.template
        self._registers = registers
        self._operands = operands

    def write_step(self) -> Typed:
        """Gives the number of words to the next instruction in the table."""
        ir, length = self._ir, integer(_OPERANDS + len(self._operands))
        self.write()
        if self._template.exit is Exit.INTERRUPT:
            ir.fence("sys")
        if self._template.exit is not Exit.BRANCH or not self._template.conditional:
            return length
        assert self._body.condition
        return ir.select(self.value(self._body.condition), ir.op("add", length, 2), length)

    def _halves_of(self, node: Node) -> Sequence[int]:
        return self._halves if node.op is Op.WRITE_VECTOR else super()._halves_of(node)

    def _compute(self, node: Node, half: int) -> Typed:
        if _is_slot(node):
            return self._operands[node.detail]
        if node.op is Op.OPERAND:  # the kernel's entry, from which `s_getpc` counts
            return self._ir.op("add", super()._compute(node, half), self._ir.offset(None))
        if node.op not in (Op.READ_SCALAR, Op.READ_VECTOR, Op.WRITE_SCALAR, Op.WRITE_VECTOR):
            return super()._compute(node, half)
        ir, is_vector = self._ir, node.op in (Op.READ_VECTOR, Op.WRITE_VECTOR)
        place = _place(ir, self._registers, self.value(node.args[0]), half if is_vector else None)
        if node.type is not Type.VOID:
            return ir.load("i32", place, align=4)
        ir.store(value := self.value(node.args[1], half), place, align=4)
        return value


class Interpreter:
    def __init__(self, ir: Thread, memory: Memory, program: Program, cold: list[Region]) -> None:
        self._ir = ir
        self._memory = memory
        self._program = program
        self._handlers: dict[Form, tuple[int, _Handler]] = {}
        self._starts = dict.fromkeys(cold, 0)
        for _ in range(2):  # the first time, places further on are not known
            self._table: list[int] = []
            for region in cold:
                self._add_region(region)
        vectors = max(program.vectors_named(cold), default=0) + 1
        size = SCALAR_REGISTERS + vectors * len(ir.halves)
        self._registers = ir.slot("registers", f"[{size} x i32]")

    def _add_region(self, region: Region) -> None:
        """A branch that is taken skips the two words that follow it."""
        self._starts[region] = len(self._table)
        for instruction in region.instructions:
            if instruction.form not in self._handlers:
                handler = _Handler(self._program, instruction)
                self._handlers[instruction.form] = _LEAVE + 1 + len(self._handlers), handler
            number, handler = self._handlers[instruction.form]
            if handler.template.nodes:
                operands = (instruction.operands[slot] for slot in handler.slots)
                self._table += [number, self._offset(instruction), *operands]
        for successor in region.successors:
            start, offset = self._starts.get(successor), self._offset(successor.instructions[0])
            self._table += [_LEAVE, offset] if start is None else [_GO, start]

    def _offset(self, instruction: Instruction) -> int:
        return (instruction.offset - self._program.source.entry) % 2**32

    def perform(self, node: Node, value: Typed, half: int) -> Typed:
        """One of an excursion's ROUTINEs. `value` is the register's, if it gives one."""
        ir, memory = self._ir, self._memory
        if isinstance(node.detail, Start):
            start = integer(self._starts[node.detail.region])
            args = start, self._registers, memory.lds_size, *memory.scratch
            ir.call_routine("interpreter", self._write, [], *args)
            return value
        number, is_vector = node.detail.register
        place = _place(ir, self._registers, integer(number), half if is_vector else None)
        if node.type is not Type.VOID:
            return ir.load("i32", place, align=4)
        ir.store(value, place, align=4)
        return value

    def _write(
        self, ir: Thread, start: Typed, registers: Typed, lds_size: Typed, *scratch: Typed
    ) -> list[Typed]:
        routines = Routines(ir, self._memory.elsewhere(ir, lds_size, list(scratch)), set(Space))
        table = ir.table("i32", self._table)

        def word(n: int) -> Typed:
            return ir.load("i32", ir.let("ptr", f"getelementptr i32, {here}, i32 {n}"), align=4)

        def go(place: Typed) -> None:
            ir.put("place", place)
            ir.do("br label %fetch")

        go(start)
        ir.begin("fetch")
        place = ir.get("place")
        here = ir.let("ptr", f"getelementptr i32, {table}, {place}")
        ir.put("offset", offset := ir.cast("sext", second := word(1), "i64"))
        handlers = [each for each in self._handlers.values() if each[1].template.nodes]
        cases = " ".join(f"i32 {n}, label %handler{n}" for n in (_GO, *dict(handlers)))
        ir.do(f"switch {word(0)}, label %leave [{cases}]")
        ir.begin(f"handler{_GO}")
        go(second)
        for number, handler in handlers:
            ir.begin(f"handler{number}")
            operands = {slot: word(n) for n, slot in enumerate(handler.slots, _OPERANDS)}
            length = _HandlerWriter(ir, routines, handler, registers, operands).write_step()
            go(ir.op("add", place, length))
        ir.begin("leave")
        target = ir.op("add", ir.operand(abi.Launch.entry.offset), offset)
        for number, dword in enumerate(ir.dwords(target), TARGET):
            ir.store(dword, _place(ir, registers, integer(number), None), align=4)
        ir.fence("sys")
        return []


class ExcursionWriter(BlockWriter):
    def __init__(
        self, ir: Thread, routines: Routines, body: Body, interpreter: Interpreter
    ) -> None:
        super().__init__(ir, routines, body, {})
        self._interpreter = interpreter

    def _halves_of(self, node: Node) -> Sequence[int]:
        is_vector = isinstance(node.detail, Handover) and node.detail.register.is_vector
        return self._halves if is_vector else super()._halves_of(node)

    def _compute(self, node: Node, half: int) -> Typed:
        if node.op is not Op.ROUTINE:
            return super()._compute(node, half)
        value = self.value(node.args[0], half) if node.args else integer(0)
        return self._interpreter.perform(node, value, half)
