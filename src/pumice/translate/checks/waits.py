"""Uses of a register or of LDS that come before the wait for an access to it.

`semantics/counters.py` has all that differs between targets. Only the addresses tell whether LDS is
used early, so `native/tools/check/wave/flights.c` is shown the accesses that may be.
"""

from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

from pumice.isa.encodings import Encoding
from pumice.isa.instruction import Slot
from pumice.semantics.counters import Queue
from pumice.semantics.ssa import ACCESSES, Exit, Lanes, Op, Space, WaitCounter
from pumice.translate.checks.code import VECTORS, Code, Shape, Step, members
from pumice.translate.flow import Block
from pumice.translate.instrument import probes

_LEAVING = Exit.CALL, Exit.JUMP  # other code waits for all, as it starts and before it returns


class _Flight(NamedTuple):
    later: int  # how many have surely joined its queue since
    registers: int  # that it has yet to fill


_Flights = dict[tuple[Step, Queue], _Flight]


@lru_cache(maxsize=4096)
def _counts(shape: Shape, operands: tuple[int, ...]) -> dict[WaitCounter, int]:
    if shape.template.exit in _LEAVING:
        return dict.fromkeys(WaitCounter, 0)
    return shape.template.annotated(Op.WAIT, operands)


@cache
def _is_wait(shape: Shape) -> bool:
    return Op.WAIT in shape.template.ops or shape.template.exit in _LEAVING


def _allowed(step: Step, queue: Queue) -> int:
    """How many of the queue's accesses may be outstanding after a wait."""
    count = _counts(step.shape, step.instruction.operands).get(queue.counter, queue.depth)
    return count if queue.is_ordered or not count else queue.depth


@cache
def _lds_queue(shape: Shape) -> Queue | None:
    """That by which an instruction reaches LDS, if it may."""
    spaces = {node.detail.space for node in shape.template.nodes if node.op in ACCESSES}
    if Space.LDS in spaces or shape.form.encoding is Encoding.TENSOR:
        return shape.queues[0]
    shared = (each for each in shape.queues if each.counter is WaitCounter.LGKM)
    return next(shared, None) if Space.FLAT in spaces else None


def _is_copy(shape: Shape) -> bool:
    """To or from LDS, beside the wave's own accesses to that and in no order with them."""
    queue = _lds_queue(shape)
    moves = not shape.template.ops.isdisjoint((Op.STORE, Op.ROUTINE))
    return bool(queue and queue.counter is not WaitCounter.LGKM and moves)


def _reads(step: Step) -> int:
    """A load of half a register only seems to read the other half."""
    return step.reads & ~step.operands(Slot.DST) if "d16" in step.shape.name else step.reads


def _join(old: _Flights, new: _Flights) -> _Flights:
    joined = old | new
    for key in old.keys() & new.keys():
        (a, these), (b, those) = old[key], new[key]
        joined[key] = _Flight(min(a, b), these | those)
    return joined


class Suspects:
    """What goes wrong on some path through the code."""

    def __init__(self, code: Code) -> None:
        # By an access and its queue: the instructions that come too early, and for which registers.
        self.early = defaultdict[tuple[Step, Queue], dict[Step, int]](dict)
        self._at_barriers: dict[int, set[Step]] = {}
        code.forward(_Flights(), self._follow, _join)
        self.late = {step for step in code if _is_copy(step.shape)}  # accesses to LDS
        # clang 22 drops the wait of a __syncthreads() in a loop if the first round needs none.
        # Nobody can mend that in their source, and most such programs never show it.
        if any((in_any_round := dict(self._at_barriers)).values()):
            code.forward(_Flights(), self._follow, _join, goes_round=False)
            self.late.update(*(each for n, each in in_any_round.items() if self._at_barriers[n]))

    def _follow(self, block: Block, steps: list[Step], before: _Flights) -> _Flights:
        flights, busy = dict(before), 0
        for flight in flights.values():
            busy |= flight.registers
        for step in steps:
            shape = step.shape
            if (step.reads | step.writes) & busy:
                self._touch(step, flights)
            if flights and _is_wait(shape):
                kept = (
                    each for each in flights.items() if each[1].later < _allowed(step, each[0][1])
                )
                flights, busy = dict(kept), 0
                for flight in flights.values():
                    busy |= flight.registers
            for queue in shape.queues:
                self._issue(step, queue, flights)
                busy |= step.writes
        if block.exit is Exit.BARRIER:
            to_lds = {step for step, queue in flights if queue == _lds_queue(step.shape)}
            self._at_barriers[block.index] = to_lds
        return flights

    def _touch(self, step: Step, flights: _Flights) -> None:
        reads = _reads(step)
        for (load, queue), flight in flights.items():
            is_behind = queue.is_ordered and queue in step.shape.queues
            if early := flight.registers & reads or flight.registers & step.writes * (
                not is_behind
            ):
                self.early[load, queue].setdefault(step, early)
                flights[load, queue] = flight._replace(registers=flight.registers & ~reads)

    def _issue(self, step: Step, queue: Queue, flights: _Flights) -> None:
        for key, flight in list(flights.items()) if queue.is_ordered else ():
            if key[1] == queue:
                flights[key] = _Flight(flight.later + 1, flight.registers)
                if flight.later + 1 == queue.depth:
                    del flights[key]
        if step.writes or queue == _lds_queue(step.shape):
            flights[step, queue] = _Flight(0, step.writes)


def _takes_all_lanes(step: Step, register: int) -> bool:
    uses = step.shape.template.uses
    return register < probes.V0 or any(use.lanes is Lanes.ALL for use in uses)


def add_probes(code: Code) -> None:
    suspects = Suspects(code)
    to_lds = {queue for step in suspects.late if (queue := _lds_queue(step.shape))}
    queues: dict[Queue, int] = {}
    for queue in sorted(to_lds | {queue for _, queue in suspects.early}, key=str):
        queues[queue] = code.allocate(2)  # these come first, so there is room
    tickets: dict[tuple[Step, Queue], int] = {}
    for (load, queue), uses in suspects.early.items():
        if ticket := code.allocate(3):
            tickets[load, queue] = ticket
            for step, registers in uses.items():
                register = next(members(registers))
                how = _takes_all_lanes(step, register), step.distance_to(load)
                use = 2 * register + (not _reads(step) & registers)
                step.before.append(probes.touch(step.instruction, ticket, queues[queue], *how, use))
    for step in code if queues else ():
        _count(step, queues, tickets, to_lds)
        if to_lds and (its := _lds_queue(step.shape)):
            spare = queues.get(its, probes.FLAGGED), step in suspects.late
            step.before.append(probes.reach_lds(step.instruction, *spare))
    for register in (*tickets.values(), *queues.values(), *(each + 1 for each in queues.values())):
        code.at_entries(probes.assign, register, 0)


def _count(
    step: Step, queues: dict[Queue, int], tickets: dict[tuple[Step, Queue], int], to_lds: set[Queue]
) -> None:
    shape, at, add = step.shape, step.instruction, step.before.append
    for queue, register in queues.items():
        if _is_wait(shape) and (allowed := _allowed(step, queue)) < queue.depth + queue.is_ordered:
            add(probes.wait(at, register, allowed))
            if queue in to_lds:
                add(probes.land(at, register))
        if queue in shape.queues:
            add(probes.issue(at, register, queue.depth))
        if ticket := tickets.get((step, queue)):
            add(probes.take_ticket(at, ticket, register, not step.writes & VECTORS))
            if len(shape.queues) > 1:
                add(probes.narrow_ticket(at, ticket, queue == _lds_queue(shape)))
