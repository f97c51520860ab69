"""Global loads that are sent together, behind one test for all that is rare about them.

None of them `is_checked`.
"""

from collections.abc import Sequence

from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import Lane, Transfer, finish_together, within_range
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.llvm import Typed, integer

Load = tuple[Transfer, Lane]


def load_together(ir: Thread, memory: Memory, loads: Sequence[Load]) -> list[list[Typed]]:
    """The dwords of each."""

    def plainly() -> list[Typed]:
        return [dword for load in loads for dword in memory.load_plainly(*load)]

    if loads and all(transfer.is_aligned for transfer, _ in loads):
        are_plain = _are_plain(ir, memory, loads)
        dwords = iter(ir.either_way(are_plain, plainly, lambda: _carefully(ir, memory, loads)))
    else:
        dwords = iter(_carefully(ir, memory, loads))
    return [[next(dwords) for _ in range(transfer.dwords)] for transfer, _ in loads]


def _are_plain(ir: Thread, memory: Memory, loads: Sequence[Load]) -> Typed:
    are_plain = TRUE
    for transfer, lane in loads:
        is_whole = ir.both(lane.is_active, lane.in_range(transfer)[0])
        is_inside = ir.negate(memory.leaves_bounds(transfer, lane))
        are_plain = ir.both(are_plain, ir.both(is_whole, is_inside))
    return are_plain


def _carefully(ir: Thread, memory: Memory, loads: Sequence[Load]) -> list[Typed]:
    """It waits for the loads only where one reaches the end of its buffer."""
    results = finish_together(ir, [memory.start_load(*load) for load in loads])

    def cut_short() -> list[Typed]:
        return [
            ir.pin(within_range(ir, *load, n, dword))
            for load, dwords in zip(loads, results, strict=True)
            for n, dword in enumerate(dwords)
        ]

    ends = (x for each, lane in loads if each.is_aligned for x in lane.in_range(each)[1:2])
    return ir.only_if(ir.either(*ends), cut_short, [x for each in results for x in each], True)


def copy_together(ir: Thread, memory: Memory, copies: Sequence[tuple[Load, Typed, int]]) -> None:
    """Loads of 16 bytes, each to a base and a displacement in shared memory. They are there after
    `wait_for_copies`."""

    def copy(lane: Lane, base: Typed, displacement: int, *size: Typed) -> None:
        text = f"cp.async.cg.shared.global [$0+{displacement}], [$1], 16{', $2' * len(size)}"
        ir.ptx(text, [], base, lane.address, *size)

    def plainly() -> list[Typed]:
        for (_, lane), base, displacement in copies:
            copy(lane, base, displacement)
        return []

    def carefully() -> list[Typed]:
        for (transfer, lane), base, displacement in copies:
            memory.check_bounds(transfer, ir.offset(transfer.site.offset), lane)
            count = ir.select(lane.is_active, lane.dwords_in_range(ir, transfer), integer(0))
            copy(lane, base, displacement, ir.op("shl", count, 2))
        return []

    if copies:
        ir.either_way(_are_plain(ir, memory, [load for load, *_ in copies]), plainly, carefully)


def wait_for_copies(ir: Thread) -> None:
    ir.ptx("cp.async.wait_all", [])
