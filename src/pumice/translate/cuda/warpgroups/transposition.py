"""Waves that have different Bs exchange some of their tiles for the length of a loop.

Take a few waves with the same As and different Bs, and as many tiles of each with the same B. That
is a square of tiles. Once it is transposed, each wave has one of the As, and all of the Bs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from pumice.semantics.ssa import Node
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.matrices.fragments import Fragment, Kept, Source, Sources, Way
from pumice.translate.cuda.matrices.lds import Reading
from pumice.translate.cuda.warpgroups.tiles import Factored

_Sums = tuple[Kept, ...]  # of a tile


class Transposition(NamedTuple):
    """It is its own inverse."""

    peers: list[tuple[int, ...]]  # for each wave, those of its squares
    squares: list[list[_Sums]]

    def origin(self, wave: int, tile: int) -> tuple[int, int]:
        """The wave and the tile of the same square from which one comes."""
        return self.peers[wave][tile], self.peers[wave].index(wave)


def _chains(sources: Sources, tiles: Sequence[Factored]) -> Mapping[_Sums, list[Factored]]:
    """What is added to each tile's sums in a round. Nothing, if they have any other use."""
    chains, starts = defaultdict(list), dict[tuple[Fragment, ...], _Sums]()
    results = {each.nodes[0].args[0]: each.nodes for each in sources.accumulators}
    for tile in tiles:
        node, places = tile.key
        sums = [sources.use(node.args, each) for each in places]
        kept = tuple(each.kept for each in sums if each.way is Way.KEPT)
        start = kept or starts.pop(tuple(each.fragment for each in sums), ())
        if len(start) != len(sums) or kept in chains:
            return {}
        chains[start].append(tile)
        starts[tuple(Fragment.of(results[node], each) for each in places)] = start
    nodes: set[Node] = {node for each in sources.accumulators for node in each.nodes}
    nodes |= {arg for tile in tiles for arg in tile.key.node.args[: tile.key.node.detail.results]}

    def has_sums(source: Source) -> bool:
        return not nodes.isdisjoint(source.fragment.nodes)

    exports = {kept: each.fragment for kept, each in sources.exports.items() if has_sums(each)}
    ends = dict(zip(chain(*starts.values()), chain(*starts), strict=True))
    is_used = any(has_sums(arg) for each in sources.used for arg in each.args)
    return chains if exports == ends and not is_used and nodes.isdisjoint(sources.needed()) else {}


def _peers(b: Reading) -> list[tuple[int, ...]]:
    by_b = defaultdict(list)
    for wave in b.waves:
        by_b[b.chunks(wave)].append(wave)
    peers = {wave: each for each in zip(*by_b.values(), strict=False) for wave in each}
    return [peers[wave] for wave in b.waves] if len(peers) == len(b.waves) else []


def _transposed(
    transposition: Transposition, readings: Sequence[Sequence[Reading]], tile: int
) -> tuple[Reading, ...]:
    """Of one tile's fragments, from those of all in its square."""
    origins = [transposition.origin(wave, tile) for wave in range(len(transposition.peers))]
    tables = (
        (alike[n].addresses[WARP * wave : WARP * wave + WARP] for wave, n in origins)
        for alike in zip(*readings, strict=True)
    )
    pairs = zip(readings[0], tables, strict=True)
    return tuple(each._replace(addresses=tuple(chain(*table))) for each, table in pairs)


def transpose(
    sources: Sources, tiles: Sequence[Factored]
) -> tuple[Transposition, list[Factored]] | None:
    """With the factors that the tiles then have. They must be all of the region's."""
    if not (chains := _chains(sources, tiles)) or not (peers := _peers(tiles[0].b[0])):
        return None
    if not all(tile.loaded_a for tile in tiles):
        return None
    columns, size = defaultdict(list), len(peers[0])
    for sums in sorted(chains, key=lambda each: chains[each][0].loaded_a[0].addresses):
        kinds = ((x.groups, x.b, x.limit, x.loaded_a[0].shape) for x in chains[sums])
        columns[tuple(kinds)].append(sums)
    if any(len(each) % size for each in columns.values()):
        return None
    squares = [x[n : n + size] for x in columns.values() for n in range(0, len(x), size)]
    transposition, moved = Transposition(peers, squares), []
    for square in squares:
        for alike in zip(*map(chains.__getitem__, square), strict=True):
            for n, tile in enumerate(alike):
                both = [each.loaded_a for each in alike], [each.b for each in alike]
                new_a, new_b = (_transposed(transposition, each, n) for each in both)
                moved.append(tile._replace(a=new_a, loaded_a=new_a, b=new_b))
    return transposition, moved
