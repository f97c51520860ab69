"""The code that is interpreted rather than compiled, which is that of printf and assert.

One printf is a thousand instructions in hundreds of regions, and would take ten seconds to compile.
But it waits for the host, beside which an interpreter's time is nothing. So code is *cold* if a
wave cannot run it twice, or run it and end, without such a wait. In the program, an *excursion*
then takes the place of all the cold code that can follow each way into it.
"""

from collections.abc import Callable
from functools import partial
from operator import is_, or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC
from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, Exit, Lanes, Op, Type
from pumice.semantics.state import TARGET
from pumice.translate.cuda.plan import Register
from pumice.translate.cuda.program import Program, Region
from pumice.translate.dataflow import predecessors, reach, solve
from pumice.translate.template import Template

_INTERPRETED_EXITS = {Exit.NEXT, Exit.BRANCH, Exit.SLEEP, Exit.INTERRUPT}
_LONGEST_STRING_LOOP = 24  # instructions
_Registers = frozenset[Register]


class Handover(NamedTuple):
    """A ROUTINE's detail. With no result it gives the interpreter a register, and else takes it."""

    register: Register


class Start(NamedTuple):
    """A ROUTINE's detail. The interpreter runs from this region, and leaves TARGET set."""

    region: Region


def _shortest_way(start: Region, is_goal: Callable[[Region], bool]) -> list[Region]:
    """The regions after the start, up to the goal. Nothing if there is no way."""
    ways: list[tuple[Region, ...]] = [(each,) for each in start.successors]
    seen = set(start.successors)
    for way in ways:
        if is_goal(way[-1]):
            return list(way)
        ways += [(*way, each) for each in way[-1].successors if each not in seen]
        seen.update(way[-1].successors)
    return []


def _waits_for_host(program: Program) -> set[Region]:
    """The loops that sleep after an interrupt."""
    waits: set[Region] = set()
    for region in program.regions:
        if region.exit is Exit.INTERRUPT:
            for sleep in _shortest_way(region, lambda each: each.exit is Exit.SLEEP)[-1:]:
                waits.update(_shortest_way(sleep, partial(is_, sleep)))
    return waits


class _Coldness:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._before = predecessors({region: region.successors for region in program.regions})

    def _between(self, starts: list[Region], ends: list[Region], among: set[Region]) -> set[Region]:
        ahead = reach(among.intersection(starts), lambda x: among.intersection(x.successors))
        return reach(ahead.intersection(ends), lambda x: ahead.intersection(self._before[x]))

    def _reads_string(self, loop: set[Region]) -> bool:
        templates = list(self._program.templates(loop))
        sizes = {x.detail.size for each in templates for x in each.nodes if x.op in ACCESSES}
        return sizes == {1} and len(templates) <= _LONGEST_STRING_LOOP

    def _can_interpret(self, region: Region) -> bool:
        templates = self._program.templates([region])
        return all(each.exit in _INTERPRETED_EXITS and not each.indirect for each in templates)

    def find(self, waits: set[Region]) -> set[Region]:
        regions = self._program.regions
        others = set(regions) - waits
        ends = [region for region in regions if region.exit is Exit.END]
        hot = self._between([self._program.entry], ends, others)
        awake = {region for region in others if region.exit is not Exit.SLEEP}
        for latch in awake:
            for head in (each for each in latch.successors if each.index <= latch.index):
                loop = self._between([head], [latch], awake)
                hot |= set() if self._reads_string(loop) else loop
        return set(filter(self._can_interpret, set(regions) - hot))


class _Uses(NamedTuple):
    read: _Registers  # before the region has written it
    written: _Registers


def _uses(program: Program, region: Region) -> _Uses:
    read, written = {Register(EXEC), Register(EXEC + 1)}, set[Register]()
    for instruction in region.instructions:
        for use in program.template(instruction).uses:
            register = Register(use.number(instruction.operands), use.lanes is not None)
            if use.op in (Op.WRITE_SCALAR, Op.WRITE_VECTOR):
                written.add(register)
            elif register not in written or use.lanes is Lanes.ALL:
                read.add(register)
    return _Uses(frozenset(read), frozenset(written))


def _live(uses: dict[Region, _Uses]) -> dict[Region, _Registers]:
    """At each region's start. A write to a vector spares some lanes, and so hides no later read."""
    before = predecessors({region: region.successors for region in uses})
    live = {}

    def transfer(region: Region, after: _Registers) -> dict[Region, _Registers]:
        read, written = uses[region]
        live[region] = read | after - {each for each in written if not each.is_vector}
        return dict.fromkeys(before[region], live[region])

    solve(dict.fromkeys(uses, _Registers()), transfer, or_, lambda region: -region.index)
    return live


def _excursion(start: Region, given: _Registers, taken: _Registers) -> Template:
    graph = Graph()
    for register in sorted(given):
        op, lanes = (Op.READ_VECTOR, Lanes.ALL) if register.is_vector else (Op.READ_SCALAR, None)
        value = graph.make(op, Type.I32, graph.const(Type.I32, register.number), detail=lanes)
        graph.make(Op.ROUTINE, Type.VOID, value, detail=Handover(register))
    graph.make(Op.ROUTINE, Type.VOID, detail=Start(start))
    for register in sorted(taken | {Register(TARGET), Register(TARGET + 1)}):
        op, lanes = (Op.WRITE_VECTOR, Lanes.ALL) if register.is_vector else (Op.WRITE_SCALAR, None)
        varying = [graph.make(Op.LANE, Type.I32)] * register.is_vector
        value = graph.make(Op.ROUTINE, Type.I32, *varying, detail=Handover(register))
        graph.make(op, Type.VOID, graph.const(Type.I32, register.number), value, detail=lanes)
    return Template(graph.nodes(), frozenset({Op.ROUTINE}), (), False, Exit.JUMP, False, [])


def take_out_cold_code(program: Program) -> list[Region]:
    """The cold regions, in order. They keep their successors."""
    if not (waits := _waits_for_host(program)):
        return []
    if any(Op.MATRIX in each.ops or each.indirect for each in program.templates(program.regions)):
        return []
    cold = _Coldness(program).find(waits)
    uses = {region: _uses(program, region) for region in program.regions}
    live, hot = _live(uses), [region for region in program.regions if region not in cold]
    starts = cold & {program.entry, *(each for region in hot for each in region.successors)}
    excursions = {}
    for start in starts:
        members = reach([start], lambda region: cold.intersection(region.successors))
        exits = {each for region in members for each in region.successors} - cold
        read = frozenset(each for region in members for each in uses[region].read)
        written = frozenset(each for region in members for each in uses[region].written)
        taken = written & {each for region in exits for each in live[region]}
        effects = _excursion(start, live[start] & (read | written), taken)
        excursions[start] = program.stand_in(start, effects, exits)
    cold_regions = [region for region in program.regions if region in cold]
    program.replace(cold, excursions)
    return cold_regions
