"""The first tier's host code for one form of instruction."""

from pumice.semantics.graph import Graph
from pumice.semantics.ssa import Exit, Op
from pumice.translate.cpu.block import INSTRUCTION, BlockWriter
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.cpu.matrices.packing import packed_template
from pumice.translate.cpu.threaded import Handler
from pumice.translate.evaluation import Evaluation
from pumice.translate.llvm import integer
from pumice.translate.requests import Host


def handler_ir(handler: Handler, host: Host) -> str:
    """`Exit run(wave, op)`"""
    wave_size, meaning = handler.machine.wave_size, packed_template(*handler)
    evaluation = Evaluation(Graph(), wave_size)
    evaluation.run(meaning)
    evaluation.commit_all()
    frame = Frame(wave_size, host)
    writer = BlockWriter(frame, evaluation, lambda guard_site: "unsupported")
    writer.write()
    ir, exit = frame.ir, integer(meaning.exit)
    if condition := writer.condition():
        exit = ir.select(condition, exit, integer(Exit.NEXT))
    ir.do(f"ret {exit}")
    if Op.REQUIRE in meaning.ops or handler.machine.hook:
        ir.begin("unsupported")
        ir.do(f"ret {integer(Exit.UNSUPPORTED)}")
    return frame.module(WAVE, INSTRUCTION)
