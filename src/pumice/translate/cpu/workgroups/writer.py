"""A path as one function, `Exit run(wave)`, which either ends or deoptimizes."""

from collections.abc import Sequence
from typing import NamedTuple

from pumice.native import abi
from pumice.semantics.ssa import Exit, Node, Op
from pumice.translate.cpu.analysis.blocks import Evaluator
from pumice.translate.cpu.analysis.ramps import lanewise_work
from pumice.translate.cpu.block import BlockWriter
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.memory import nontemporal
from pumice.translate.cpu.workgroups.memory import UntraceableError
from pumice.translate.cpu.workgroups.waves import Waves
from pumice.translate.flow import Unit
from pumice.translate.llvm import integer
from pumice.translate.requests import Assumptions, Host, Layout, Path

_EXITS = frozenset({Exit.NEXT, Exit.BRANCH, Exit.BARRIER, Exit.END})
_MOST_RANGES = abi.RUN_SLOTS * 3 // 4  # that are checked apart; more would take each other's slots
_LIGHT = 200  # lanewise nodes for each wave, beside which its own costs still matter


class Trace(NamedTuple):
    module: str
    stored: int  # bytes of global memory


class _TraceWriter(BlockWriter):
    """It writes the stores to global memory, with which a trace ends, in two ways."""

    def __init__(self, frame: Frame, waves: Waves, nodes: Sequence[Node]) -> None:
        super().__init__(frame, waves, lambda _: "failed")
        self._last = nontemporal.global_accesses(nodes, Op.STORE)
        self._global_loads = nontemporal.global_accesses(nodes, Op.LOAD)
        self.stored = frame.wave_size * sum(each.detail.size for each in self._last)

    def _store(self, node: Node) -> None:
        accesses, last = self._accesses, self._last
        if node in last[:1] and all(nontemporal.fills_lines(accesses, each) for each in last):
            self._end_past_caches()
        super()._store(node)

    def _end_past_caches(self) -> None:
        ir = self._ir
        streams = ir.load("i32", self._frame.field("streams"))
        ir.branch(ir.op("icmp ne", streams, 0), "streaming", "cached")
        ir.begin("streaming")
        for condition in nontemporal.conditions(self._accesses, self._last, self._global_loads):
            ir.require(condition, "cached")
        for store in self._last:
            self._stores.perform_past_caches(store)
        ir.do(f"ret {integer(Exit.END)}")
        ir.begin("cached")


def write_trace(
    unit: Unit, layout: Layout, path: Path, failed: frozenset[int], host: Host
) -> Trace | None:
    try:
        waves = _evaluate(unit, layout, path, failed, host)
    except (UntraceableError, RecursionError):  # the latter from a long chain of values
        return None
    length = sum(len(unit.blocks[step.block].instructions) for step in path.steps)
    if lanewise_work(nodes := waves.nodes()) > max(length, _LIGHT * len(path.ids)):
        return None
    frame = Frame(unit.machine.wave_size, host, most_slices=8)
    frame.wave_of = waves.graph.wave_of
    writer = _TraceWriter(frame, waves, nodes)
    writer.write()
    if next(frame.page_checks) > _MOST_RANGES:
        return None
    frame.ir.do(f"ret {integer(Exit.END)}")
    frame.ir.begin("failed")
    frame.ir.do(f"ret {integer(Exit.DEOPTIMIZE)}")
    return Trace(frame.module(WAVE), writer.stored)


def _evaluate(unit: Unit, layout: Layout, path: Path, failed: frozenset[int], host: Host) -> Waves:
    evaluator, waves = Evaluator(unit, failed, host.slice_width), Waves(unit, layout, path)
    evaluator.prepare(waves)
    # Those guards mostly fail at an edge, where workgroups can do without the trace.
    failed -= evaluator.failures.edges | evaluator.failures.loads
    assumed = Assumptions(divergent=frozenset(range(len(unit.blocks))), failed=failed)
    for (wave, index, exec), onward in zip(path.steps, _next_blocks(path), strict=True):
        block = unit.blocks[index]
        if block.exit not in _EXITS or block.is_indirect:
            raise UntraceableError
        waves.turn_to(wave)
        if exec is not None:
            waves.expect_exec(exec)
        successors = evaluator.add(block, waves, assumed)
        if successors and onward not in successors:
            raise UntraceableError
        if len(set(successors)) > 1:
            waves.expect_branch(is_taken=onward == block.target)
        waves.graph.barriers += block.exit is Exit.BARRIER
    waves.condition = None
    for access, place in waves.places.items():
        if not 0 <= place < 1 << abi.PC_WAVE_SHIFT:
            raise UntraceableError
        waves.places[access] += waves.graph.wave_of(access) << abi.PC_WAVE_SHIFT
    return waves


def _next_blocks(path: Path) -> list[int | None]:
    """For each step, the block that its wave runs next."""
    following: dict[int, int] = {}
    blocks = []
    for step in reversed(path.steps):
        blocks.append(following.get(step.wave))
        following[step.wave] = step.block
    return blocks[::-1]
