"""Narrow global stores that together fill whole sectors of NVIDIA's cache.

A lane's results of a product lie along a row, and its neighbour has the next row. So each store
touches many sectors of 32 bytes, and each of those is a request of its own. Which stores belong
together is a guess, and the warp tests it before it makes them as one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import NamedTuple

from pumice.semantics.ssa import Node, Op, Space
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.batches import are_plain
from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import Lane, Transfer
from pumice.translate.cuda.graph import Fence
from pumice.translate.cuda.matrices.banks import CHUNK
from pumice.translate.cuda.matrices.exchange import LARGEST_STAGE, Exchange, Stage
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.tables import Table, at
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed, integer

_SECTOR = 32


class Sectors(NamedTuple):
    """Each lane's stores go to one sector."""

    stores: list[Node]
    offsets: list[int]  # of each store from a lane's first
    places: Table  # of each lane's first store, if the sectors lay side by side

    def leader(self, sector: int) -> int:
        """The lane whose first store lies at its start."""
        return self.places.index(_SECTOR * sector)


def _as_sectors(stores: list[Node], addresses: Sequence[Table]) -> Sectors | None:
    size, firsts = stores[0].detail.size, addresses[0]
    offsets = [each[0] - firsts[0] for each in addresses]
    if any(
        each != tuple(x + n for x in firsts) for each, n in zip(addresses, offsets, strict=True)
    ):
        return None
    filled = defaultdict[int, list[int]](list)
    for first in firsts:
        filled[first // _SECTOR] += (first % _SECTOR + each for each in offsets)
    if min(offsets) or any(sorted(x) != [*range(0, _SECTOR, size)] for x in filled.values()):
        return None
    numbers = sorted(filled)
    places = tuple(_SECTOR * numbers.index(x // _SECTOR) + x % _SECTOR for x in firsts)
    if _SECTOR * len(numbers) % (CHUNK * WARP):
        return None
    return Sectors(stores, offsets, places)


def find_sectors(
    body: Body,
    memory: Memory,
    fences: Mapping[Node, Fence | None],
    guesses: Callable[[], Mapping[Node, Table]],
    waves: int,
) -> Iterator[Sectors]:
    def narrow_size(node: Node) -> int:
        if node.op is not Op.STORE or node.detail.space is not Space.GLOBAL or node.detail.scalar:
            return 0
        transfer = Transfer.of(body.graph, node)
        is_plain = not transfer.site.is_scoped and not memory.is_checked(transfer)
        return transfer.access.size * (is_plain and transfer.access.size in (1, 2, 4, 8))

    effects = (node for node in body.graph.effects if node.op is not Op.REQUIRE)
    for size, alike in groupby(effects, narrow_size):
        stores, lanes = list(alike) if size else [], range(body.wave_size)
        while stores and (first := guesses().get(stores[0].args[1])):
            sharing = sum(at(first, n) // _SECTOR == first[0] // _SECTOR for n in lanes)
            count = max(_SECTOR // size // sharing, 1)
            own, stores = stores[:count], stores[count:]
            tables = [guesses().get(each.args[1]) for each in own]
            fits = size * count * body.wave_size * waves <= LARGEST_STAGE
            is_unordered = all(fences.get(each) in (None, Fence.LOCKSTEP) for each in own[1:])
            addresses = [tuple(at(each, n) for n in lanes) for each in tables if each]
            is_possible = fits and is_unordered and len(addresses) == len(own)
            if is_possible and (found := _as_sectors(own, addresses)):
                yield found


def store_sectors(
    ir: Thread,
    memory: Memory,
    stage: Stage,
    exchange: Exchange,
    sectors: Sectors,
    stores: Sequence[tuple[Transfer, list[Lane]]],
    singly: Callable[[], Sequence[Typed]],
) -> None:
    size = stores[0][0].access.size
    firsts = [lane.address for lane in stores[0][1]]
    lows = [ir.dwords(each)[0] for each in firsts]
    high = ir.from_thread(ir.dwords(firsts[0])[1], integer(0))  # a guess too
    halves = [sectors.places[WARP * half : WARP * half + WARP] for half in ir.halves]

    def starts(numbers: Sequence[Sequence[int]]) -> list[Typed]:
        wanted = tuple(tuple(map(sectors.leader, each)) for each in numbers)
        return [ir.pair(low, high) for low in exchange.move(lows, wanted)]

    def plus(start: Typed, offsets: Sequence[int]) -> Typed:
        return ir.op("add", start, ir.cast("zext", exchange.table(offsets), "i64"))

    pieces = [
        (tuple(place + offset for place in places), lane.data[: transfer.dwords])
        for (transfer, lanes), offset in zip(stores, sectors.offsets, strict=True)
        for lane, places in zip(lanes, halves, strict=True)
    ]
    as_chunks, addresses = stage.as_chunks(pieces, size), []
    for first in range(0, size * len(pieces) * WARP, CHUNK * WARP):
        chunks = range(first, first + CHUNK * WARP, CHUNK)
        (start,) = starts([[each // _SECTOR for each in chunks]])
        addresses.append(plus(start, [each % _SECTOR for each in chunks]))

    def together() -> list[Typed]:
        for address, chunk in zip(addresses, as_chunks(), strict=True):
            ir.ptx("st.global.v4.u32 [$0], {$1, $2, $3, $4}", [], address, *chunk)
        return []

    tests = [are_plain(ir, memory, [(each, lane) for each, lanes in stores for lane in lanes])]
    own_starts = starts([[place // _SECTOR for place in places] for places in halves])
    for half, (start, places) in enumerate(zip(own_starts, halves, strict=True)):
        tests.append(ir.op("icmp eq", ir.op("and", start, _SECTOR - 1), 0))
        tests.append(ir.op("icmp eq", firsts[half], plus(start, [x % _SECTOR for x in places])))
        for (_, lanes), offset in zip(stores, sectors.offsets, strict=True):
            tests.append(ir.op("icmp eq", lanes[half].address, ir.op("add", firsts[half], offset)))
    is_right = ir.negate(ir.in_any_thread(ir.negate(reduce(ir.both, tests))))
    ir.either_way(is_right, together, singly)
