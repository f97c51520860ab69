"""The second tier: a unit as one function, `Exit run(wave, block)`, with a table of its facts.

All state lives in the wave record between traces. So the function can return at any edge and be
called again for the next block, and the C side moves a wave between the tiers by the table alone.
"""

from collections.abc import Callable
from ctypes import sizeof
from dataclasses import replace
from functools import partial

from pumice.native import abi
from pumice.semantics.ssa import GWS_EXITS, Exit
from pumice.translate.cpu.analysis.plan import Body, Plan
from pumice.translate.cpu.block import BlockWriter
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.lanes.writer import LaneLoopWriter
from pumice.translate.cpu.memory.prefetch import Leap
from pumice.translate.cpu.turns import BLOCK, FIRST_BLOCK, FIRST_WAVE, Turns
from pumice.translate.cpu.wave_loop import WaveLoop, loops_over_waves
from pumice.translate.llvm import integer
from pumice.translate.requests import Host

_PAUSES = {Exit.BARRIER, Exit.SLEEP, Exit.INTERRUPT, *GWS_EXITS}
_PAUSES |= {Exit.NAMED_BARRIER, Exit.CLUSTER_BARRIER}


def _loops(plan: Plan) -> list[range]:
    """The blocks that each backward branch spans."""
    bodies = plan.bodies.values()
    return [range(to, body.last.index + 1) for body in bodies for to in body.successors]


