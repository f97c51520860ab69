"""Which lanes of which registers can still matter.

A write under EXEC has to keep the old value in the other lanes, which costs a select and a live
register. Compilers save masks and restore them later, so the lanes that matter can nearly always
be named: those in one of a few mask registers. If EXEC is the only one, nothing need be kept.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, Lanes, Node, Op, needed_by
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.registers import DirectEvaluation
from pumice.translate.dataflow import predecessors, solve

_EVERY_LANE = -1  # stands in for a mask register
_LOGIC = {Op.AND, Op.OR, Op.XOR}
_OF_MASKS = {*_LOGIC, Op.SELECT, Op.PAIR, Op.LOW, Op.HIGH, Op.ICMP, Op.LANE_BIT}
_UNBOUNDED = frozenset({_EVERY_LANE})


class Demand(NamedTuple):
    """Sets of registers, one bit each."""

    scalars: int
    numbers: int  # the scalars that are wanted whole, rather than for each lane's bit
    vectors: dict[tuple[int, int], int]  # by half of the wave, and the mask that names the lanes

    @property
    def any_vectors(self) -> int:
        return reduce(or_, self.vectors.values(), 0)

    def union(self, other: "Demand") -> "Demand":
        both = {key: self.vectors.get(key, 0) | each for key, each in other.vectors.items()}
        scalars, numbers = self.scalars | other.scalars, self.numbers | other.numbers
        return Demand(scalars, numbers, self.vectors | both)


def members(registers: int) -> Iterator[int]:
    """The numbers in such a set."""
    return (number for number in range(registers.bit_length()) if registers >> number & 1)


class Results(NamedTuple):
    """What is wanted of a region's writes."""

    scalars: int
    vectors: int
    merged: int  # the vectors that matter in lanes that were inactive


class _Summary(DirectEvaluation):
    def __init__(self, program: Program, region: Region) -> None:
        super().__init__(Graph(), program)
        self.scalars_read = 3 << EXEC
        self.read = dict.fromkeys(Lanes, 0)
        self.written = dict.fromkeys(Lanes, 0)
        self._bound = cache(self._find_bound)
        self._values: list[Node] = []  # of vectors
        for instruction in region.instructions:
            self.step(instruction)
        self.scalars_written = sum(1 << number.detail for number in self.scalars)
        self.numbers_read = self._find_numbers() & ~(3 << EXEC)

    def _find_numbers(self) -> int:
        nodes = needed_by([*self.graph.effects, *self.scalars.values(), *self._values])
        operands = list(self._values)
        for node in nodes:
            if node.op not in _OF_MASKS or (node.varying and node.op in _LOGIC):
                operands += node.args[node.op in ACCESSES :]
        dwords = {
            each for node in operands for each in (node.args if node.op is Op.PAIR else [node])
        }
        return sum(1 << each.args[0].detail for each in dwords if each.op is Op.READ_SCALAR)

    def initial_scalar(self, number: Node) -> Node:
        self.scalars_read |= 1 << number.detail
        return super().initial_scalar(number)

    def read_vector(self, number: Node, lanes: Lanes) -> Node:
        self.read[lanes] |= 1 << number.detail & ~self.written[lanes]
        return self.initial_vector(number, lanes)

    def write_vector(self, number: Node, value: Node, lanes: Lanes) -> None:
        self._values.append(value)
        for each in (Lanes.ACTIVE, lanes):
            self.written[each] |= 1 << number.detail

    def masks_around(self, register: int) -> frozenset[int]:
        """Registers that, at the start, together have every bit that this one has at the end."""
        value = register != _EVERY_LANE and self.scalars.get(self.number(register))
        return self._bound(value, 0) if value else frozenset({register})

    def _find_bound(self, node: Node, dword: int) -> frozenset[int]:
        match node.op:
            case Op.CONST if node.detail >> 32 * dword & 0xFFFFFFFF == 0:
                return frozenset()
            case Op.READ_SCALAR:
                return frozenset({node.args[0].detail})
            case Op.LOW | Op.HIGH:
                return self._bound(node.args[0], node.op is Op.HIGH)
            case Op.PAIR:
                return self._bound(node.args[dword], 0)
            case Op.AND:
                return min((self._bound(arg, dword) for arg in node.args), key=_cost)
            case Op.OR | Op.XOR | Op.SELECT:
                a, b = (self._bound(arg, dword) for arg in node.args[-2:])
                return _UNBOUNDED if _EVERY_LANE in a | b else a | b
        return _UNBOUNDED


def _cost(masks: frozenset[int]) -> tuple[bool, int]:
    return _EVERY_LANE in masks, len(masks - {EXEC, EXEC + 1})


class Demands:
    def __init__(self, program: Program) -> None:
        self._halves = range(program.wave_size // WARP)
        self.at_entry: dict[Region, Demand] = {}
        self.results: dict[Region, Results] = {}
        self._summaries = {region: _Summary(program, region) for region in program.regions}
        self._predecessors = predecessors({each: each.successors for each in program.regions})
        starts = dict.fromkeys(program.regions, Demand(3 << EXEC, 0, {}))
        solve(starts, self._transfer, Demand.union, rank=lambda region: -region.index)

    def _transfer(self, region: Region, after: Demand) -> dict[Region, Demand]:
        summary, scalars, numbers = self._summaries[region], after.scalars, after.numbers
        vectors: dict[tuple[int, int], int] = defaultdict(int)
        for (half, mask), registers in after.vectors.items():
            for each in summary.masks_around(mask):
                vectors[half, each] |= registers
        elsewhere = (each for (half, mask), each in vectors.items() if mask != EXEC + half)
        wanted, merged = reduce(or_, vectors.values(), 0), reduce(or_, elsewhere, 0)
        self.results[region] = Results(scalars, wanted, merged)
        for half, mask in vectors:
            lanes = Lanes.ACTIVE if mask == EXEC + half else Lanes.ALL
            vectors[half, mask] &= ~summary.written[lanes]
        for half in self._halves:
            vectors[half, EXEC + half] |= summary.read[Lanes.ACTIVE]
            vectors[half, _EVERY_LANE] |= summary.read[Lanes.ALL]
        self.at_entry[region] = Demand(
            scalars & ~summary.scalars_written | summary.scalars_read,
            numbers & ~summary.scalars_written | summary.numbers_read,
            {key: registers for key, registers in vectors.items() if registers},
        )
        return dict.fromkeys(self._predecessors[region], self.at_entry[region])
