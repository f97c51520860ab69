"""The ways into and out of a loop with `wgmma`s."""

from pumice.translate.cuda.accesses.batches import wait_for_copies
from pumice.translate.cuda.matrices.exchange import Stage
from pumice.translate.cuda.matrices.traffic import publish_panels
from pumice.translate.cuda.matrices.writer import slot
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.cuda.warpgroups.plan import Plan
from pumice.translate.cuda.warpgroups.transposition import Transposition


def end_unless_whole(ir: Thread, threads: int) -> None:
    """A barrier. A `wgmma` needs all of its warps, so if a thread has failed, all end here."""
    (count,) = ir.ptx("bar.red.popc.u32 $0, 0, $1", ["i32"], TRUE, how="warp effect")
    whole, broken = ir.fresh("whole"), ir.fresh("broken")
    ir.branch(ir.op("icmp eq", count, threads), whole, broken, likely=True)
    ir.begin(broken)
    ir.do("ret void")
    ir.begin(whole)


def _transpose(ir: Thread, stage: Stage, transposition: Transposition) -> None:
    squares = [[[slot(ir, x) for x in tile] for tile in each] for each in transposition.squares]
    waves, tiles = range(len(transposition.peers)), range(len(squares[0]))
    origins = [[transposition.origin(wave, tile) for wave in waves] for tile in tiles]
    values = [[[*map(ir.get, tile)] for tile in square] for square in squares]
    names = (name for square in squares for tile in square for name in tile)
    for name, value in zip(names, stage.move_among_warps(values, origins), strict=True):
        ir.put(name, value)


def enter(ir: Thread, stage: Stage, plan: Plan) -> None:
    if plan.is_whole_loop:
        end_unless_whole(ir, plan.threads)
    if plan.transposition:
        _transpose(ir, stage, plan.transposition)


def leave(ir: Thread, stage: Stage, plan: Plan) -> None:
    if plan.has_one_barrier:
        wait_for_copies(ir)
        publish_panels(ir)
        ir.sync_block()
    if plan.transposition:
        _transpose(ir, stage, plan.transposition)
