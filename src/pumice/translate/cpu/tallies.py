"""Counting a block's runs in compiled code, as `tally_block` in `native/wave/wave.c` does."""

from collections.abc import Callable
from ctypes import sizeof

from pumice.isa.instruction import EXEC
from pumice.native import abi
from pumice.native.tallies import BlockTally
from pumice.translate.cpu.frame import WAVE, Frame
from pumice.translate.flow import Block
from pumice.translate.llvm import Typed, integer


def start_tally(
    frame: Frame, block: Block, fields: tuple[str, ...]
) -> Callable[[Typed | None], None]:
    """Gives what ends it, after the block's last guard. That takes the branch's condition."""
    ir, before = frame.ir, _exec(frame)

    def count(mask: Typed) -> Typed:
        return ir.call("llvm.ctpop.i64", "i64", mask)

    def finish(branches: Typed | None) -> None:
        amounts = {"waves": integer(1, "i64"), "lanes": count(before)}
        if block.writes_exec:
            after = _exec(frame)
            diverted = count(ir.op("and", before, ir.op("xor", after, -1)))
            parts = (ir.op("icmp ne", each, 0) for each in (diverted, ir.op("and", before, after)))
            amounts["diverted"] = diverted
            amounts["splits"] = ir.cast("zext", ir.op("and", *parts), "i64")
        elif branches:
            lanes = amounts["lanes"]
            amounts["diverted"] = ir.select(branches, lanes, integer(0, "i64"))
        tallies = ir.load("ptr", frame.field("tallies"), align=8)
        for name in filter(amounts.__contains__, fields):
            counter = ir.at(
                tallies, block.index * sizeof(BlockTally) + getattr(BlockTally, name).offset
            )
            ir.store(ir.op("add", ir.load("i64", counter), amounts[name]), counter)

    return finish


def _exec(frame: Frame) -> Typed:
    """EXEC is live between all blocks, so the wave's record has it."""
    ir = frame.ir
    halves = [
        ir.cast("zext", ir.load("i32", ir.at(WAVE, abi.SCALARS_OFFSET + 4 * number)), "i64")
        for number in range(EXEC, EXEC + frame.wave_size // 32)
    ]
    return ir.op("or", halves[0], ir.op("shl", halves[1], 32)) if halves[1:] else halves[0]
