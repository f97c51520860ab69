"""A second buffer for the LDS, which a loop fills from global memory while it reads the first.

AMD's kernels load the next tile into registers, wait at a barrier, and then store it. If those
stores replace all that is read later, the tile can go straight to other shared memory, and that
becomes the LDS at the barrier.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from pumice.semantics.ssa import Node, Op, Space
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.handoffs import is_barrier
from pumice.translate.cuda.accesses.memory import Memory
from pumice.translate.cuda.accesses.moves import Transfer
from pumice.translate.cuda.matrices.banks import CHUNK
from pumice.translate.cuda.matrices.lds import Lds, is_lds_access
from pumice.translate.cuda.matrices.stores import Piece, Run
from pumice.translate.cuda.occupancy import HOPPER
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.program import Program, Region
from pumice.translate.dataflow import predecessors, reach

_LARGEST = 40 << 10  # so that two and a stage fit in any chip's shared memory; Hopper has more


class Refill(NamedTuple):
    """A region's."""

    barrier: Node  # at which the buffers change places
    run: Run
    copies: dict[Node, list[Piece]]  # for a global load, where each half of the wave stores it


def find_refills(
    program: Program,
    bodies: Mapping[Region, Body],
    runs: Mapping[Region, Sequence[Run]],
    lds: Lds,
    memory: Memory,
    apart: Set[Region],
    chip: int,
) -> dict[Region, Refill]:
    """Waves may differ in how often they run the regions that are `apart`."""
    if not lds.is_movable or (lds.size > _LARGEST and chip != HOPPER):
        return {}
    if any(any(map(is_barrier, bodies[region].graph.effects)) for region in apart):
        return {}
    before = predecessors({region: body.successors for region, body in bodies.items()})

    def dwords(op: Op, regions: Iterable[Region]) -> set[int]:
        effects = (node for region in regions for node in bodies[region].graph.effects)
        return lds.dwords(x for x in effects if is_lds_access(x) and x.op in (op, Op.ATOMIC))

    refills = {}
    for region in filter(program.may_repeat, bodies):
        if runs[region] and (refill := _refill(bodies[region], runs[region][-1], memory)):
            written = dwords(Op.STORE, reach([region], before.__getitem__))
            read = dwords(Op.LOAD, reach([region], lambda each: bodies[each].successors))
            if written & read <= lds.dwords(refill.run.stores):
                refills[region] = refill
    return refills


def _refill(body: Body, run: Run, memory: Memory) -> Refill | None:
    """A load may take until the barrier, since the region changes nothing in global memory."""
    earlier = body.graph.effects[: body.graph.effects.index(run.stores[0])]
    barrier = next((x for x in reversed(earlier) if is_barrier(x) or is_lds_access(x)), None)
    writes = (each for each in earlier if each.op in (Op.STORE, Op.ATOMIC))
    if not barrier or not is_barrier(barrier) or not all(map(is_lds_access, writes)):
        return None
    used = {arg for node in body.nodes() if node not in run.stores for arg in node.args}
    wanted = {part.args[0] for part in used if part.op is Op.PART}
    copies = {}
    for load in (x for x in earlier[: earlier.index(barrier)] if x not in wanted):
        if _is_chunk(body, load, memory) and (pieces := _pieces_of(body, load, run)):
            copies[load] = pieces
    return Refill(barrier, run, copies) if copies else None


def _is_chunk(body: Body, node: Node, memory: Memory) -> bool:
    if node.op is not Op.LOAD or node.detail.space is not Space.GLOBAL or not node.varying:
        return False
    transfer = Transfer.of(body.graph, node)
    is_plain = not transfer.site.may_change and not memory.is_checked(transfer)
    return is_plain and transfer.is_aligned and transfer.access.size == CHUNK


def _pieces_of(body: Body, load: Node, run: Run) -> list[Piece]:
    """None, unless the run stores its dwords once, as they are."""

    def is_part(node: Node) -> bool:
        return node.op is Op.PART and node.args[0] is load

    pieces = [each for each in run.pieces if any(is_part(node) for node, _ in each.dwords)]
    pieces.sort(key=lambda each: each.dwords[0][1])
    found = [[(is_part(node) and (node.detail, half)) for node, half in x.dwords] for x in pieces]
    halves = range(body.wave_size // WARP)
    return pieces if found == [[(n, half) for n in range(CHUNK // 4)] for half in halves] else []
