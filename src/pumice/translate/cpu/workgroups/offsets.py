"""Rewrites that move constants to the outside of sums.

The waves' addresses then differ in those alone, so they share their arithmetic, their guards and
their prefetches.
"""

from pumice.semantics.ssa import BITS, Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.ramps import (
    RampGraph,
    constant_strides,
    is_affine,
    split_constant,
)

_ROOM = 1 << 16  # the least that one guard leaves for all waves' offsets


class Offsets:
    def __init__(self, graph: RampGraph) -> None:
        self._graph = graph
        graph.add_rewrite(self._sum, Op.ADD)
        graph.add_rewrite(self._product, Op.MUL, Op.SHL)
        graph.add_rewrite(self._upper_word, Op.PAIR)
        graph.add_rewrite(self._disjoint_sum, Op.OR)
        graph.add_rewrite(self._monotonic, Op.ZEXT, Op.SEXT, Op.LSHR, Op.ASHR)

    def _plus(self, node: Node, constant: int) -> Node:
        return (Value(self._graph, node) + constant).node

    def _sum(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        (x, first), (y, second) = split_constant(a), split_constant(b)
        if a.varying or b.varying or not (x and y and (first or second)):
            return None
        return self._plus(self._graph.make(op, type, x, y), first + second)

    def _product(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        x, constant = split_constant(a)
        if a.varying or b.constant is None or not (x and constant):
            return None
        factor = b.constant if op is Op.MUL else 1 << b.constant
        return self._plus(self._graph.make(op, type, x, b), constant * factor)

    def _upper_word(self, op: Op, type: Type, _: None, low: Node, high: Node) -> Node | None:
        x, constant = split_constant(high)
        if high.varying or low.constant != 0 or not (x and constant):
            return None
        return self._plus(self._graph.make(op, type, low, x), constant << 32)

    def _disjoint_sum(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        """Such as a workgroup's number, shifted, and the workitem ids."""
        for upper, lower in (args, args[::-1]):
            parts = constant_strides(lower.args) if lower.op is Op.RAMP else None
            is_shifted = upper.op is Op.SHL and not upper.varying and upper.args[1].op is Op.CONST
            if is_shifted and parts and min(parts) >= 0 and not sum(parts) >> upper.args[1].detail:
                return self._graph.make(Op.ADD, type, upper, lower)
        return None

    def _monotonic(self, op: Op, type: Type, _: None, ramp: Node, *amount: Node) -> Node | None:
        """Where nothing wraps round, these treat a constant apart from the rest."""
        graph, by = self._graph, amount[0].constant if amount else 0
        if ramp.op is not Op.RAMP or by is None:
            return None
        (origin, constant), strides = split_constant(ramp.args[0]), constant_strides(ramp.args[1:])
        if not (origin and strides and constant > 0 and min(strides) >= 0):
            return None
        if any(each % (1 << by) for each in (constant, *strides)):
            return None
        bits, reach = BITS[ramp.type], constant + sum(strides)
        room = max(1 << reach.bit_length(), _ROOM << (bits - 32))
        if room >= 1 << (bits - 4):  # the guard would fail for a good part of all values
            return None
        first = graph.make(op, type, graph.ramp(origin, ramp.args[1:]), *amount)
        widest = graph.ramp(origin, [graph.const(ramp.type, room)])  # of just its two ends
        fits = graph.stays_within(widest, bits, op in (Op.SEXT, Op.ASHR))
        checked = graph.assume(first, fits) if is_affine(first) else None
        return checked and self._plus(checked, constant >> by)
