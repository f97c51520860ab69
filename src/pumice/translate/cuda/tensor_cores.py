"""The regions of a kernel that uses tensor cores."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, partial

from pumice.native.abi import Kernel
from pumice.semantics.ssa import Node
from pumice.translate.cuda import abi, start
from pumice.translate.cuda.accesses.handoffs import Handoffs
from pumice.translate.cuda.accesses.routines import Routines
from pumice.translate.cuda.block import BlockWriter
from pumice.translate.cuda.demand import members
from pumice.translate.cuda.graph import Fence
from pumice.translate.cuda.matrices.banks import Pattern
from pumice.translate.cuda.matrices.buffers import find_refills
from pumice.translate.cuda.matrices.chains import Chains, Count
from pumice.translate.cuda.matrices.exchange import Stage
from pumice.translate.cuda.matrices.forks import Forks
from pumice.translate.cuda.matrices.fragments import find_sources
from pumice.translate.cuda.matrices.lds import Lds
from pumice.translate.cuda.matrices.rounds import will_repeat
from pumice.translate.cuda.matrices.sectors import find_sectors
from pumice.translate.cuda.matrices.stores import find_runs
from pumice.translate.cuda.matrices.tables import find_tables, guess_tables
from pumice.translate.cuda.matrices.writer import TensorWriter
from pumice.translate.cuda.occupancy import HOPPER
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.warpgroups import loops
from pumice.translate.cuda.warpgroups.plan import Plan, find_plans
from pumice.translate.cuda.warpgroups.writer import WarpgroupWriter
from pumice.translate.llvm import integer

_ROUNDS_OF_A_LOOP = 16
_LONGEST_TAIL = 200  # instructions outside any loop that are worth compiling twice
# Writes a region and its branch, with other labels for some of its successors.
Write = Callable[[BlockWriter, Mapping[Region, str]], None]


class TensorKernel:
    def __init__(
        self,
        ir: Thread,
        routines: Routines,
        program: Program,
        bodies: Mapping[Region, Body],
        handoffs: Handoffs,
        fences: dict[Node, Fence | None],
        launch: tuple[Kernel, abi.Variant],
        chip: int,
    ) -> None:
        self._ir = ir
        self._routines = routines
        self._program = program
        self._bodies = bodies
        self._fences = fences
        self._chip = chip
        self._stages: list[Stage] = []
        self._plans: dict[Region, Plan] = {}
        tables = find_tables(program, bodies, start.id_tables(*launch))
        waves = start.threads(*launch) // abi.WARP
        self._lds = Lds(tables, waves, program.wave_size, routines.memory.least_lds)
        self._lds.survey(node for body in bodies.values() for node in body.graph.effects)
        self._sources = find_sources(program, bodies, self._lds)
        are_quick = program.multiplies_in_loop()
        self._chains = {region: Chains(own, are_quick) for region, own in self._sources.items()}
        self._choose_swizzle(handoffs)
        if not launch[1].resident:  # whose workgroups must all fit at once
            self._spend_shared_memory(*launch)

    def _choose_swizzle(self, handoffs: Handoffs) -> None:
        patterns = Counter[Pattern]()
        for region, own in self._sources.items():
            own.runs = list(find_runs(own.body, self._lds, handoffs.senders))
            for pattern in own.patterns():
                patterns[pattern] += _ROUNDS_OF_A_LOOP if self._program.may_repeat(region) else 1
        self._lds.choose_swizzle(patterns)

    def _spend_shared_memory(self, kernel: Kernel, variant: abi.Variant) -> None:
        program, bodies, lds, memory = self._program, self._bodies, self._lds, self._routines.memory
        guesses = cache(partial(guess_tables, program, bodies, start.id_tables(kernel, variant)))
        forks = Forks(program, bodies, start.of_wave(kernel))
        runs = {region: own.runs for region, own in self._sources.items()}
        refills = find_refills(program, bodies, runs, lds, memory, forks.after, self._chip)
        for region, own in self._sources.items():
            own.sectors = list(find_sectors(own.body, memory, self._fences, guesses, lds.waves))
            own.refill = refills.get(region)
        if self._chip == HOPPER and not variant.is_ragged:
            self._plans = find_plans(program, self._sources, self._chains, lds, forks)
        if self._plans:
            memory.lds_size = integer(lds.extent)
        lds.buffers += bool(refills) + any(each.has_one_barrier for each in self._plans.values())

    @property
    def has_wgmma(self) -> bool:
        return bool(self._plans)

    @property
    def extra_lds(self) -> int:
        lds = self._lds
        return lds.buffers * lds.extent - lds.size + max(stage.size for stage in self._stages)

    def write(self, region: Region, write: Write) -> None:
        """One that adds to accumulators comes twice: for sums that may be short, and long ones."""
        ir, body, plan = self._ir, self._bodies[region], self._plans.get(region)
        counted = {each.count.register for each in self._chains.values() if each.count}
        for register in filter(self._sources[region].starts_anew, sorted(counted)):
            ir.put(f"products{register}", integer(0))
        if count := self._chains[region].count:
            if len(region.instructions) > _LONGEST_TAIL and not self._program.may_repeat(region):
                return write(self._new_writer(region, may_be_short=True), {})
            self._write_short(region, count, write)
        again, exits = ir.fresh("again"), {to: ir.fresh("exit") for to in body.successors}
        slots = (f"v{n}.{half}" for n in members(body.demand.any_vectors) for half in ir.halves)
        with ir.with_copies(slots) if plan and plan.transposition else nullcontext():
            if plan:
                loops.enter(ir, self._new_stage(), plan)
            ir.do(f"br label %{again}")
            ir.begin(again)
            write(self._new_writer(region, may_be_short=False), exits | {region: again})
        for successor in (each for each in exits if each is not region):
            ir.begin(exits[successor])
            if plan:
                loops.leave(ir, self._new_stage(), plan)
            ir.do(f"br label %region{successor.index}")
        return None

    def _write_short(self, region: Region, count: Count, write: Write) -> None:
        """It ends in the block for long sums."""
        ir, name = self._ir, f"products{count.register}"
        products, short, long = ir.get(name), ir.fresh("short"), ir.fresh("long")
        is_long = ir.op("icmp uge", products, count.long)
        if rounds := count.rounds_to_hide:
            is_hidden = will_repeat(ir, self._routines, region, self._bodies[region], rounds)
            is_long = ir.either(is_long, is_hidden)
        ir.branch(is_long, long, short, likely=True)
        ir.begin(short)
        ir.put(name, ir.op("add", products, count.step))
        write(self._new_writer(region, may_be_short=True), {})
        ir.begin(long)
        ir.put(name, integer(count.long))

    def _new_stage(self) -> Stage:
        ir, lds = self._ir, self._lds
        taken = ir.op("add", self._routines.memory.lds_size, (lds.buffers - 1) * lds.extent)
        self._stages.append(Stage(ir, taken, abi.WARP * lds.waves, self._chip))
        return self._stages[-1]

    def _new_writer(self, region: Region, may_be_short: bool) -> TensorWriter:
        own = self._sources[region], self._fences, self._new_stage(), self._chains[region]
        if region in self._plans and not may_be_short:
            return WarpgroupWriter(self._ir, self._routines, *own, self._plans[region])
        return TensorWriter(self._ir, self._routines, *own, may_be_short)
