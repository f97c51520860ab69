"""The tiles whose B a `wgmma` can read from the LDS."""

from typing import NamedTuple

from pumice.semantics.ssa import Node
from pumice.translate.cuda.matrices.fragments import Source, Sources
from pumice.translate.cuda.matrices.groups import Group, Groups
from pumice.translate.cuda.matrices.lds import Reading, Shape
from pumice.translate.cuda.matrices.sums import is_plain
from pumice.translate.cuda.matrices.tiling import QUAD, Places


class Key(NamedTuple):
    """A tile of a product."""

    node: Node
    sums: tuple[Places, ...]


class Factored(NamedTuple):
    """A tile, with four fragments of A and two of B for each of its groups."""

    key: Key
    groups: tuple[Group, ...]
    a: tuple[Source | Reading, ...]
    b: tuple[Reading, ...]
    loaded_a: tuple[Reading, ...]  # if it comes as B does
    limit: Node | None  # of B's loads

    @property
    def shares_b(self) -> bool:
        return all(each.chunks(wave) == each.chunks(0) for each in self.b for wave in each.waves)


def _as_matrices(
    sources: Sources, factors: list[Source], limit: Node | None
) -> tuple[Reading, ...]:
    """Nothing, unless `ldmatrix` loads them all in one way, and up to that limit."""
    loaded = (each for each in factors if each.load and sources.limits[each.load] is limit)
    readings = tuple(each.reading for each in loaded if each.reading)
    is_one_way = {each.shape for each in readings} in ({Shape.ROWS}, {Shape.COLUMNS})
    return readings if is_one_way and len(readings) == len(factors) else ()


def tiles_of(sources: Sources, node: Node, groups: Groups) -> list[Factored]:
    """All of a product's, or none."""
    if node.detail.types[0] not in ("f16", "bf16") or not all(map(is_plain, groups)):
        return []
    found = []
    for tile in node.detail.tiles(groups):
        if any(len(step.b) != 2 or len(step.quads) != QUAD for step in tile.steps):
            return []
        a = [sources.use(node.args, places) for step in tile.steps for places in step.a]
        b = [sources.use(node.args, places) for step in tile.steps for places in step.b]
        limit = sources.limits[b[0].load] if b[0].load else None
        key, own = Key(node, tuple(tile.sums)), tuple(step.group for step in tile.steps)
        loaded_b, loaded_a = (_as_matrices(sources, each, limit) for each in (b, a))
        found.append(Factored(key, own, tuple(a), loaded_b, loaded_a, limit))
    return found if all(each.b and each.limit is found[0].limit for each in found) else []
