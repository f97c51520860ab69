"""Indices that are clamped or masked for the sake of an array's edge, and so are no ramps.

Most waves lie away from the edge. Under a guard that this one does, the index stays a ramp.
"""

import re

from pumice.isa.instruction import Form
from pumice.semantics.ssa import Node, Op, Type
from pumice.translate.cpu.analysis.all_lanes import AllLanes
from pumice.translate.cpu.analysis.ramps import RampGraph, is_affine

_KEEPS = {Op.SMIN: "sle", Op.UMIN: "ule", Op.SMAX: "sge", Op.UMAX: "uge"}  # its first argument, if
_WORKITEMS = range(2, 1025)  # such a bound is a place in the workgroup, which some wave straddles


def may_clamp(form: Form) -> bool:
    return bool(re.search(r"v_(dual_)?(cndmask_b32|(min|max|med3)_[iu]32)", form.name))


class Clamps:
    """Rewrites, which act only while `are_skipped` is set."""

    def __init__(self, graph: RampGraph) -> None:
        self.are_skipped = False
        self._graph = graph
        self._all_lanes = AllLanes(graph, _WORKITEMS)
        graph.add_rewrite(self._skip_limit, *_KEEPS)
        graph.add_rewrite(self._skip_mask, Op.SELECT)

    def _skip_limit(self, op: Op, type: Type, _: None, a: Node, b: Node) -> Node | None:
        if not self.are_skipped:
            return None
        ramp, bound = (a, b) if a.varying else (b, a)
        is_kept = self._all_lanes.compare(_KEEPS[op], ramp, bound)
        return None if is_kept is None else self._graph.assume(ramp, is_kept)

    def _skip_mask(self, op: Op, type: Type, _: None, *args: Node) -> Node | None:
        condition, a, b = args
        if not (self.are_skipped and condition.varying) or a.varying == b.varying:
            return None
        ramp = a if a.varying else b
        is_kept = self._all_lanes.are(condition, ramp is a) if is_affine(ramp) else None
        return None if is_kept is None else self._graph.assume(ramp, is_kept)
