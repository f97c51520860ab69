"""Indices that are clamped or masked for the sake of an array's edge, and so are no ramps.

Most waves lie away from the edge. Under a guard that this one does, the index stays a ramp.
"""

import re
from functools import reduce
from operator import add

from pumice.isa.instruction import Form
from pumice.semantics.ssa import ONES, Node, Op, Type
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.ramps import RampGraph, constant_strides, is_affine

_KEEPS = {Op.SMIN: "sle", Op.UMIN: "ule", Op.SMAX: "sge", Op.UMAX: "uge"}  # its first argument, if
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_WORKITEMS = range(2, 1025)  # such a bound is a place in the workgroup, which some wave straddles


def may_clamp(form: Form) -> bool:
    return bool(re.search(r"v_(dual_)?(cndmask_b32|(min|max|med3)_[iu]32)", form.name))


class Clamps:
    """Rewrites, which act only while `are_skipped` is set."""

    def __init__(self, graph: RampGraph) -> None:
        self.are_skipped = False
        self._graph = graph
        graph.add_rewrite(self._skip_limit, *_KEEPS)
        graph.add_rewrite(self._skip_mask, Op.SELECT)

    def _skip_limit(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        if not self.are_skipped:
            return None
        ramp, bound = (a, b) if a.varying else (b, a)
        is_kept = self._compare_all(_KEEPS[op], ramp, bound)
        return None if is_kept is None else self._graph.assume(ramp, is_kept)

    def _skip_mask(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        condition, a, b = args
        if not (self.are_skipped and condition.varying) or a.varying == b.varying:
            return None
        ramp = a if a.varying else b
        is_kept = self._in_all_lanes(condition, ramp is a) if is_affine(ramp) else None
        return None if is_kept is None else self._graph.assume(ramp, is_kept)

    def _in_all_lanes(self, condition: Node, wanted: bool) -> Value | None:
        """A uniform test that the condition is as wanted in each lane, if there is a cheap one."""
        if not condition.varying:
            return Value(self._graph, condition) ^ (not wanted)
        first, *others = condition.args
        if condition.op is Op.LANE_BIT:
            return Value(self._graph, first).eq(ONES[first.type] * wanted)
        if condition.op is Op.XOR and others[0].constant == 1:
            return self._in_all_lanes(first, not wanted)
        if condition.op is (Op.AND if wanted else Op.OR):
            left, right = (self._in_all_lanes(each, wanted) for each in condition.args)
            return None if left is None or right is None else left & right
        if condition.op is not Op.ICMP or condition.detail[1:] not in _NEGATED:
            return None
        sign, relation = condition.detail[0], condition.detail[1:]
        relation = relation if wanted else _NEGATED[relation]
        if first.varying:
            return self._compare_all(sign + relation, first, others[0])
        return self._compare_all(sign + _MIRRORED[relation], others[0], first)

    def _compare_all(self, predicate: str, ramp: Node, bound: Node) -> Value | None:
        """Unless lanes wrap round, it is enough to compare the highest, or the lowest."""
        graph, is_highest = self._graph, predicate[1] == "l"
        is_index = ramp.op is Op.RAMP and ramp.type is Type.I32
        if not is_index or bound.varying or (bound.constant or 0) in _WORKITEMS:
            return None
        base, *strides = (Value(graph, part) for part in ramp.args)
        if known := constant_strides(ramp.args[1:]):
            extreme = base + sum(each for each in known if (each > 0) == is_highest)
        else:
            extreme = reduce(add, strides, base) if is_highest else base
        holds = graph.make(Op.ICMP, Type.BOOL, extreme.node, bound, detail=predicate)
        return graph.stays_within(ramp, 32, predicate[0] == "s") & Value(graph, holds)
