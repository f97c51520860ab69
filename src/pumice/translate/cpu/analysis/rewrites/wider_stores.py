"""Stores to LDS that continue each other in every lane, made as one.

Where each thread has a row of items, lanes lie too far apart for a vector store. They are then
moved one by one, which takes as long for 16 bytes as for four.
"""

from itertools import pairwise
from typing import NamedTuple

from pumice.semantics.ssa import ONES, Access, Node, Op, Space, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.ramps import (
    RampGraph,
    constant_strides,
    lane_offsets,
    split_constant,
)

_SIZES = 4, 8  # of which two become one


class Store(NamedTuple):
    access: Access
    mask: Node
    address: Node
    dwords: list[Node]


class WiderStores:
    def __init__(self, graph: RampGraph) -> None:
        self._graph = graph
        self._latest: list[tuple[Store, Node]] = []  # with no other access between or after them

    def widened(self, store: Store) -> Store:
        """With those that it continues, which the graph then loses."""
        while self._latest and self._continues(self._latest[-1][0], store):
            earlier, node = self._latest.pop()
            self._graph.effects.remove(node)
            access = store.access._replace(size=2 * store.access.size)
            store = earlier._replace(access=access, dwords=earlier.dwords + store.dwords)
            self._require_in_range(store)
        return store

    def note(self, access: Node, store: Store | None) -> None:
        self._latest = [*self._latest, (store, access)] if store else []

    def _continues(self, earlier: Store, later: Store) -> bool:
        access, mask, address, _ = later
        is_plain = access.space is Space.LDS and not access.watch and access.size in _SIZES
        is_alike = earlier.access == access and earlier.mask is mask
        if not (is_plain and is_alike and mask.constant == ONES[mask.type]):
            return False
        if self._graph.guard_site is None or {earlier.address.op, address.op} != {Op.RAMP}:
            return False
        (origin, first), (other, second) = (
            split_constant(x.address.args[0]) for x in (earlier, later)
        )
        strides = constant_strides(address.args[1:])
        if origin is not other or earlier.address.args[1:] != address.args[1:] or not strides:
            return False
        gaps = (b - a for a, b in pairwise(sorted(lane_offsets(strides))))
        return second == first + access.size and min(strides) > 0 and min(gaps) >= 2 * access.size

    def _require_in_range(self, store: Store) -> None:
        """A store that reaches past the end is dropped as a whole."""
        graph, (base, *strides) = self._graph, store.address.args
        origin, shift = split_constant(base)
        start = graph.make(Op.SEXT, Type.I64, origin or graph.const(Type.I32, 0))
        first, extent = Value(graph, start) + shift, sum(each.detail for each in strides)
        fits = first.apply(Op.IN_LDS, first.like(extent + store.access.size - 1), to=Type.BOOL)
        graph.make(Op.REQUIRE, Type.VOID, fits.node, detail=graph.guard_site)
