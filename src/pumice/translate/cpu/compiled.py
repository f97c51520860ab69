"""The second tier: a unit as one function, `Exit run(wave, block)`, with a table of its facts.

All state lives in the wave record between traces. So the function can return at any edge and be
called again for the next block, and the C side moves a wave between the tiers by the table alone.
"""

from functools import partial

from pumice.native import abi
from pumice.semantics.ssa import GWS_EXITS, Exit
from pumice.translate.cpu.analysis.plan import Body, Plan
from pumice.translate.cpu.block import BlockWriter
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.flow import Block
from pumice.translate.llvm import Typed, integer
from pumice.translate.requests import Host

_FIRST_WAVE, _FIRST_BLOCK = Typed("ptr", "%first_wave"), Typed("i32", "%first_block")
_PAUSES = {Exit.BARRIER, Exit.SLEEP, Exit.INTERRUPT, *GWS_EXITS}
_PAUSES |= {Exit.NAMED_BARRIER, Exit.CLUSTER_BARRIER}


class CompiledUnit:
    def __init__(self, plan: Plan, host: Host) -> None:
        self._plan = plan
        self._unit = unit = plan.unit
        self._frame = Frame(unit.machine.wave_size, host)
        self._ir = ir = self._frame.ir
        self._entries = {unit.entry, *unit.return_points}
        self._turns: list[tuple[str, Typed, Typed]] = []  # from where, to which wave and block
        self._deoptimizations: dict[tuple[int, int], str] = {}

        edges = [(body.last.index, to) for body in plan.bodies.values() for to in body.successors]
        looping = {index for end, start in edges for index in range(start, end + 1)}
        for index in sorted(plan.facts):
            self._frame.is_in_loop = index in looping
            ir.begin(f"block{index}")
            if index in plan.bodies:
                self._write(index, plan.bodies[index])
            else:
                ir.do(f"br label %{self._deoptimize(index, None)}")
        for (index, guard_site), label in self._deoptimizations.items():
            ir.begin(label)
            ir.store(integer(guard_site), self._frame.field("guard_site"), align=4)
            self._leave(Exit.DEOPTIMIZE, index)
        cases = " ".join(f"i32 {index}, label %block{index}" for index in sorted(self._entries))
        waves = "".join(f", [{wave.name}, %{label}]" for label, wave, _ in self._turns)
        blocks = "".join(f", [{block.name}, %{label}]" for label, _, block in self._turns)
        ir.lines[:0] = [
            "br label %turn\nturn:",
            f"{WAVE.name} = phi ptr [{_FIRST_WAVE.name}, %entry]{waves}",
            f"%block = phi i32 [{_FIRST_BLOCK.name}, %entry]{blocks}",
            f"switch i32 %block, label %block{unit.entry} [{cases}]",
        ]

    def module(self) -> str:
        return self._frame.module(_FIRST_WAVE, _FIRST_BLOCK)

    def tables(self) -> bytes:
        """An `abi.VersionHeader`, an `abi.BlockEntry` for each block, and then the `abi.Fact`s."""
        entries: list[abi.BlockEntry] = []
        facts: list[abi.Fact] = []
        guarded = {index for index, _ in self._deoptimizations}
        for block in self._unit.blocks:
            first = len(facts)
            enterable = block.index in self._entries and block.index in self._plan.bodies
            if enterable or block.index in guarded:
                facts += self._facts(block.index, enterable)
            entries.append(abi.BlockEntry(first, len(facts) - first, enterable))
        header = abi.VersionHeader(len(facts), self._plan.starts_plainly)
        return b"".join(map(bytes, [header, *entries, *facts]))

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

    def _leave(self, exit: Exit, index: int) -> None:
        self._ir.store(integer(index), self._frame.field("block"), align=4)
        self._ir.do(f"ret {integer(exit)}")

    def _write(self, head: int, body: Body) -> None:
        ir, block = self._ir, body.last
        writer = BlockWriter(self._frame, body.evaluation, partial(self._deoptimize, head))
        writer.write()
        if not body.successors:
            if block.exit in (Exit.JUMP, Exit.CALL):
                self._edge_code(body, None)
            if block.exit is not Exit.END:
                offset = block.instructions[-1].offset - self._unit.source.entry
                ir.store(integer(offset), self._frame.field("pc"), align=4)
            self._leave(block.exit, block.index)
        elif len(body.successors) == 1:
            self._edge(block, body, body.successors[0])
        else:
            condition = writer.condition()
            assert condition
            labels = [ir.fresh("edge") for _ in body.successors]
            ir.branch(condition, labels[1], labels[0])
            for label, successor in zip(labels, body.successors, strict=True):
                ir.begin(label)
                self._edge(block, body, successor)

    def _pass_turn(self, successor: int) -> None:
        """At a barrier, go on with the wave's follower if it has one, and budget left."""
        ir, field = self._ir, self._frame.field
        follower = ir.load("ptr", field("follower"), align=8)
        left = ir.op("sub", ir.load("i32", field("budget"), align=4), abi.BARRIER_COST)
        has_follower = ir.op("icmp ne", follower, Typed("ptr", "null"))
        onward, alone = ir.fresh("follow"), ir.fresh("pause")
        ir.branch(ir.op("and", has_follower, ir.op("icmp sgt", left, 0)), onward, alone)
        ir.begin(onward)
        ir.store(left, field("budget"), align=4)
        ir.store(integer(successor), field("block"), align=4)
        block = ir.load("i32", ir.at(follower, abi.Wave.block.offset), align=4)
        ir.store(block, ir.at(follower, abi.Wave.resumed_at.offset), align=4)
        ir.store(follower, ir.load("ptr", field("running"), align=8), "volatile", 8)
        self._turns.append((ir.label, follower, block))
        ir.do("br label %turn")
        ir.begin(alone)

    def _edge_code(self, body: Body, successor: int | None) -> None:
        BlockWriter(self._frame, self._plan.edge(body, successor), str).write()

    def _edge(self, block: Block, body: Body, successor: int) -> None:
        ir = self._ir
        self._edge_code(body, successor)
        if block.exit in _PAUSES:
            self._entries.add(successor)
            if block.exit is Exit.BARRIER:
                self._pass_turn(successor)
            self._leave(block.exit, successor)
        elif self._unit.blocks[successor].awaits_others:
            self._entries.add(successor)
            self._leave(Exit.CATCH_UP, successor)
        elif successor <= block.index:
            self._entries.add(successor)
            length = block.first + len(block.instructions) - self._unit.blocks[successor].first
            length += abi.POLL_COST * self._unit.blocks[successor].polls
            budget = self._frame.field("budget")
            left = ir.op("sub", ir.load("i32", budget, align=4), length)
            ir.store(left, budget, align=4)
            spent = ir.fresh("yield")
            ir.branch(ir.op("icmp sgt", left, 0), f"block{successor}", spent, likely=True)
            ir.begin(spent)
            self._leave(Exit.YIELD, successor)
        else:
            ir.do(f"br label %block{successor}")