class CompiledUnit:
    def __init__(self, plan: Plan, host: Host) -> None:
        self._plan = plan
        self._unit = unit = plan.unit
        self._frame = Frame(unit.machine.wave_size, host, most_slices=8)
        self._frame.may_poll = unit.may_poll
        self._ir = ir = self._frame.ir
        self._entries = {unit.entry, *unit.return_points}
        self._turns = Turns(self._frame, any(block.awaits_others for block in unit.blocks))
        self._deoptimizations: dict[tuple[int, int], str] = {}
        self._wave_loop = WaveLoop(self._frame, plan) if loops_over_waves(plan) else None
        switch = len(ir.lines)

        looping = set[int]().union(*(loops := _loops(plan)))
        pausing = {index for index, body in plan.bodies.items() if body.last.exit in _PAUSES}
        self._unpaused = set[int]().union(*filter(pausing.isdisjoint, loops))
        for index in sorted(plan.facts):
            if index in plan.lane_loops:
                self._write_lane_loop(index)
            ir.begin(f"block{index}")
            if index in plan.loop_bodies:
                self._write_loop(index, plan.loop_bodies[index])
            if index in plan.bodies:
                self._frame.rounds = int(index in looping)
                self._write(plan.bodies[index], partial(self._deoptimize, index))
            else:
                ir.do(f"br label %{self._deoptimize(index, None)}")
        for (index, guard_site), label in self._deoptimizations.items():
            ir.begin(label)
            ir.store(integer(guard_site), self._frame.field("guard_site"), align=4)
            self._frame.leave(Exit.DEOPTIMIZE, index)
        ir.begin(f"block{abi.BLOCK_ENDED}")
        ir.do(f"ret {integer(Exit.END)}")
        entries = *sorted(self._entries), *[abi.BLOCK_ENDED] * plan.has_barrier
        cases = " ".join(f"i32 {index}, label %block{index}" for index in entries)
        ir.lines.insert(switch, f"switch {BLOCK}, label %block{unit.entry} [{cases}]")
        ir.lines[:0] = self._turns.head()

    def module(self) -> str:
        return self._frame.module(FIRST_WAVE, FIRST_BLOCK)

    def version(self, blob: bytes) -> bytes:
        """An `abi.VersionHeader`, an `abi.BlockEntry` for each block, the `abi.Fact`s, the blob."""
        entries: list[abi.BlockEntry] = []
        facts: list[abi.Fact] = []
        guarded = {index for index, _ in self._deoptimizations}
        for block in self._unit.blocks:
            first = len(facts)
            enterable = block.index in self._entries and block.index in self._plan.bodies
            if enterable or block.index in guarded:
                facts += self._facts(block.index, enterable)
            entries.append(abi.BlockEntry(first, len(facts) - first, enterable))
        header = abi.VersionHeader(len(facts), self._plan.has_barrier, self._plan.starts_plainly)
        rest = b"".join(map(bytes, [*entries, *facts])) + blob
        header.size = sizeof(header) + len(rest)
        return bytes(header) + rest

    def _facts(self, index: int, with_constants: bool) -> list[abi.Fact]:
        facts, live = self._plan.facts[index], self._plan.liveness.at_entry[index]
        constants = facts.constants.items() if with_constants else ()
        rows = [abi.Fact(abi.FACT_CONSTANT, number, 0, (value,)) for number, value in constants]
        for number, ramp in facts.ramps.items():
            kind = abi.FACT_RAMP if live.inactive >> number & 1 else abi.FACT_ACTIVE_RAMP
            unknown = sum((stride is None) << bit for bit, stride in enumerate(ramp.strides))
            strides = tuple(stride or 0 for stride in ramp.strides)
            kind = abi.FACT_STORED_RAMP if ramp.stored else kind
            rows.append(abi.Fact(kind, number, unknown, strides))
            if with_constants and ramp.constant is not None:
                base = abi.ramp_registers(number)[0]
                rows.append(abi.Fact(abi.FACT_CONSTANT, base, 0, (ramp.constant,)))
        width = self._frame.slice_width
        return rows + [abi.Fact(abi.FACT_PAIR, n, 0, (width,)) for n in sorted(facts.pairs)]

    def _deoptimize(self, index: int, guard_site: int | None) -> str:
        key = index, abi.NO_GUARD if guard_site is None else guard_site
        if key not in self._deoptimizations:
            self._deoptimizations[key] = self._ir.fresh("deoptimize")
        return self._deoptimizations[key]

    def _write_loop(self, head: int, body: Body) -> None:
        """The ordinary trace follows it."""
        if body.rounds > 1:
            self._ir.branch(self._turns.has_neighbour(), f"ordinary{head}", f"unrolled{head}")
            self._ir.begin(f"unrolled{head}")
        self._frame.rounds = body.rounds
        self._write(body, lambda _: f"ordinary{head}")
        self._ir.begin(f"ordinary{head}")

    def _write_lane_loop(self, head: int) -> None:
        """Only a wave that enters the loop tries it. If that fails, the traces start anew."""
        ir, (loop, body), facts = self._ir, self._plan.lane_loops[head], self._plan.facts[head]
        ir.begin(f"by_lane{head}")
        BlockWriter(self._frame, body.evaluation, str).write()
        LaneLoopWriter(self._frame, loop, f"by_wave{head}").write()
        self._edge(body, loop.end, None)
        ir.begin(f"by_wave{head}")
        self._edge_code(replace(body, after=replace(facts, pairs=frozenset())), head)
        ir.do(f"br label %block{head}")

    def _write(self, body: Body, on_failure: Callable[[int | None], str]) -> None:
        ir, block = self._ir, body.last
        writer = BlockWriter(self._frame, body.evaluation, on_failure)
        writer.write()
        if not body.successors:
            if block.exit in (Exit.JUMP, Exit.CALL):
                self._edge_code(body, None)
            if block.exit is not Exit.END:
                offset = block.instructions[-1].offset - self._unit.source.entry
                ir.store(integer(offset), self._frame.field("pc"), align=4)
            elif self._wave_loop:
                self._wave_loop.next_wave()
            elif self._plan.has_barrier and not self._unit.machine.hook:
                self._turns.at_barrier(abi.BLOCK_ENDED)
            self._frame.leave(block.exit, block.index)
        elif len(body.successors) == 1:
            self._edge(body, body.successors[0], writer.leap())
        else:
            condition = writer.condition()
            assert condition
            leap = writer.leap()
            labels = [ir.fresh("edge") for _ in body.successors]
            ir.branch(condition, labels[1], labels[0])
            for label, successor in zip(labels, body.successors, strict=True):
                ir.begin(label)
                self._edge(body, successor, leap)

    def _edge_code(self, body: Body, successor: int | None) -> None:
        BlockWriter(self._frame, self._plan.edge(body, successor), str).write()

    def _edge(self, body: Body, successor: int, leap: Leap | None) -> None:
        block = body.last
        self._edge_code(body, successor)
        if block.exit in _PAUSES:
            self._entries.add(successor)
            if block.exit is Exit.BARRIER:
                self._turns.at_barrier(successor)
            self._frame.leave(block.exit, successor)
        elif self._unit.blocks[successor].awaits_others:
            self._entries.add(successor)
            self._turns.at_pause(successor)
            self._frame.leave(Exit.CATCH_UP, successor)
        else:
            self._go_on(body, successor, leap)

    def _go_on(self, body: Body, successor: int, leap: Leap | None) -> None:
        block, loop = body.last, self._plan.loop_bodies.get(successor)
        if body is loop:
            self._spend(body.length, successor)
        elif successor <= block.index:
            end = block.first + len(block.instructions)
            self._spend(end - self._unit.blocks[successor].first, successor)
        stays_ordinary = loop and loop is not body and loop.last is block
        label = f"ordinary{successor}" if stays_ordinary else f"block{successor}"
        lanes = self._plan.lane_loops.get(successor)
        if lanes and block.index not in lanes[0].members:
            label = f"by_lane{successor}"
        if leap and successor in self._unpaused:
            self._entries.add(successor)
            self._turns.in_loop(successor, leap, label)
        else:
            self._ir.do(f"br label %{label}")

    def _spend(self, length: int, successor: int) -> None:
        """A round of a loop costs the wave some of its budget, and without any it yields."""
        ir, budget = self._ir, self._frame.field("budget")
        self._entries.add(successor)
        length += abi.POLL_COST * self._unit.blocks[successor].polls
        left = ir.op("sub", ir.load("i32", budget, align=4), length)
        ir.store(left, budget, align=4)
        onward, spent = ir.fresh("round"), ir.fresh("yield")
        ir.branch(ir.op("icmp sgt", left, 0), onward, spent, likely=True)
        ir.begin(spent)
        self._frame.leave(Exit.YIELD, successor)
        ir.begin(onward)
