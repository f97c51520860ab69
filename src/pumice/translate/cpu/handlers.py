"""The first tier's host code for one form of instruction."""

from typing import Any

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import ACCESSES, Exit, Node, Op, Space, Type
from pumice.semantics.values import U32, Value
from pumice.translate.cpu.analysis.addresses import AddressGraph
from pumice.translate.cpu.block import INSTRUCTION, BlockWriter
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.matrices.packing import packed_template
from pumice.translate.cpu.threaded import Handler
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import integer
from pumice.translate.requests import Host
from pumice.translate.template import Template


class _SpillGraph(AddressGraph):
    """It guards that an access's active lanes share their offset, even if that is in a VGPR."""

    def __init__(self, wave_size: int) -> None:
        super().__init__(wave_size)
        self.guard_site = 0

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op in ACCESSES:
            args = (*args[:2], self._shared(args[2], Value(self, args[0])), *args[3:])
        return super().make(op, type, *args, detail=detail)

    def _shared(self, node: Node, mask: Value) -> Node:
        if not node.varying:
            return node
        if node.op is Op.ADD:
            return self.make(Op.ADD, node.type, *(self._shared(arg, mask) for arg in node.args))
        lanes = Value(self, node)
        first = lanes.apply(Op.READ_LANE, mask.apply(Op.CTTZ).to(U32) & self.wave_size - 1)
        strays = lanes.ne(first).apply(Op.BALLOT, to=mask.node.type) & mask
        strays.eq(0).apply(Op.REQUIRE, to=Type.VOID)
        return first.node


def handler_ir(handler: Handler, host: Host) -> str:
    """`Exit run(wave, op)`. An access that may be a spill is first tried as one."""
    wave_size, meaning = handler.machine.wave_size, packed_template(*handler)
    frame = Frame(wave_size, host)
    if not handler.machine.hook and _may_be_spill(meaning.if_likely):
        spill = Evaluation(_SpillGraph(wave_size), wave_size)
        if meaning.hint:
            spill.graph.make(Op.REQUIRE, Type.VOID, spill.replay(meaning.hint)[-1])
        _write(frame, spill, meaning.if_likely, on_failure="general")
        frame.ir.begin("general")
    _write(frame, Evaluation(Graph(), wave_size), meaning, on_failure="unsupported")
    if Op.REQUIRE in meaning.ops or handler.machine.hook:
        frame.ir.begin("unsupported")
        frame.ir.do(f"ret {integer(Exit.UNSUPPORTED)}")
    return frame.module(WAVE, INSTRUCTION)


def _may_be_spill(meaning: Template) -> bool:
    accesses = [node for node in meaning.nodes if node.op in ACCESSES]
    return bool(accesses) and all(
        node.op is not Op.ATOMIC and node.detail.space is Space.PRIVATE and node.detail.size >= 4
        for node in accesses
    )


def _write(frame: Frame, evaluation: Evaluation, meaning: Template, on_failure: str) -> None:
    evaluation.run(meaning)
    evaluation.commit_all()
    writer = BlockWriter(frame, evaluation, lambda guard_site: on_failure)
    writer.write()
    ir, exit = frame.ir, integer(meaning.exit)
    if condition := writer.condition():
        exit = ir.select(condition, exit, integer(Exit.NEXT))
    ir.do(f"ret {exit}")
