"""Global loads that are sent together, behind one test for all that is rare about them.

None of them `is_checked`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import Lane, Transfer, finish_together, within_range
from pumice.translate.cuda.thread import TRUE, Thread
from pumice.translate.llvm import Typed, integer

_WAIT = "cp.async.wait_all"
Load = tuple[Transfer, Lane]


class Copy(NamedTuple):
    """A load of 16 bytes into shared memory."""

    load: Load
    base: Typed
    displacement: int


def send(
    ir: Thread, memory: Memory, loads: Sequence[Load], copies: Sequence[Copy]
) -> list[list[Typed]]:
    """The dwords of each load. Those of the copies are there after `wait_for_copies`."""

    def plainly() -> list[Typed]:
        dwords = [dword for load in loads for dword in memory.load_plainly(*load)]
        for each in copies:
            _copy(ir, each)
        return dwords

    def carefully() -> list[Typed]:
        for each in copies:
            _copy_carefully(ir, memory, each)
        return _load_carefully(ir, memory, loads)

    both = [*loads, *(each.load for each in copies)]
    if all(transfer.is_aligned for transfer, _ in both):
        dwords = iter(ir.either_way(are_plain(ir, memory, both), plainly, carefully))
    else:
        dwords = iter(carefully())
    return [[next(dwords) for _ in range(transfer.dwords)] for transfer, _ in loads]


def are_plain(ir: Thread, memory: Memory, loads: Sequence[Load]) -> Typed:
    """Whether each is active, in range and in bounds."""
    all_are = TRUE
    for transfer, lane in loads:
        is_whole = ir.both(lane.is_active, lane.in_range(transfer)[0])
        is_inside = ir.negate(memory.leaves_bounds(transfer, lane))
        all_are = ir.both(all_are, ir.both(is_whole, is_inside))
    return all_are


def _load_carefully(ir: Thread, memory: Memory, loads: Sequence[Load]) -> list[Typed]:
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


def _copy(ir: Thread, copy: Copy, *size: Typed) -> None:
    text = f"cp.async.cg.shared.global [$0+{copy.displacement}], [$1], 16{', $2' * len(size)}"
    ir.ptx(text, [], copy.base, copy.load[1].address, *size)


def _copy_carefully(ir: Thread, memory: Memory, copy: Copy) -> None:
    transfer, lane = copy.load
    memory.check_bounds(transfer, ir.offset(transfer.site.offset), lane)
    count = ir.select(lane.is_active, lane.dwords_in_range(ir, transfer), integer(0))
    _copy(ir, copy, ir.op("shl", count, 2))


def wait_for_copies(ir: Thread) -> None:
    ir.ptx(_WAIT, [])


def read_copy(ir: Thread, base: Typed, displacement: int) -> list[Typed]:
    """Its dwords are seldom wanted, and then LLVM drops this with its wait."""
    text = f"{_WAIT};\\0Ald.shared.v4.u32 {{$0, $1, $2, $3}}, [$4+{displacement}]"
    return ir.ptx(text, ["i32"] * 4, base, how="load")
