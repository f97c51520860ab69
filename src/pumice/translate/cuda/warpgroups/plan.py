"""Which of a kernel's loops use `wgmma`."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from pumice.semantics.ssa import ACCESSES, Node, Op
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.handoffs import is_barrier
from pumice.translate.cuda.matrices.banks import CHUNK, WIDEST_SWIZZLE
from pumice.translate.cuda.matrices.chains import Chains
from pumice.translate.cuda.matrices.exchange import LARGEST_STAGE
from pumice.translate.cuda.matrices.forks import Forks
from pumice.translate.cuda.matrices.fragments import Sources
from pumice.translate.cuda.matrices.lds import Lds, is_lds_access
from pumice.translate.cuda.occupancy import shared_for_each
from pumice.translate.cuda.program import Program, Region
from pumice.translate.cuda.warpgroups.panels import Panel, Place, are_apart, place
from pumice.translate.cuda.warpgroups.strips import WARPGROUP, Batch, find_batches
from pumice.translate.cuda.warpgroups.tiles import tiles_of
from pumice.translate.cuda.warpgroups.transposition import Transposition, transpose
from pumice.translate.dataflow import predecessors, reach

_WAVES = range(WARPGROUP, 5 * WARPGROUP, WARPGROUP)  # more would leave too few registers


@dataclass
class Plan:
    """For all the products of a region, once their sums are long."""

    batches: list[Batch]
    transposition: Transposition | None
    threads: int
    is_whole_loop: bool
    differing: Container[Node]  # between waves
    idle_fences: Container[Node] = ()  # which order nothing in global memory
    has_one_barrier: bool = False  # since its refill does without
    places: Mapping[Panel, Place] = field(default_factory=dict)

    @property
    def panels(self) -> list[Panel]:
        strips = [strip for batch in self.batches for strip in batch.strips]
        return [panel for strip in strips for panel in (strip.b, *strip.panels_of_a)]

    @property
    def stage_size(self) -> int:
        peers = self.transposition.peers[0] if self.transposition else ()
        return max(LARGEST_STAGE, CHUNK * self.threads * len(peers))


def _plan(
    region: Region, sources: Sources, chains: Chains, forks: Forks, taken: Sequence[Panel]
) -> Plan | None:
    of_each = [tiles_of(sources, x, chains.groups(x, may_be_short=False)) for x in sources.products]
    tiles, transposition = [tile for each in of_each for tile in each], None
    is_whole_loop = region in sources.body.successors
    if not tiles or not all(of_each) or region in forks.after:
        return None
    if not all(each.shares_b for each in tiles):
        if not is_whole_loop or not (found := transpose(sources, tiles)):
            return None
        transposition, tiles = found
    for own in tiles, [each._replace(loaded_a=()) for each in tiles]:
        batches, threads = find_batches(sources.body, own), WARP * sources.lds.waves
        plan = Plan(batches, transposition, threads, is_whole_loop, forks.differing)
        if batches and are_apart([*taken, *plan.panels]):
            return plan
    return None


def _idle_fences(region: Region, regions: Mapping[Region, Sources]) -> set[Node]:
    """Those at its start, if global memory has had only plain loads so far."""
    before = predecessors({each: own.body.successors for each, own in regions.items()})
    for graph in (regions[each].body.graph for each in reach([region], before.__getitem__)):
        for node in (x for x in graph.effects if x.op in ACCESSES and not is_lds_access(x)):
            if node.op is not Op.LOAD or graph.sites[node].may_change:
                return set()
    firsts = takewhile(lambda node: not is_lds_access(node), regions[region].body.graph.effects)
    return {node for node in firsts if node.op is Op.FENCE}


def _needs_one_barrier(sources: Sources) -> bool:
    """Say that a barrier comes before all work on the LDS, and only the refill follows that work.
    Then a third buffer is one that no wave reads any more."""
    refill, effects = sources.refill, sources.body.graph.effects
    if not refill:
        return False
    first = next(node for node in effects if is_barrier(node) or is_lds_access(node))
    rest = (node for node in effects[effects.index(refill.barrier) :] if node.op in ACCESSES)
    return is_barrier(first) and first is not refill.barrier and {*rest} <= {*refill.run.stores}


def find_plans(
    program: Program,
    regions: Mapping[Region, Sources],
    chains: Mapping[Region, Chains],
    lds: Lds,
    forks: Forks,
) -> dict[Region, Plan]:
    """It moves their panels in the LDS."""
    loops = {region: own for region, own in regions.items() if program.may_repeat(region)}
    plans, panels = {}, list[Panel]()
    for region, own in loops.items() if lds.is_movable and lds.waves in _WAVES else ():
        if plan := _plan(region, own, chains[region], forks, panels):
            plans[region] = plan
            panels += plan.panels
    if not plans:
        return {}
    stores = [piece for own in loops.values() for run in own.runs for piece in run.pieces]
    places = place(panels, lds.size, stores)
    moves = {a: b for panel, at in places.items() for a, b in at.of_chunks(panel).items()}
    extent = (max(moves.values()) + WIDEST_SWIZZLE) & -WIDEST_SWIZZLE
    stage = max(each.stage_size for each in plans.values())
    if 2 * extent + stage > shared_for_each(1):
        return {}
    padded = {chunk for panel, at in places.items() if at.in_row == 1 for chunk in panel.chunks}
    lds.fix(moves, padded, extent)
    has_room = 3 * extent + stage <= shared_for_each(2 if lds.waves == WARPGROUP else 1)
    for region, plan in plans.items():
        plan.places, plan.idle_fences = places, _idle_fences(region, regions)
        plan.has_one_barrier = has_room and plan.is_whole_loop and _needs_one_barrier(loops[region])
    return plans
