"""A kernel as PTX: `run(launch)`, with a block for each workgroup and a warp for each wave."""

import heapq
import re
from collections.abc import Mapping
from functools import cache, partial

import llvmlite.binding as llvm

from pumice.isa.instruction import EXEC
from pumice.isa.targets import Generation, find_target
from pumice.native.abi import LDS_GRANULE, Fault, Kernel
from pumice.semantics.ssa import Exit, Node, Op
from pumice.translate.cuda import abi, occupancy, start
from pumice.translate.cuda.accesses.handoffs import Handoffs, mark_polls
from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import LDS, Transfer
from pumice.translate.cuda.accesses.ordering import place_fences
from pumice.translate.cuda.accesses.routines import Routines, crowded_spaces
from pumice.translate.cuda.block import BlockWriter, LaneWriter, needs_broadcast
from pumice.translate.cuda.cold.excursions import take_out_cold_code
from pumice.translate.cuda.cold.interpreter import ExcursionWriter, Interpreter
from pumice.translate.cuda.graph import ThreadGraph
from pumice.translate.cuda.lane_loops import LaneLoop, LaneLoops, Walk, Way
from pumice.translate.cuda.matrices.banks import CHUNK, WIDEST_SWIZZLE
from pumice.translate.cuda.matrices.fragments import products_of
from pumice.translate.cuda.matrices.tiling import OLDEST_CHIP, TilingGraph
from pumice.translate.cuda.plan import Body, plan
from pumice.translate.cuda.program import Program, RefusalError, Region
from pumice.translate.cuda.tensor_cores import TensorKernel
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.traits import Pointers
from pumice.translate.llvm import Typed, integer
from pumice.translate.requests import Source

_CHIPS = (70, 75, 80, 86, 89, 90)  # NVIDIA's driver compiles PTX for any later chip too
_FAULTS = {Exit.TRAP: Fault.TRAP, Exit.UNSUPPORTED: Fault.INSTRUCTION}


