"""Which of a region's tiles go into each `wgmma`, and when."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

from pumice.semantics.ssa import EFFECTS, Node, needed_by
from pumice.translate.cuda.matrices.fragments import Source
from pumice.translate.cuda.matrices.groups import Group
from pumice.translate.cuda.matrices.lds import Reading, Shape
from pumice.translate.cuda.matrices.sums import count_terms
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.warpgroups.panels import Panel
from pumice.translate.cuda.warpgroups.tiles import Factored, Key

WARPGROUP = 4  # warps
_FEWEST_TILES = 4  # that are worth a `wgmma`'s latency
_MOST_TERMS = 8  # of four registers each


class Strip(NamedTuple):
    """Tiles that have one A."""

    tiles: tuple[Key, ...]
    groups: tuple[Group, ...]  # one for each step along k
    a: tuple[Source | Reading, ...]
    b: Panel
    panels_of_a: tuple[Panel, ...]  # for each warpgroup, if it too is read from shared memory


class Batch(NamedTuple):
    """Products that need nothing of each other."""

    strips: tuple[Strip, ...]
    limit: Node | None  # the effect that may change their factors

    @property
    def products(self) -> set[Node]:
        return {node for strip in self.strips for node, _ in strip.tiles}


def _panels_of_a(tile: Factored) -> tuple[Panel, ...]:
    """A's fragments are for a wave's first and second eight rows in turn."""
    if not (a := tile.loaded_a):
        return ()
    rows = [tuple(x.chunks(wave) for x in a[half::2]) for wave in a[0].waves for half in (0, 1)]
    firsts, length = range(0, len(rows), 2 * WARPGROUP), 2 * WARPGROUP
    return tuple(Panel((*rows[n : n + length],), a[0].shape is Shape.COLUMNS) for n in firsts)


def _strips(tiles: Iterable[Factored]) -> Iterator[Strip]:
    alike = defaultdict(list)
    for tile in tiles:
        alike[tile.groups, tile.a, tile.b[0].shape].append(tile)
    for (groups, a, shape), row in alike.items():
        row.sort(key=lambda each: min(each.b[0].chunks(0)))
        length = max(_MOST_TERMS // count_terms(groups), _FEWEST_TILES)
        for part in (row[first : first + length] for first in range(0, len(row), length)):
            fragments = tuple(tuple(each.chunks(0) for each in tile.b) for tile in part)
            panel = Panel(fragments, shape is Shape.COLUMNS)
            yield Strip(tuple(x.key for x in part), groups, a, panel, _panels_of_a(row[0]))


def find_batches(body: Body, tiles: Sequence[Factored]) -> list[Batch]:
    """Nothing, unless every tile has a place."""
    alike, depths = defaultdict(list), dict[Node, int]()
    products = {tile.key.node for tile in tiles}
    nodes = needed_by([*body.graph.effects, *products])
    for node in nodes:
        depths[node] = max((depths[each] for each in node.args), default=0) + (node in products)
    for tile in tiles:
        alike[tile.limit, depths[tile.key.node]].append(tile)
    batches = [Batch(tuple(_strips(own)), limit) for (limit, _), own in alike.items()]
    shortest = min(len(strip.tiles) for batch in batches for strip in batch.strips)
    try:
        in_batches(nodes, batches)
    except CycleError:  # some A or sum comes too late for its B
        return []
    return batches if shortest >= _FEWEST_TILES and all(x.shares_b for x in tiles) else []


def in_batches(nodes: Sequence[Node], batches: Sequence[Batch]) -> list[Node]:
    """As nearly in their order as they can be, with each batch's products ready at once and ahead
    of its limit."""
    sorter = TopologicalSorter[Node | int]({node: node.args for node in needed_by(nodes)})
    for earlier, later in pairwise(node for node in nodes if node.op in EFFECTS):
        sorter.add(later, earlier)
    for number, batch in enumerate(batches):
        for product in batch.products:
            sorter.add(number, *product.args)
            sorter.add(product, number)
        if batch.limit:
            sorter.add(batch.limit, *batch.products)
    sorter.prepare()
    places: dict[Node | int, int] = {node: n for n, node in enumerate(nodes)}
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        found = sorter.get_ready()
        for each in found:
            if each in places:
                heapq.heappush(ready, places[each])
            else:
                sorter.done(each)
        if not found:
            ordered.append(nodes[heapq.heappop(ready)])
            sorter.done(ordered[-1])
    return ordered
