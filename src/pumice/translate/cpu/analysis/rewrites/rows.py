"""An index divided into a row and a column, under a guard that all lanes lie in one row.

The row is then uniform, and the column a ramp. The card has no integer division: its code takes
the upper half of a product, and then either shifts it or corrects it twice. Each step is rewritten
by itself, so the bits are the same whatever the code is for.
"""

from functools import reduce
from operator import add, or_
from typing import NamedTuple

from pumice.isa.instruction import Form
from pumice.semantics.ssa import Node, Op, Type
from pumice.semantics.values import U64, Value, pair
from pumice.translate.cpu.analysis.all_lanes import AllLanes
from pumice.translate.cpu.analysis.ramps import RampGraph, constant_strides, is_affine

_LONGEST_STRIDE = 1 << 56  # of a product, so that the lanes cannot go all the way round
_CORRECTIONS, _DEPTH = 2, 3  # and how far below a remainder's base its estimate lies


def may_divide(form: Form) -> bool:
    """All guards of a division count against this instruction."""
    return form.name.startswith("v_mul_hi")


class _Product(NamedTuple):
    """A value is its upper half."""

    ramp: Node
    half: Node  # the result of the instruction that it starts from
    dividend: Node | None
    site: int


class _Estimate(NamedTuple):
    corrections: int  # that may still follow
    site: int


class Rows:
    """`is_dividing` is set during an instruction that `may_divide`."""

    def __init__(self, graph: RampGraph) -> None:
        self.is_dividing = False
        self._graph = graph
        self._all_lanes = AllLanes(graph)
        self._dividend: Node | None = None
        self._products: dict[Node, _Product] = {}
        self._halves: dict[Node, Node] = {}
        self._estimates: dict[Node, _Estimate] = {}
        graph.add_rewrite(self._note_dividend, Op.ZEXT, Op.SEXT, goes_first=True)
        graph.add_rewrite(self._upper_half, Op.HIGH, goes_first=True)
        graph.add_rewrite(self._add_dividend, Op.ADD, goes_first=True)
        graph.add_rewrite(self._shift, Op.LSHR, Op.ASHR, goes_first=True)
        graph.add_rewrite(self._correct, Op.SELECT)
        graph.add_rewrite(self._keep_sign, Op.XOR)
        graph.add_rewrite(self._sign_of_quotient, Op.ASHR)
        graph.add_rewrite(self._magnitude, Op.SMAX)

    def _note_dividend(self, op: Op, type: Type, _: None, narrow: Node) -> None:
        if self.is_dividing and narrow.op is Op.RAMP:
            self._dividend = narrow

    def _upper_half(self, op: Op, type: Type, _: None, product: Node) -> Node | None:
        graph, site = self._graph, self._graph.guard_site
        if not self.is_dividing or product.op is not Op.RAMP or site is None:
            return None
        self.is_dividing = False
        if product in self._halves:  # to make it again would make it ambiguous
            return self._halves[product]
        if (half := graph.make(op, type, product)).op is Op.ASSUME:
            self._estimates[half] = _Estimate(_CORRECTIONS, site)
        if half.op is not Op.CONST:
            self._products[half] = _Product(product, half, self._dividend, site)
            self._halves[product] = half
        return half

    def _add_dividend(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        """So a factor gets a 33rd bit."""
        graph, (half, other) = self._graph, (a, b) if a in self._products else (b, a)
        if not (product := self._products.get(half)) or other is not product.dividend:
            return None
        above = pair(Value(graph, graph.const(type, 0)), Value(graph, other))
        whole = (Value(graph, product.ramp) + above).node
        if whole.op is not Op.RAMP:
            return None
        total = graph.fold(op, type, a, b)
        self._products[total] = product._replace(ramp=whole, dividend=None)
        return total

    def _shift(self, op: Op, type: Type, _: None, half: Node, amount: Node) -> Node | None:
        graph, product = self._graph, self._products.get(half)
        if not product or amount.varying or graph.is_ambiguous(product.half):
            return None
        known = constant_strides(product.ramp.args[1:])
        if known and amount.constant is not None and sum(known) >> 32 + amount.constant:
            return None
        base, *strides = (Value(graph, part).view(U64) for part in product.ramp.args)
        first, last = (
            Value(graph, graph.fold(op, type, each.high.node, amount))
            for each in (base, reduce(add, strides, base))
        )
        is_rising = reduce(or_, strides) < _LONGEST_STRIDE
        return graph.assume(first.node, first.eq(last) & is_rising, product.site)

    def _correct(self, op: Op, type: Type, _: None, test: Node, a: Node, b: Node) -> Node | None:
        """Where the remainder is still as large as the divisor."""
        graph = self._graph
        if not self._estimates or test.op is not Op.ICMP or not test.varying:
            return None
        firsts = [graph.parts(each)[0] for each in test.args]
        estimate = next(filter(None, map(self._estimate_in, firsts)), None)
        if not (estimate and estimate.corrections and is_affine(a) and is_affine(b)):
            return None
        always, never = (self._all_lanes.are(test, each) for each in (True, False))
        if always is None or never is None:
            return None
        in_first = graph.make(Op.ICMP, Type.BOOL, *firsts, detail=test.detail)
        chosen = graph.assume(graph.fold(op, type, in_first, a, b), always | never, estimate.site)
        if chosen:
            corrected = _Estimate(estimate.corrections - 1, estimate.site)
            self._estimates[graph.parts(chosen)[0]] = corrected
        return chosen

    def _estimate_in(self, node: Node, depth: int = _DEPTH) -> _Estimate | None:
        if node in self._estimates or not depth:
            return self._estimates.get(node)
        return next(filter(None, (self._estimate_in(arg, depth - 1) for arg in node.args)), None)

    def _keep_sign(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        """A signed division takes the sign off and puts it back, but indices have none."""
        ramp, sign = (a, b) if a.varying else (b, a)
        shift = sign.args[0] if sign.op is Op.ASSUME else sign
        if ramp.op is not Op.RAMP or sign.varying or shift.op is not Op.ASHR:
            return None
        is_sign = shift.args[1].constant == 31
        return self._graph.assume(ramp, Value(self._graph, sign).eq(0)) if is_sign else None

    def _sign_of_quotient(self, op: Op, type: Type, _: None, a: Node, amount: Node) -> Node | None:
        """`(x ^ n) >> 31` is uniform where `x >> 31` is."""
        if not (self._products and a.op is Op.XOR and a.varying and amount.constant == 31):
            return None
        if not all(map(is_affine, a.args)):
            return None
        graph = self._graph
        return graph.make(Op.XOR, type, *(graph.make(op, type, each, amount) for each in a.args))

    def _magnitude(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        """Later compilers take it off by `max(x, -x)`."""
        graph, zero = self._graph, self._graph.const(type, 0)
        for ramp, other in (a, b), (b, a):
            strides = constant_strides(ramp.args[1:]) if ramp.op is Op.RAMP else None
            if strides and min(strides) >= 0 and graph.make(Op.SUB, type, zero, ramp) is other:
                is_kept = self._all_lanes.compare("sge", ramp, zero)
                return None if is_kept is None else graph.assume(ramp, is_kept)
        return None
