"""The products of one region that add to the same accumulators, and the groups of each."""

from collections.abc import Mapping
from typing import NamedTuple

from pumice.semantics.ssa import Node, Op
from pumice.translate.cuda.matrices.fragments import Sources
from pumice.translate.cuda.matrices.groups import (
    Chain,
    Groups,
    careful_groups,
    long_sum,
    quick_groups,
)
from pumice.translate.cuda.matrices.lds import is_lds_access
from pumice.translate.cuda.matrices.tiling import source_of

_HIDING_SUM = 8  # times a `long_sum`


def is_from_zero(product: Node) -> bool:
    return all(each.constant == 0 for each in product.args[: product.detail.results])


class Count(NamedTuple):
    """Of the products in a region's sums, which need more care until those are long."""

    register: int  # one of an accumulator's
    step: int
    long: int
    rounds_to_hide: int  # so many make the error of the first ones count for nothing; or zero


def _find_homes(sources: Sources, firsts: Mapping[Node, Node]) -> dict[Node, Node]:
    """For a chain's first product, the accumulator's register that it goes on from."""
    homes: dict[Node, Node] = {}
    for first in dict.fromkeys(firsts.values()):
        start = sources.sum_behind(first.args[0])
        if start and start.op is Op.ELEMENT:
            start = homes.get(firsts[start.args[0]])
        if start:
            homes[first] = start
    return homes


class Chains:
    """They are `quick` in a kernel that multiplies in a loop."""

    def __init__(self, sources: Sources, are_quick: bool) -> None:
        self._are_quick = are_quick
        firsts: dict[Node, Node] = {}
        ends: dict[Node | None, int] = {None: 0}  # how many products the chain has after each
        for node in sources.products:
            earlier = source_of(node.args[: node.detail.results])
            firsts[node] = firsts[earlier] if earlier else node
            ends[node] = ends[earlier] + len(node.detail.product.steps)
        lengths = {first: ends[node] for node, first in firsts.items()}
        homes = _find_homes(sources, firsts)
        self.of: dict[Node, Chain] = {}
        for node, first in firsts.items():
            before = ends[node] - len(node.detail.product.steps)
            self.of[node] = Chain(before, lengths[first], is_from_zero(first), first in homes)
        writes = (x for x in sources.body.graph.effects if x.op in (Op.STORE, Op.ATOMIC))
        hiding = _HIDING_SUM * all(map(is_lds_access, writes))  # or the short sums may be seen
        counts = (
            Count(home.args[0].detail, step, long, hiding * long // step)
            for first, home in homes.items()
            for step, long in [(lengths[first], long_sum(first.detail.product))]
            if self.groups(first, True) != self.groups(first, False)
        )
        self.count = min(counts, default=None)

    def groups(self, node: Node, may_be_short: bool) -> Groups:
        if self._are_quick:
            return quick_groups(node.detail.product, self.of[node], may_be_short)
        return careful_groups(node.detail.product)
