"""Uniform tests of whether a condition on ramps is the same in all lanes."""

from collections.abc import Container
from functools import reduce
from operator import add, and_

from pumice.semantics.ssa import ONES, Node, Op, Type, leaves
from pumice.semantics.values import Value
from pumice.translate.cpu.analysis.ramps import RampGraph, constant_strides

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


def _causes(goal: tuple[Node, bool]) -> list[tuple[Node, bool]] | None:
    condition, wanted = goal
    if condition.op is Op.XOR and condition.args[1].constant == 1:
        return [(condition.args[0], not wanted)]
    needs_both = condition.op is (Op.AND if wanted else Op.OR)
    return [(each, wanted) for each in condition.args] if needs_both else None


class AllLanes:
    """A test may be false where lanes wrap round. There is none for the `straddled` bounds."""

    def __init__(self, graph: RampGraph, straddled: Container[int] = ()) -> None:
        self._graph = graph
        self._straddled = straddled

    def are(self, condition: Node, wanted: bool) -> Value | None:
        """If there is a cheap test."""
        tests = [self._test(*each) for each in leaves((condition, wanted), _causes)]
        found = [each for each in tests if each is not None]
        return reduce(and_, found) if len(found) == len(tests) else None

    def _test(self, condition: Node, wanted: bool) -> Value | None:
        if not condition.varying:
            return Value(self._graph, condition) ^ (not wanted)
        first, *others = condition.args
        if condition.op is Op.LANE_BIT:
            return Value(self._graph, first).eq(ONES[first.type] * wanted)
        if condition.op is not Op.ICMP or condition.detail[1:] not in _NEGATED:
            return None
        sign, relation = condition.detail[0], condition.detail[1:]
        relation = relation if wanted else _NEGATED[relation]
        if first.varying:
            return self.compare(sign + relation, first, others[0])
        return self.compare(sign + _MIRRORED[relation], others[0], first)

    def compare(self, predicate: str, ramp: Node, bound: Node) -> Value | None:
        """It is enough to compare the highest, or the lowest."""
        graph, is_highest = self._graph, predicate[1] == "l"
        is_index = ramp.op is Op.RAMP and ramp.type in (Type.I32, Type.I64)
        if not is_index or bound.varying or (bound.constant or 0) in self._straddled:
            return None
        base, *strides = (Value(graph, part) for part in ramp.args)
        if known := constant_strides(ramp.args[1:]):
            extreme = base + sum(each for each in known if (each > 0) == is_highest)
        else:
            extreme = reduce(add, strides, base) if is_highest else base
        holds = graph.make(Op.ICMP, Type.BOOL, extreme.node, bound, detail=predicate)
        return graph.stays_within(ramp, base.width, predicate[0] == "s") & Value(graph, holds)
