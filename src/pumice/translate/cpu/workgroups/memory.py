"""The accesses of a workgroup's waves in one graph.

Those to LDS keep their order. In global memory, all loads come before all stores. So a path is no
trace if a load there is sure to follow a store on the card: one of its own wave, one before a
barrier, or one of which the storing wave may have told through LDS.
"""

from bisect import bisect
from operator import itemgetter
from typing import Any

from pumice.semantics.ssa import ACCESSES, Node, Op, Space, Type
from pumice.translate.cpu.analysis.addresses import AddressGraph
from pumice.translate.cpu.workgroups.offsets import Offsets

_UNTRACED = frozenset({Op.ATOMIC, Op.ROUTINE, Op.CLOCK, Op.MATRIX})


class UntraceableError(Exception):
    """The path can be no trace, or would gain nothing by it."""


class WorkgroupGraph(AddressGraph):
    def __init__(self, wave_size: int) -> None:
        super().__init__(wave_size)
        self.wave = 0  # whose turn it is
        self.barriers = 0  # that it has passed
        self._turns = [(0, 0)]  # the order of each one's first node, and its wave
        Offsets(self)
        self._scalar_loads: dict[tuple[Any, ...], Node] = {}
        self._stored: dict[int, int] = {}  # by wave, the barriers before its first global store
        self._may_have_told = False

    def start_turn(self, wave: int, barriers: int) -> None:
        self.wave, self.barriers = wave, barriers
        self._turns.append((next(self._order), wave))

    def wave_of(self, node: Node) -> int:
        """The one that first made it."""
        return self._turns[bisect(self._turns, node.order, key=itemgetter(0)) - 1][1]

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        always_fails = op is Op.REQUIRE and args[0].constant == 0
        if op in _UNTRACED or (op is Op.FENCE and not detail) or always_fails:
            raise UntraceableError
        if op not in ACCESSES or args[0].constant == 0:
            return super().make(op, type, *args, detail=detail)
        if detail.space is Space.LDS:
            self._may_have_told |= op is Op.STORE and bool(self._stored)
            detail = detail._replace(is_ordered=True)
        elif op is Op.STORE:
            self._stored.setdefault(self.wave, self.barriers)
        elif self._may_need_a_store():
            raise UntraceableError
        if shared := self._scalar_loads.get(key := (op, detail, args)):
            return shared
        node = super().make(op, type, *args, detail=detail)
        # The waves have no scratch, and a gather would take as long as it does elsewhere.
        is_plain = node.detail.space is Space.GLOBAL and node.detail.affine
        if not is_plain and detail.space is not Space.LDS:
            raise UntraceableError
        if detail.scalar and op is Op.LOAD:
            self._scalar_loads[key] = node
        return node

    def _may_need_a_store(self) -> bool:
        is_past_barrier = any(each < self.barriers for each in self._stored.values())
        return self.wave in self._stored or is_past_barrier or self._may_have_told
