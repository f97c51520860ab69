"""Indices that are clamped or masked for the sake of an array's edge, and so are no ramps.

Most waves lie away from the edge. Under a guard that this one does, the index stays a ramp.
"""

import re
from functools import partial, reduce
from typing import NamedTuple

from pumice.isa.instruction import Form
from pumice.semantics.ssa import Node, Op, Type
from pumice.translate.cpu.analysis.all_lanes import AllLanes
from pumice.translate.cpu.analysis.ramps import RampGraph, is_affine

_KEEPS = {Op.SMIN: "sle", Op.UMIN: "ule", Op.SMAX: "sge", Op.UMAX: "uge"}  # its first argument, if
_MOST_INDICES = 4  # that are compared one by one
_WORKITEMS = range(2, 1025)  # such a bound is a place in the workgroup, which some wave straddles


def may_clamp(form: Form) -> bool:
    return bool(re.search(r"v_(dual_)?(cndmask_b32|(min|max|med3)_[iu]32)", form.name))


class _Limit(NamedTuple):
    """The least or the greatest of some indices."""

    op: Op
    indices: list[Node]
    steps: list[Node]  # the results on the way to it, and itself


class Clamps:
    """Its rewrites add guards only while `are_skipped` is set."""

    def __init__(self, graph: RampGraph) -> None:
        self.are_skipped = False
        self._graph = graph
        self._all_lanes = AllLanes(graph, _WORKITEMS)
        self._limits: dict[Node, _Limit] = {}
        graph.add_rewrite(self._skip_limit, *_KEEPS)
        graph.add_rewrite(self._compare_each, Op.ICMP)
        graph.add_rewrite(self._skip_mask, Op.SELECT)

    def _skip_limit(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        first, second = self._as_limit(op, a), self._as_limit(op, b)
        indices = first.indices + second.indices
        if not (a.varying or b.varying) or not all(map(is_affine, indices)):
            return None
        result = self._kept(op, a, b) or self._graph.fold(op, type, a, b)
        if result.varying and result not in indices and len(indices) <= _MOST_INDICES:
            self._limits[result] = _Limit(op, indices, [*first.steps, *second.steps, result])
        return result

    def _as_limit(self, op: Op, node: Node) -> _Limit:
        limit = self._limits.get(node)
        return limit if limit and limit.op is op else _Limit(op, [node], [])

    def _kept(self, op: Op, a: Node, b: Node) -> Node | None:
        if not self.are_skipped:
            return None
        ramp, bound = (a, b) if a.varying else (b, a)
        is_kept = self._all_lanes.compare(_KEEPS[op], ramp, bound)
        return None if is_kept is None else self._graph.assume(ramp, is_kept)

    def _compare_each(self, op: Op, type: Type, predicate: str, a: Node, b: Node) -> Node | None:
        """Compilers make `min(x, y) > 0` of `x > 0 && y > 0`, and that is no clamp."""
        limit, bound = (a, b) if a.varying else (b, a)
        if limit not in self._limits or bound.varying:
            return None
        kind, indices, steps = self._limits[limit]
        has_its_order = predicate[0] == _KEEPS[kind][0]  # signed or unsigned
        if not has_its_order or any(map(self._graph.is_ambiguous, steps)):
            return None
        sides = ((each, bound) if limit is a else (bound, each) for each in indices)
        tests = (self._graph.fold(op, type, *each, detail=predicate) for each in sides)
        is_one_enough = (predicate[1] == _KEEPS[kind][1]) == (limit is a)
        return reduce(partial(self._graph.make, Op.OR if is_one_enough else Op.AND, type), tests)

    def _skip_mask(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        condition, a, b = args
        if not (self.are_skipped and condition.varying) or a.varying == b.varying:
            return None
        ramp = a if a.varying else b
        is_kept = self._all_lanes.are(condition, ramp is a) if is_affine(ramp) else None
        return None if is_kept is None else self._graph.assume(ramp, is_kept)
