"""A kernel and the functions that it calls, as one control-flow graph.

PTX has no jump to an address, so each call and return needs a list of the places where it can go.
The lists are a guess, and the generated code checks it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from pumice.isa.instruction import AGPR0, Form, Instruction
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, Exit, Node, Op, Space, Type, needed_by
from pumice.semantics.state import ROUNDING, TARGET
from pumice.translate.cuda.templates import adapt
from pumice.translate.dataflow import State, solve
from pumice.translate.evaluation import Evaluation
from pumice.translate.flow import Block, Unit
from pumice.translate.requests import Source
from pumice.translate.template import Template, template

_SOME_ADDRESS = 0x5A5A_8000_0000  # where the code is taken to lie while its targets are sought
_MOST_GUESSED = 50_000  # instructions
_LONGEST_ARRAY = 32  # registers, of which only the first need be named
_STRAIGHT = (Exit.NEXT, Exit.BARRIER)


class RefusalError(Exception):
    """The kernel has to run on the CPU. The text follows the word "because"."""


@dataclass(eq=False)
class Region:
    """Straight code under one EXEC, which only its last instruction may change."""

    index: int
    instructions: list[Instruction]
    exit: Exit
    # After a branch, the way on and then the target. After a jump or call, every possible target.
    successors: list["Region"] = field(default_factory=list)

    @property
    def offset(self) -> int:
        return self.instructions[0].offset


class Program:
    def __init__(self, source: Source, pointed_to: Iterable[int]) -> None:
        self.source = source
        self.wave_size = source.machine.wave_size
        units = _Units(source, pointed_to)
        self._mode = tuple(sorted(set.intersection(*(set(each.fixed_mode) for each in units))))
        self.rounds_to_nearest = (ROUNDING, 0) in self._mode
        self.extent = range(
            min(unit.extent.start for unit in units), max(unit.extent.stop for unit in units)
        )
        self._templates: dict[Form, Template] = {}
        self.regions = _regions(units)
        self.entry = self.regions[0]
        self.interrupts = any(each.exit is Exit.INTERRUPT for each in self.regions)

    def template(self, instruction: Instruction) -> Template:
        form = instruction.form
        if (found := self._templates.get(form)) is None:
            plain = template(self.source.machine, form, self._mode)
            found = self._templates[form] = adapt(plain, form)
        return found

    def stand_in(self, region: Region, effects: Template, successors: Iterable[Region]) -> Region:
        """A region for the same place, with one made-up instruction that ends in a jump."""
        first = region.instructions[0]
        form = first.form._replace(name=f"stand-in {region.index}")
        self._templates[form] = effects
        in_order = sorted(successors, key=lambda each: each.index)
        return Region(region.index, [first._replace(form=form)], Exit.JUMP, in_order)

    def replace(self, old: set[Region], new: Mapping[Region, Region]) -> None:
        """Only those that have a new one may be the successors of others."""
        self.regions = [new.get(x, x) for x in self.regions if x in new or x not in old]
        self.entry = self.regions[0]
        for index, region in enumerate(self.regions):
            region.index, region.successors = index, [new.get(x, x) for x in region.successors]

    def run(self, evaluation: Evaluation, instruction: Instruction) -> None:
        place = instruction.place(self.source.entry)
        evaluation.run(self.template(instruction), instruction.operands, place)

    def templates(self, regions: Iterable[Region]) -> Iterator[Template]:
        return (self.template(each) for region in regions for each in region.instructions)

    def vectors_named(self, regions: Iterable[Region]) -> Iterator[int]:
        for instruction in (each for region in regions for each in region.instructions):
            uses = self.template(instruction).uses
            yield from (use.number(instruction.operands) for use in uses if use.lanes)

    def vectors_in_reach(self) -> range:
        """The registers that an indirect access can mean."""
        last = max((n for n in self.vectors_named(self.regions) if n < AGPR0), default=0)
        return range(min(last + _LONGEST_ARRAY, AGPR0))

    def may_repeat(self, region: Region) -> bool:
        edges = ((each, to) for each in self.regions for to in each.successors)
        return any(to.index <= region.index <= each.index for each, to in edges)

    def has_wide_accesses(self) -> bool:
        """Whether a lane moves more than a dword of global memory at once."""
        instructions = (each for region in self.regions for each in region.instructions)
        nodes = (
            node
            for each in {x.form: x for x in instructions}.values()
            for node in self.template(each).nodes
        )
        accesses = (node.detail for node in nodes if node.op in ACCESSES)
        return any(x.space is Space.GLOBAL and x.size > 4 and not x.scalar for x in accesses)

    def multiplies_in_loop(self) -> bool:
        def multiplies(region: Region) -> bool:
            return any(Op.MATRIX in each.ops for each in self.templates([region]))

        return any(map(self.may_repeat, filter(multiplies, self.regions)))

    def flow(
        self,
        start: State,
        transfer: Callable[[Region, State], dict[Region, State]],
        join: Callable[[State, State], State],
    ) -> dict[Region, State]:
        """A forward analysis from the entry."""
        return solve({self.entry: start}, transfer, join, rank=lambda region: region.index)


class _Origin(Enum):
    """Of a scalar that is no constant."""

    OWN = auto()  # such as a return address, or a function's that was spilled
    MEMORY = auto()


_Scalars = dict[int, int | _Origin]


class _PlacedGraph(Graph):
    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op is Op.NEXT_PC:
            return self.const(type, _SOME_ADDRESS + detail)
        return super().make(op, type, *args, detail=detail)


class _Tracer(Evaluation):
    def __init__(self, wave_size: int, before: _Scalars) -> None:
        super().__init__(_PlacedGraph(), wave_size)
        self._before = before

    def initial_scalar(self, number: Node) -> Node:
        value = self._before.get(number.detail)
        return self.number(value) if isinstance(value, int) else super().initial_scalar(number)

    def after(self) -> _Scalars:
        written = self.scalars.items()
        return self._before | {n.detail: self._describe(value) for n, value in written}

    def _describe(self, value: Node) -> int | _Origin:
        if value.constant is not None:
            return value.constant
        if value.op is Op.READ_LANE:
            return _Origin.MEMORY if value.args[1].constant is None else _Origin.OWN
        nodes = needed_by([value])
        read = (self._before.get(n.args[0].detail) for n in nodes if n.op is Op.READ_SCALAR)
        is_loaded = _Origin.MEMORY in read or any(node.op is Op.PART for node in nodes)
        return _Origin.MEMORY if is_loaded else _Origin.OWN


def _join(old: _Scalars, new: _Scalars) -> _Scalars:
    joined: _Scalars = {}
    for number in old.keys() | new.keys():
        a, b = old.get(number), new.get(number)
        origin = _Origin.MEMORY if _Origin.MEMORY in (a, b) else _Origin.OWN
        joined[number] = a if a is not None and a == b else origin
    return joined


class _Units:
    """Every unit that the kernel reaches, by the offset of its entry."""

    def __init__(self, source: Source, pointed_to: Iterable[int]) -> None:
        self._pointed_to = set(pointed_to)
        self._loaded: set[tuple[Unit, int]] = set()  # the blocks whose targets come from memory
        self._source = source
        self._units: dict[int, Unit] = {}
        self._named: set[int] = set()  # functions whose addresses the code computes
        self._targets: dict[tuple[Unit, int], int | None] = {}
        wanted = {source.entry}
        while wanted:
            for entry in sorted(wanted):
                self._units[entry] = unit = Unit(source._replace(entry=entry))
                if any(block.exit in (Exit.CALL, Exit.JUMP) for block in unit.blocks):
                    self._trace(unit)
            wanted = {each for key in self._targets for each in self._entries(*key)}
            wanted -= self._units.keys()
            if self._loaded and sum(unit.length for unit in self) > _MOST_GUESSED:
                raise RefusalError("it calls through a pointer, and that may lead to too much code")
        if not all(self._entries(*key) for key in self._loaded):
            raise RefusalError("it calls a function of another code object")
        self._returns: dict[Unit, dict[int, tuple[Unit, int]]] = {unit: {} for unit in self}
        for unit, index in self._targets:
            if (after := unit.blocks[index].next) is not None:
                for entry in self._entries(unit, index):
                    self._add_return(self._units[entry], unit, after)

    def __iter__(self) -> Iterator[Unit]:
        return iter(self._units.values())

    def successors(self, unit: Unit, block: Block) -> list[tuple[Unit, int]]:
        if block.exit not in (Exit.CALL, Exit.JUMP):
            return [(unit, index) for index in block.successors]
        callees = [self._units[entry] for entry in self._entries(unit, block.index)]
        if callees or block.exit is Exit.CALL:
            return [(callee, callee.entry) for callee in callees]
        return list(self._returns[unit].values())

    def _entries(self, unit: Unit, index: int) -> list[int]:
        """Those to which a block can go. A jump to an unknown place is a return."""
        if (target := self._targets[unit, index]) is not None:
            return [target]
        if (unit, index) in self._loaded:
            is_own = self._pointed_to or self._named - set(self._targets.values())
            return sorted(self._pointed_to | self._named) if is_own else []
        return sorted(self._named) if unit.blocks[index].exit is Exit.CALL else []

    def _add_return(self, callee: Unit, caller: Unit, index: int) -> None:
        offset = caller.blocks[index].instructions[0].offset
        if offset not in self._returns[callee]:
            self._returns[callee][offset] = caller, index
            for block in callee.blocks:
                for entry in self._entries(callee, block.index) if block.exit is Exit.JUMP else ():
                    self._add_return(self._units[entry], caller, index)

    def _offset(self, low: object, high: object) -> int | None:
        if not isinstance(low, int) or not isinstance(high, int):
            return None
        offset = (high << 32 | low) - _SOME_ADDRESS
        return offset if 0 <= offset < len(self._source.code) else None

    def _trace(self, unit: Unit) -> None:
        """Follow scalar constants through the unit, as if its calls kept every register."""

        def transfer(index: int, before: _Scalars) -> dict[int, _Scalars]:
            block = unit.blocks[index]
            after = self._trace_block(unit, block, before)
            if block.exit in (Exit.CALL, Exit.JUMP):
                low = after.get(TARGET)
                self._targets[unit, index] = target = self._offset(low, after.get(TARGET + 1))
                if target is None and low is not _Origin.OWN:
                    self._loaded.add((unit, index))
            return dict.fromkeys(block.successors, after)

        solve({unit.entry: _Scalars()}, transfer, _join)

    def _trace_block(self, unit: Unit, block: Block, before: _Scalars) -> _Scalars:
        tracer = _Tracer(unit.machine.wave_size, before)
        for instruction in block.instructions:
            effects = unit.template(instruction)
            writes = (use for use in effects.uses if use.op is Op.WRITE_SCALAR)
            written = [use.number(instruction.operands) for use in writes]
            if written and not effects.indirect:
                tracer.run(effects, instruction.operands, instruction.place(0))
            for number in written if Op.CARRY in effects.ops else ():
                halves = (tracer.scalar(tracer.number(n)).constant for n in (number - 1, number))
                if (offset := self._offset(*halves)) is not None:
                    self._named.add(offset)
        return tracer.after()


def _regions(units: _Units) -> list[Region]:
    """The entry's comes first. Blocks that only the CPU's tiers need apart are joined again."""
    edges = {
        (unit, block.index): units.successors(unit, block)
        for unit in units
        for block in unit.blocks
    }
    kernel = next(iter(units))
    entry = kernel, kernel.entry
    heads, seen = {entry}, set()
    for (unit, index), successors in edges.items():
        block = unit.blocks[index]
        for successor in successors:
            if successor in seen or block.exit not in _STRAIGHT or block.writes_exec:
                heads.add(successor)
            seen.add(successor)
    order = sorted((key for key in edges if key in heads), key=lambda key: key != entry)
    regions = {key: Region(index, [], Exit.NEXT) for index, key in enumerate(order)}
    for key, region in regions.items():
        while True:
            block = key[0].blocks[key[1]]
            region.instructions += block.instructions
            if not edges[key] or edges[key][0] in heads:
                break
            (key,) = edges[key]
        region.exit = Exit.NEXT if block.exit in _STRAIGHT else block.exit
        region.successors = [regions[successor] for successor in edges[key]]
    return list(regions.values())
