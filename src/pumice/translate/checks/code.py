"""A unit as the analyses see it: each instruction with the registers that it reads and writes.

A set of registers is an integer, with a bit for each one's number as a source operand.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import neg
from typing import TypeVar

from pumice.isa.encodings import VECTOR_ALU
from pumice.isa.instruction import AGPR0, EXEC, Form, Instruction, Slot
from pumice.isa.targets import find_target
from pumice.semantics.counters import queues_of
from pumice.semantics.spellings import spelling
from pumice.semantics.ssa import Exit, Op
from pumice.semantics.state import SCC
from pumice.translate.dataflow import predecessors, solve
from pumice.translate.flow import Block, Unit
from pumice.translate.instrument.probes import FREE_REGISTERS, V0
from pumice.translate.requests import Machine
from pumice.translate.template import Use, template

SCALARS, VECTORS, AGPRS = (1 << SCC) - 1, -1 << V0, -1 << V0 + AGPR0
EXEC_BITS = 3 << EXEC
READS = Op.READ_SCALAR, Op.READ_VECTOR
# For each operand, the set that it names if its number is zero. With no operand, the set itself.
Pattern = tuple[tuple[int | None, int], ...]
State = TypeVar("State")


def members(registers: int) -> Iterator[int]:
    while registers:
        yield (registers & -registers).bit_length() - 1
        registers &= registers - 1


def pattern_of(uses: Iterable[Use]) -> Pattern:
    sets: dict[int | None, int] = {}
    for use in uses:
        is_vector = use.op in (Op.READ_VECTOR, Op.WRITE_VECTOR)
        if is_vector or use.slot is not None or use.offset <= SCC:
            sets[use.slot] = sets.get(use.slot, 0) | 1 << use.offset + V0 * is_vector
    return tuple(sets.items())


def named(pattern: Pattern, operands: tuple[int, ...]) -> int:
    registers = 0
    for slot, bits in pattern:
        registers |= bits if slot is None else bits << operands[slot]
    return registers


class Shape:
    """What all instructions of a form have in common. There is one for each."""

    def __init__(self, machine: Machine, form: Form) -> None:
        self.form = form
        self.target = target = find_target(machine.target)
        self.template = template(machine, form)
        self.name = spelling(target.generation, form.name)
        self.is_valu = form.encoding in VECTOR_ALU
        self.is_salu = form.encoding.startswith("sop")
        self.reads = pattern_of(use for use in self.template.uses if use.op in READS)
        self.writes = pattern_of(use for use in self.template.uses if use.op not in READS)
        self.queues = queues_of(target.generation, form, self.template.nodes)


_shape = cache(Shape)


class Step:
    __slots__ = ("after", "before", "instruction", "reads", "shape", "writes")

    def __init__(self, machine: Machine, instruction: Instruction) -> None:
        self.instruction = instruction
        self.shape = shape = _shape(machine, instruction.form)
        self.reads = named(shape.reads, instruction.operands)
        self.writes = named(shape.writes, instruction.operands)
        self.before: list[Instruction] = []
        self.after: list[Instruction] = []

    def operands(self, *slots: Slot) -> int:
        """The registers that it reads by way of these."""
        pattern = tuple(each for each in self.shape.reads if each[0] in slots)
        return named(pattern, self.instruction.operands)

    def distance_to(self, other: "Step") -> int:
        return other.instruction.offset - self.instruction.offset


class Code:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.target = find_target(unit.machine.target)
        machine = unit.machine._replace(hook="")
        self.blocks = [[Step(machine, each) for each in b.instructions] for b in unit.blocks]
        self.shapes = {step.shape for step in self}
        self._free = FREE_REGISTERS

    def __iter__(self) -> Iterator[Step]:
        return (step for steps in self.blocks for step in steps)

    def allocate(self, count: int) -> int:
        """The first of some registers for probes, or zero if all are taken."""
        taken, self._free = self._free[:count], self._free[count:]
        return taken.start if len(taken) == count else 0

    def at_entries(self, make: Callable[..., Instruction], *operands: int) -> None:
        """Add a probe wherever a wave comes from other code, which uses the same registers."""
        for index in {self.unit.entry, *self.unit.return_points}:
            first = self.blocks[index][0]
            first.before.insert(0, make(first.instruction, *operands))

    def forward(
        self,
        first: State,
        transfer: Callable[[Block, list[Step], State], State],
        join: Callable[[State, State], State],
        goes_round: bool = True,
    ) -> None:
        """Follow a state through all paths, or through those that repeat no loop."""
        left_out = set() if goes_round else self._back_edges()

        def flow(index: int, state: State) -> dict[int, State]:
            block = self.unit.blocks[index]
            successors = (each for each in block.successors if (index, each) not in left_out)
            return dict.fromkeys(successors, transfer(block, self.blocks[index], state))

        solve({self.unit.entry: first}, flow, join)

    def _back_edges(self) -> set[tuple[int, int]]:
        blocks, entry = self.unit.blocks, self.unit.entry
        edges, seen, path = set(), {entry}, {entry: iter(blocks[entry].successors)}
        while path:
            index = next(reversed(path))
            if (successor := next(path[index], None)) is None:
                del path[index]
            elif successor in path:
                edges.add((index, successor))
            elif successor not in seen:
                seen.add(successor)
                path[successor] = iter(blocks[successor].successors)
        return edges

    def backward(self, transfer: Callable[[Step, int], int], at_jumps: int) -> dict[Step, int]:
        """For each instruction, a set of registers that a later one on some path asks for."""
        blocks, after = self.unit.blocks, dict[Step, int]()
        sources = predecessors({block.index: block.successors for block in blocks})

        def flow(index: int, registers: int) -> dict[int, int]:
            for step in reversed(self.blocks[index]):
                after[step] = registers
                registers = transfer(step, registers)
            return dict.fromkeys(sources[index], registers)

        ends = {each.index: at_jumps * (each.exit in (Exit.JUMP, Exit.CALL)) for each in blocks}
        solve(ends, flow, int.__or__, rank=neg)
        return after

    def insert_probes(self) -> None:
        unit = self.unit
        unit.length = 0
        for block, steps in zip(unit.blocks, self.blocks, strict=True):
            block.first = unit.length
            block.instructions = [
                each for step in steps for each in (*step.before, step.instruction, *step.after)
            ]
            unit.length += len(block.instructions)