class _Writer:
    def __init__(self, program: Program, kernel: Kernel, variant: abi.Variant, chip: int) -> None:
        self._program = program
        variant.multiples *= program.has_wide_accesses()
        self._pointers = Pointers(variant)
        self._threads = start.threads(kernel, variant)
        self._ir = ir = Thread(program.wave_size // abi.WARP)
        cold = take_out_cold_code(program)
        self._chip, self._multiplies_in_loop = chip, program.multiplies_in_loop()
        facts = start.Start(ir, kernel, variant, self._pointers).facts
        bodies = plan(program, self._new_graph, facts)
        scratch = [ir.slot(f"scratch{n}", f"[{variant.scratch_size} x i8]") for n in ir.halves]
        self._memory = Memory(ir, variant, self._pointers, self._lds_size(variant), scratch)
        self._routines = Routines(ir, self._memory, crowded_spaces(self._memory, bodies.values()))
        self._interpreter = Interpreter(ir, self._memory, program, cold) if cold else None
        self._bodies = bodies
        self._resident = variant.resident or occupancy.least_resident(
            program, bodies, self._threads, bool(cold)
        )
        self._has_lane_loops = False
        handoffs = Handoffs(program, bodies)
        mark_polls(program, bodies, handoffs)
        self._fences, self._tensors = place_fences(program, bodies, handoffs), None
        if any(map(products_of, bodies.values())):
            self._tensors = TensorKernel(
                ir, self._routines, program, bodies, handoffs, self._fences, (kernel, variant), chip
            )
        self.has_wgmma = bool(self._tensors and self._tensors.has_wgmma)
        self._write_regions()
        self._limit = occupancy.limit(
            program, bodies, variant, self._threads, chip, self._has_lane_loops
        )
        heeds_failures = bool(variant.heeds_failures or ir.exits)
        start.write_failure_check(ir, heeds_failures, self._memory.needs.may_fault)
        self._launch_size = max(*ir.operands, abi.Launch.kernarg_copy.offset - 8) + 8

    def _new_graph(self) -> ThreadGraph:
        if self._chip < OLDEST_CHIP:
            return ThreadGraph(self._pointers, self._program.wave_size)
        return TilingGraph(self._pointers, self._program.wave_size, self._multiplies_in_loop)

    def _write_regions(self) -> None:
        ir, program = self._ir, self._program
        loops = LaneLoops(program, self._bodies, self._is_plain)
        ir.do(f"br label %region{program.entry.index}")
        seen, pending = {program.entry}, [program.entry.index]
        while pending:
            region = program.regions[heapq.heappop(pending)]
            body = self._bodies[region]
            ir.begin(f"region{region.index}")
            if loop := None if self._tensors else loops.at(region):
                self._has_lane_loops = True
                self._write_loop(loop)
            elif self._tensors:
                self._tensors.write(region, partial(self._write, region))
            else:
                self._write(region, self._writer(body), {})
            for successor in {loop.end} - seen if loop else set(body.successors) - seen:
                seen.add(successor)
                heapq.heappush(pending, successor.index)

    def _write(self, region: Region, writer: BlockWriter, labels: Mapping[Region, str]) -> None:
        """There may be other `labels` for some of its successors."""
        writer.write()
        successors = self._bodies[region].successors
        self._leave(region, writer, [labels.get(to, f"region{to.index}") for to in successors])

    def _writer(self, body: Body) -> BlockWriter:
        ir, routines = self._ir, self._routines
        if self._interpreter and any(node.op is Op.ROUTINE for node in body.graph.effects):
            return ExcursionWriter(ir, routines, body, self._interpreter)
        return BlockWriter(ir, routines, body, self._fences)

    def _is_plain(self, body: Body, load: Node) -> bool:
        is_checked = self._memory.is_checked(Transfer.of(body.graph, load))
        return not is_checked and not needs_broadcast(body.graph, load)

    def _write_loop(self, loop: LaneLoop) -> None:
        """A thread takes its lanes through it one after the other."""
        ir = self._ir
        bodies = {self._bodies[state.region] for walk in loop.halves for state in walk.steps}
        words = {each.number for body in bodies for each in body.writes if not each.is_vector}
        saved = {name: ir.get(name) for name in (f"s{number}" for number in sorted(words))}
        ir.sync_warp()
        for half, walk in enumerate(loop.halves):
            for name, value in saved.items():
                ir.put(name, value)
            self._write_walk(walk, half)
            ir.sync_warp()
        ir.do(f"br label %region{loop.end.index}")

    def _write_walk(self, walk: Walk, half: int) -> None:
        ir, end = self._ir, self._ir.fresh("together")
        labels = {state: ir.fresh("alone") for state in walk.steps}

        def go(way: Way) -> None:
            targets = {bit: labels.get(state, end) for bit, state in way.items()}
            if len(targets) == 2:
                ir.branch(ir.get(f"m{EXEC + half}", "i1"), targets[True], targets[False])
            else:
                ir.do(f"br label %{targets.popitem()[1]}" if targets else "unreachable")

        go(walk.entry)
        for state, ways in walk.steps.items():
            ir.begin(labels[state])
            for number, bit in sorted(state.bits):
                ir.put(f"m{number}", integer(int(bit), "i1"))
            writer = LaneWriter(ir, self._routines, body := self._bodies[state.region], half)
            writer.write()
            if body.condition and len(ways) == 2:
                taken, on = ir.fresh("if"), ir.fresh("else")
                ir.branch(writer.value(body.condition), taken, on)
                ir.begin(taken)
                go(ways[1])
                ir.begin(on)
            go(ways[0])
        ir.begin(end)

    def _lds_size(self, variant: abi.Variant) -> Typed:
        ir = self._ir
        is_fixed = variant.lds_size != abi.ANY_SIZE
        size = integer(variant.lds_size) if is_fixed else start.in_packet(ir, abi.PACKET_LDS)
        return ir.op("and", ir.op("add", size, LDS_GRANULE - 1), -LDS_GRANULE)

    def _leave(self, region: Region, writer: BlockWriter, labels: list[str]) -> None:
        ir, entry, last = self._ir, self._program.source.entry, region.instructions[-1]
        body = self._bodies[region]
        match region.exit:
            case Exit.END:
                return ir.do("ret void")
            case Exit.TRAP | Exit.UNSUPPORTED:
                return ir.fail(_FAULTS[region.exit], integer(last.offset - entry, "i64"))
            case Exit.CALL | Exit.JUMP if body.target:
                cases = (
                    f"i64 {to.offset - entry}, label %region{to.index}" for to in body.successors
                )
                unlisted = ir.fresh("unlisted")
                ir.do(f"switch {writer.value(body.target)}, label %{unlisted} [{' '.join(cases)}]")
                ir.begin(unlisted)
                return ir.fail(Fault.INSTRUCTION, integer(last.offset - entry, "i64"))
            case Exit.BRANCH if body.condition and len(labels) == 2:
                return ir.branch(writer.value(body.condition), labels[1], labels[0])
            case Exit.INTERRUPT:  # the launcher watches the mailboxes
                ir.ptx("fence.acq_rel.sys", [])
            case Exit.NEXT | Exit.BRANCH | Exit.SLEEP:  # a nanosleep would split the warp
                pass
            case _:
                raise RefusalError(f"the PTX back end has no {last.form.name}")
        return ir.do(f"br label %{labels[0]}")

    def module(self) -> str:
        launch = f'ptr byval([{self._launch_size} x i8]) align 8 "nvvm.grid_constant" %launch'
        traits = f'convergent noimplicitfloat nounwind "nvvm.reqntid"="{self._threads}"'
        traits += f' "nvvm.minctasm"="{self._resident}"' if self._resident else ""
        kernel = self._ir.finish(f"define ptx_kernel void @run({launch}) {traits}")
        parts = [each.partition("define ") for each in (*self._ir.routines.values(), kernel)]
        declarations = {line: None for head, *_ in parts for line in head.splitlines()}
        alignment = WIDEST_SWIZZLE if self.has_wgmma else CHUNK
        lds = f"{LDS.name} = external addrspace(3) global [0 x i8], align {alignment}"
        return "\n".join([lds, *declarations, *("".join(rest) for _, *rest in parts)])

    def header(self) -> abi.Translation:
        ir, program, first = self._ir, self._program, abi.Launch.kernarg_copy.offset
        read = {(offset - first) // 8 for offset in ir.operands if offset >= first}
        return abi.Translation(
            arguments=sum(1 << index for index in read if index < abi.WATCHED_ARGUMENTS),
            shared=self._pointers.shared,
            multiples=self._pointers.multiples,
            code_offset=program.extent.start - program.source.entry,
            code_size=len(program.extent),
            kernarg_size=self._launch_size - first,
            threads=self._threads,
            extra_lds=max(self._limit.padding, self._tensors.extra_lds if self._tensors else 0),
            carveout=self._limit.carveout,
            can_fail=bool(ir.exits),
            checks_pages=self._memory.needs.checks_pages,
            calls_host=program.interrupts or self._memory.needs.calls_host,
        )


@cache
def _prepare_llvm() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.set_option("pumice", "-opt-disable=slsr")  # it is slow on long blocks, and gains nothing


def _compile(text: str, chip: int, has_wgmma: bool) -> str:
    _prepare_llvm()
    name = f"sm_{max(each for each in _CHIPS if each <= chip)}"
    name, version = (f"{name}a", "+ptx80") if has_wgmma else (name, "+ptx78")
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    machine = target.create_target_machine(name, version, opt=3)
    layout = f'target datalayout = "{machine.target_data}"\ntarget triple = "{machine.triple}"\n'
    module = llvm.parse_assembly(layout + text)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    return re.sub(r"(?m)^\s*//.*\n", "", machine.emit_assembly(module))


def translate(
    source: Source, kernel: bytes, variant: bytes, chip: int, pointed_to: bytes
) -> bytes | str:
    """An `abi.Translation` and the PTX, or why there is none. LLVM can abort the process, so this
    is for a worker. `pointed_to` has the offsets of the functions whose addresses lie in data."""
    if (target := find_target(source.machine.target)).generation >= Generation.GFX125:
        return f"the NVIDIA back end lacks {target.name}"
    functions = memoryview(pointed_to).cast("I").tolist()
    launched = Kernel.from_buffer_copy(kernel), abi.Variant.from_buffer_copy(variant)
    try:
        writer = _Writer(Program(source, functions), *launched, chip)
    except RefusalError as refusal:
        return str(refusal)
    return (
        bytes(writer.header()) + _compile(writer.module(), chip, writer.has_wgmma).encode() + b"\0"
    )
