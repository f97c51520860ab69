"""Checked accesses as calls, in a kernel that has too many to compile each in place."""

from collections import Counter
from collections.abc import Iterable, Sequence

from pumice.semantics.ssa import ACCESSES, Space
from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import Lane, Transfer
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.traits import Traits
from pumice.translate.llvm import Typed

# A call waits for its load, so a kernel with no more than this many keeps them in place.
_MOST_IN_PLACE = {Space.GLOBAL: 96, Space.FLAT: 32, Space.PRIVATE: 256}
_WIDEST_ZEROS = 4


def crowded_spaces(memory: Memory, bodies: Iterable[Body]) -> set[Space]:
    counts = Counter(
        node.detail.space
        for body in bodies
        for node in body.graph.effects
        if node.op in ACCESSES and memory.is_checked(Transfer.of(body.graph, node))
    )
    return {space for space, count in counts.items() if count > _MOST_IN_PLACE[space]}


class Routines:
    """`spaces` are those whose checked accesses are calls."""

    def __init__(self, ir: Thread, memory: Memory, spaces: set[Space]) -> None:
        self._ir = ir
        self.memory = memory
        self._spaces = spaces

    def access(self, transfer: Transfer, lanes: Sequence[Lane]) -> list[list[Typed]]:
        ir, memory = self._ir, self.memory
        offset = ir.offset(transfer.site.offset)
        if transfer.access.space not in self._spaces or not memory.is_checked(transfer):
            return memory.access(transfer, offset, lanes)
        site, zeros = transfer.site.anywhere(), min(transfer.traits.zeros, _WIDEST_ZEROS)
        kind = Transfer(transfer.op, transfer.access, site, Traits(zeros))
        scratch = [] if kind.access.space is Space.GLOBAL else memory.scratch

        def write(ir: Thread, offset: Typed, lds_size: Typed, *rest: Typed) -> list[Typed]:
            values, own = iter(rest[len(scratch) :]), []
            for lane in lanes:
                is_active, address, *data = (next(values) for _ in range(2 + len(lane.data)))
                own.append(Lane(lane.half, is_active, address, address, data))
            there = memory.elsewhere(ir, lds_size, list(rest[: len(scratch)]))
            return [each for results in there.access(kind, offset, own) for each in results]

        args = [offset, memory.lds_size, *scratch]
        for lane in lanes:
            args += [lane.is_active, lane.address, *lane.data]
        results = ["i32"] * (len(lanes) * kind.dwords_read)
        dwords = iter(ir.call_routine((kind, len(lanes), len(args)), write, results, *args))
        return [[next(dwords) for _ in range(kind.dwords_read)] for _ in lanes]
