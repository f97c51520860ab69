"""Running ahead of a lane loop that stores, to fetch what it will load.

Its rounds are so long that the processor would meet one lane's cache misses at a time.
"""

from pumice.semantics.ssa import Node
from pumice.translate.cpu.analysis.lane_loops import LaneLoop
from pumice.translate.cpu.frame import WAVE
from pumice.translate.cpu.lanes.values import Access, Values
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.prefetch import prefetch_later_rows, prefetch_line
from pumice.translate.llvm import Function, Typed, integer

_ROUNDS = 16  # of each lane


def _prefetch(ir: Function, address: Typed) -> None:
    prefetch_line(ir, ir.cast("inttoptr", address, "ptr"), writes=False)


def run_ahead(ir: Function, loop: LaneLoop, uniform: Values, active: Typed, load: Access) -> None:
    """First each lane's first loads, then its gathers, whose values are left junk, and then the
    rows of the waves to come."""
    addresses = {node: loop.accesses[node][1] for node in loop.loads}
    gathers = [x for x in addresses if not loop.sources([addresses[x]]).isdisjoint(addresses)]
    needed = loop.sources([loop.goes_on, *map(addresses.__getitem__, gathers)])
    carried = [node for node in loop.carried if node in needed]

    def unless_gather(node: Node, is_made: Typed, address: Typed) -> Typed:
        if node in gathers:
            return load_lane(ir, WAVE, node.detail.size)
        return load(node, is_made, address)

    def starts(lane: Typed) -> dict[Node, Typed]:
        values = uniform.for_lane(lane)
        values = values.for_round(values.firsts())
        return {node: values(addresses[node]) for node in addresses if node not in gathers}

    def start_lane(rest: Typed) -> tuple[Typed, list[Typed]]:
        for address in starts(ir.lowest_bit(rest)).values():
            _prefetch(ir, address)
        return _next_lane(ir, rest)

    def walk_lane(rest: Typed) -> tuple[Typed, list[Typed]]:
        def one_round(left: Typed, *old: Typed) -> tuple[Typed, list[Typed]]:
            values = of_lane.for_round(dict(zip(carried, old, strict=True)))
            for node in gathers:
                _prefetch(ir, values(addresses[node]))
            goes_on = ir.op("and", values(loop.goes_on), ir.op("icmp ne", left, 1))
            return goes_on, [ir.op("add", left, -1), *(values(loop.carried[x]) for x in carried)]

        of_lane = uniform.for_lane(ir.lowest_bit(rest), unless_gather)
        ir.do_while(one_round, integer(_ROUNDS), *map(of_lane.firsts().__getitem__, carried))
        return _next_lane(ir, rest)

    if gathers:
        ir.do_while(start_lane, active)
        ir.do_while(walk_lane, active)
        lowest, highest = starts(ir.lowest_bit(active)), starts(ir.highest_bit(active))
        for node, first in lowest.items():
            prefetch_later_rows(ir, first, highest[node])


def _next_lane(ir: Function, rest: Typed) -> tuple[Typed, list[Typed]]:
    rest = ir.op("and", rest, ir.op("add", rest, -1))
    return ir.op("icmp ne", rest, 0), [rest]
